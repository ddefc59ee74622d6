//! The history checker over real laterq servers that suffer faults.
//!
//! `LATERQ_FAULT_SEED` picks each caller's choices. How those interleave is up to the system, so a
//! failure leaves a transcript.

mod calls;
mod convert;
mod fleet;
mod groups;
pub mod load;
mod set;
mod takeovers;

use laterq_core::{Clock, Now};

pub use calls::{Address, CALL_TIMEOUT, Caller};
pub use fleet::Fleet;
pub use groups::{create_groups, drain};
pub use set::{Set, SetFault};

/// A topic that has seen a tenant is served in another way for good, so each way needs its own run.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Traffic {
    Plain,
    /// Messages have tenants, priorities and order keys, and a group limits the tenants.
    Tenants,
}

pub struct SystemClock;

impl Clock for SystemClock {
    fn now(&self) -> Now {
        Now { micros: jiff::Timestamp::now().as_microsecond() }
    }
}

pub fn setting(variable: &str, default: u64) -> u64 {
    std::env::var(variable).map_or(default, |text| text.parse().expect(variable))
}
