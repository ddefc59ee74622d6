//! The promises that a history can break.

use std::fmt;

/// Never empty.
#[derive(Debug, Clone, Default)]
pub struct Violations(pub Vec<(Violation, String)>);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Violation {
    /// A stored message never reached a group.
    Lost,
    /// A message was seen with another content, id or due time, or was shifted from one.
    Altered,
    Early,
    /// A message was seen that nobody sent, or that was refused.
    Invented,
    /// A message was still unfinished after the drain.
    Stuck,
    AckedReturned,
    /// A message that was cancelled or replaced was handed out or still scheduled.
    CancelledReturned,
    /// A message was cancelled or moved after it had been reported due.
    NoLongerDue,
    /// A message was handed out while its lease in that group was live.
    TwoLeases,
    /// A stale receipt was accepted, or a good one refused.
    WrongReceipt,
    /// An ordered group handed out a message while another of its ordering key was unfinished.
    Overtaken,
    /// A tenant held more leases than its group allows.
    TooManyLeases,
    /// A message's history or outcome does not agree with the calls.
    Misreported,
    Miscounted,
}

impl Violations {
    pub fn contains(&self, violation: Violation) -> bool {
        self.0.iter().any(|(found, _)| *found == violation)
    }

    pub(super) fn add(&mut self, violation: Violation, detail: String) {
        self.0.push((violation, detail));
    }
}

impl fmt::Display for Violations {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SHOWN: usize = 20;
        write!(formatter, "{} violations", self.0.len())?;
        let mut shown = self.0.iter().take(SHOWN);
        shown.try_for_each(|(violation, detail)| write!(formatter, "\n{violation:?}: {detail}"))
    }
}

impl std::error::Error for Violations {}
