//! What the stores on another server share: options, time, wakes, gathering and scripts' constants.

mod clock;
mod constants;
mod gather;
mod settle;
mod topics;
mod wakes;

use laterq_core::Quotas;

pub use clock::{StoreClock, check_test_clock};
pub use constants::Constants;
pub use gather::{Caller, Gatherer, QueueName};
pub use settle::SettleKind;
pub use topics::page_of_topics;
pub use wakes::{OwnedWake, UnsentWakes, Watcher};

/// What a node decides. Everything else is an option in the store's URL.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Options {
    /// Lets [`move_clock`](laterq_core::Store::move_clock) move the time of all nodes.
    pub test_clock: bool,
    pub quotas: Quotas,
}
