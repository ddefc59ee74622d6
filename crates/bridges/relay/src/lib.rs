//! The loop that drives a laterq group into a [`Sink`].
//!
//! A relay is an ordinary consumer, so retries, dead letters, rate and order are the group's own.
//! A sink only makes one attempt and says how it went.

mod flights;
mod relay;
mod settling;
mod sink;

pub use relay::Relay;
pub use sink::{Outcome, Sink};
