//! Recurring schedules: when they tick, and the loop that publishes a message for each tick.
//!
//! A schedule's definition and progress are one value in the store, which is replaced together with
//! publishing its ticks, and only if nobody else has replaced it meanwhile. That gives one message
//! per tick whatever crashes, and however many nodes run the loop.

mod cron;
mod declare;
mod definition;
mod encoding;
mod firing;
mod overlap;
mod put_off;
mod sent;
mod state;
#[cfg(test)]
mod tests;
mod tick_search;
mod ticks;
mod transfer;
mod zone_rules;

pub use cron::from_activemq;
pub use definition::{Definition, Dialect, Missed, Overlap, Rule, Schedule};
pub(crate) use transfer::moved;
