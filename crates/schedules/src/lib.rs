//! Recurring schedules: when they tick, and the loop that publishes a message for each tick.
//!
//! A schedule's definition and progress are one value in the store, which is replaced together with
//! publishing its ticks, and only if nobody else has replaced it meanwhile. That gives one message
//! per tick whatever crashes, and however many nodes run the loop.

mod definition;
mod encoding;
mod firing;
mod schedules;
mod sent;
mod state;
mod ticks;

pub use definition::{Definition, Missed, Rule, Schedule};
pub use schedules::Schedules;
