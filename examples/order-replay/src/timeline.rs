//! What happens when, on the server's clock.

use crate::orders::Order;

/// The test clock keeps running through every request and restart, so a payment at 29:59 would
/// race its deadline. What must come before a deadline is therefore sent at least this long before.
pub const MARGIN_MS: i64 = 600_000;
const LOOK_AHEAD_MS: i64 = 1000;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Step {
    pub at_ms: i64,
    pub action: Action,
    /// An index into the orders.
    pub order: usize,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Action {
    Place,
    Pay,
    /// Receives just before a deadline, which gives the server its chance to be early.
    LookEarly,
    TimeOut,
}

/// In the order of their times.
pub fn steps(orders: &[Order]) -> Vec<Step> {
    let mut steps = Vec::new();
    for (index, order) in orders.iter().enumerate() {
        let mut add = |action, at_ms| steps.push(Step { at_ms, action, order: index });
        let safe_ms = order.deadline_ms - MARGIN_MS;
        add(Action::Place, order.placed_ms.min(safe_ms));
        if let Some(paid_ms) = order.paid_ms {
            add(Action::Pay, if order.is_paid_in_time() { paid_ms.min(safe_ms) } else { paid_ms });
        }
        if !order.is_paid_in_time() {
            add(Action::LookEarly, order.deadline_ms - LOOK_AHEAD_MS);
            add(Action::TimeOut, order.deadline_ms);
        }
    }
    steps.sort_unstable();
    steps
}

#[cfg(test)]
mod tests {
    use super::*;

    fn paid_after(seconds: i64) -> Vec<(Action, i64)> {
        let paid_ms = Some(seconds * 1000);
        let order = Order { id: "A".into(), placed_ms: 0, paid_ms, deadline_ms: 1_800_000 };
        steps(&[order]).iter().map(|step| (step.action, step.at_ms / 1000)).collect()
    }

    #[test]
    fn only_a_payment_just_in_time_is_moved() {
        use Action::*;
        assert_eq!(paid_after(0), [(Place, 0), (Pay, 0)]);
        assert_eq!(paid_after(900), [(Place, 0), (Pay, 900)]);
        assert_eq!(paid_after(1799), [(Place, 0), (Pay, 1200)]);
        assert_eq!(paid_after(1800), [(Place, 0), (LookEarly, 1799), (Pay, 1800), (TimeOut, 1800)]);
    }
}
