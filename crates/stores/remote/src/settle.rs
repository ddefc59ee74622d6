//! A settlement as the arguments of a script.

use laterq_core::{Settlement, code};

code! {
    pub enum SettleKind {
        Ack = "ack",
        Nack = "nack",
        Reject = "reject",
        Snooze = "snooze",
        Extend = "extend",
    }
}

impl SettleKind {
    /// The kind, its delay or lease in milliseconds, and its error.
    pub fn of(settlement: &Settlement) -> (Self, Option<i64>, Option<&str>) {
        match *settlement {
            Settlement::Ack => (Self::Ack, None, None),
            Settlement::Nack { ref error, delay_ms, dead } => {
                (if dead { Self::Reject } else { Self::Nack }, delay_ms, error.as_deref())
            }
            Settlement::Snooze { delay_ms } => (Self::Snooze, Some(delay_ms), None),
            Settlement::Extend { lease_ms } => (Self::Extend, lease_ms, None),
        }
    }
}
