//! What the server did with each order, set against what the file says it should have done.

use std::collections::HashMap;
use std::fmt;

use laterq_client::{Change, ChangeOutcome};
use laterq_core::excerpt;

use crate::orders::Order;

const NAMED_MISMATCHES: usize = 10;

pub struct Tally<'a> {
    orders: &'a [Order],
    fates: HashMap<&'a str, Fate>,
    so_far: Summary,
}

#[derive(Default)]
struct Fate {
    deadline_ms: i64,
    cancelled: bool,
    timed_out: bool,
    may_repeat: bool,
}

#[derive(Debug, Default)]
pub struct Summary {
    pub orders: usize,
    pub cancelled: usize,
    pub timed_out: usize,
    pub expected_to_time_out: usize,
    pub early: u64,
    /// Deliveries of an order whose earlier one was acked, or that no kill explains.
    pub twice: u64,
    /// Deliveries of an order whose earlier one lost its lease to a kill before its ack.
    pub redelivered: u64,
    /// Each names an order and what went wrong with it.
    pub mismatches: Vec<String>,
    pub left_on_server: u64,
    pub kills: u64,
    pub repeated_requests: u64,
}

impl<'a> Tally<'a> {
    pub fn new(orders: &'a [Order]) -> Self {
        let open = |order: &Order| Fate { deadline_ms: order.deadline_ms, ..Fate::default() };
        let fates = orders.iter().map(|order| (order.id.as_str(), open(order))).collect();
        Self { orders, fates, so_far: Summary::default() }
    }

    pub fn cancelled(&mut self, change: &Change) {
        if let Some(fate) = change.key.as_deref().and_then(|key| self.fates.get_mut(key)) {
            // A repeated cancel finds the work of the one whose reply was lost.
            fate.cancelled |= matches!(
                change.outcome,
                ChangeOutcome::Cancelled | ChangeOutcome::AlreadyCancelled
            );
        }
    }

    /// `now_ms` is the server's time, read after the delivery.
    pub fn delivered(&mut self, key: Option<&str>, now_ms: i64, may_repeat: bool) {
        let key = key.unwrap_or_default();
        let Some(fate) = self.fates.get_mut(key) else {
            self.so_far.mismatches.push(format!("{} timed out, but is no order", excerpt(key)));
            return;
        };
        self.so_far.early += u64::from(now_ms < fate.deadline_ms);
        if fate.may_repeat {
            self.so_far.redelivered += 1;
        } else if fate.timed_out {
            self.so_far.twice += 1;
        }
        (fate.timed_out, fate.may_repeat) = (true, may_repeat);
    }

    pub fn summary(self) -> Summary {
        let mut summary = Summary { orders: self.orders.len(), ..self.so_far };
        for order in self.orders {
            let Fate { cancelled, timed_out, .. } = self.fates[order.id.as_str()];
            summary.cancelled += usize::from(cancelled);
            summary.timed_out += usize::from(timed_out);
            summary.expected_to_time_out += usize::from(!order.is_paid_in_time());
            let mismatch = match (order.is_paid_in_time(), cancelled, timed_out) {
                (true, true, false) | (false, false, true) => continue,
                (true, _, true) => "was paid in time, but timed out",
                (true, false, false) => "was paid in time, but had no timeout to cancel",
                (false, true, _) => "was cancelled after its deadline",
                (false, false, false) => "never timed out",
            };
            summary.mismatches.push(format!("{} {mismatch}", excerpt(&order.id)));
        }
        summary
    }
}

impl Summary {
    pub fn is_right(&self) -> bool {
        self.mismatches.is_empty() && self.early + self.twice + self.left_on_server == 0
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { timed_out, expected_to_time_out, .. } = self;
        writeln!(f, "orders          {}", self.orders)?;
        writeln!(f, "paid in time    {}", self.cancelled)?;
        writeln!(f, "timed out       {timed_out} (the file gives {expected_to_time_out})")?;
        writeln!(f, "early           {}", self.early)?;
        writeln!(f, "twice           {}", self.twice)?;
        writeln!(f, "mismatches      {}", self.mismatches.len())?;
        for mismatch in self.mismatches.iter().take(NAMED_MISMATCHES) {
            writeln!(f, "  {mismatch}")?;
        }
        writeln!(f, "left on server  {}", self.left_on_server)?;
        if self.kills > 0 {
            writeln!(f, "kills           {}", self.kills)?;
            writeln!(
                f,
                "  replies lost  {} (those requests were repeated)",
                self.repeated_requests
            )?;
            writeln!(
                f,
                "  leases lost   {} (not yet acked, so handed out again)",
                self.redelivered
            )?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn order(id: &str, paid_ms: Option<i64>) -> Order {
        Order { id: id.into(), placed_ms: 0, paid_ms, deadline_ms: 100 }
    }

    #[test]
    fn early_and_repeated_deliveries_make_the_result_wrong() {
        let orders = [order("A", None)];
        let after = |deliveries: &[(i64, bool)]| {
            let mut tally = Tally::new(&orders);
            for &(now_ms, may_repeat) in deliveries {
                tally.delivered(Some("A"), now_ms, may_repeat);
            }
            let summary = tally.summary();
            (summary.is_right(), [summary.early, summary.twice, summary.redelivered])
        };
        assert_eq!(after(&[(100, false)]), (true, [0, 0, 0]));
        assert_eq!(after(&[(99, false)]), (false, [1, 0, 0]));
        assert_eq!(after(&[(100, false), (101, false)]), (false, [0, 1, 0]));
        assert_eq!(after(&[(100, true), (101, false)]), (true, [0, 0, 1]));
        assert_eq!(after(&[(100, true), (101, false), (102, false)]), (false, [0, 1, 1]));
    }

    #[test]
    fn equal_counts_do_not_hide_a_different_set() {
        let orders = [order("paid", Some(99)), order("late", Some(100))];
        let mut tally = Tally::new(&orders);
        tally.delivered(Some("paid"), 100, false);
        let summary = tally.summary();
        assert_eq!(summary.timed_out, summary.expected_to_time_out);
        assert_eq!(summary.mismatches.len(), 2);
        assert!(!summary.is_right());
    }
}
