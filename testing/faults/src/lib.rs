//! The history checker over real laterq servers that suffer faults.
//!
//! `LATERQ_FAULT_SEED` picks each caller's choices. How those interleave is up to the system, so a
//! failure leaves a transcript.

mod calls;
mod convert;
mod fleet;
mod groups;
pub mod load;

use laterq_core::{Clock, Now};

pub use calls::{Address, CALL_TIMEOUT, Caller};
pub use fleet::Fleet;
pub use groups::{create_groups, drain};

pub struct SystemClock;

impl Clock for SystemClock {
    fn now(&self) -> Now {
        Now { micros: jiff::Timestamp::now().as_microsecond() }
    }
}

pub fn setting(variable: &str, default: u64) -> u64 {
    std::env::var(variable).map_or(default, |text| text.parse().expect(variable))
}
