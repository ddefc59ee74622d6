//! Checks on one group's deliveries: leases, receipts, acks, the order of keys and tenants' limits.

use std::collections::BTreeMap;

use laterq_core::{Content, Settlement};

use super::events::GroupEnding;
use super::ledger::Ledger;
use super::life::{Handed, Life, Settling};
use super::moments::{Moments, Span};
use super::violations::{Violation, Violations};

pub fn check(ledger: &Ledger, group: &GroupEnding, time: &Moments, found: &mut Violations) {
    let mut check = Check { ledger, group: &group.name, time, found };
    for life in &ledger.lives {
        let deliveries: Vec<_> = life.deliveries_to(&group.name).collect();
        for (index, &first) in deliveries.iter().enumerate() {
            check.receipt(life, first, &deliveries);
            for &second in &deliveries[index + 1..] {
                check.leases(life, first, second);
            }
        }
    }
    if group.ordered {
        let mut by_key = check.turns_by(Content::ordering_key);
        by_key.remove(&None);
        by_key.values().for_each(|turns| check.order(turns));
    }
    if let Some(most) = group.tenant_concurrency {
        let by_tenant = check.turns_by(|content| content.tenant.as_deref());
        by_tenant.values().for_each(|turns| check.limit(turns, most as usize));
    }
}

type Turn<'a> = (Handed<'a>, &'a Life<'a>);

struct Check<'a> {
    ledger: &'a Ledger<'a>,
    group: &'a str,
    time: &'a Moments,
    found: &'a mut Violations,
}

impl<'a> Check<'a> {
    fn leases(&mut self, life: &Life, first: Handed<'a>, second: Handed<'a>) {
        if self.overlap(first, second) {
            let what = format!("went out in {} and in {}", first.span, second.span);
            self.report(Violation::TwoLeases, life, what);
        }
    }

    fn receipt(&mut self, life: &Life, handed: Handed<'a>, all: &[Handed]) {
        let settlings = self.ledger.settlings_of(handed);
        let later = || all.iter().filter(|later| handed.span.is_before(later.span));
        for Settling { span, how, accepted } in settlings {
            if *accepted == Some(false) && !self.may_be_over(handed, *span) {
                self.report(Violation::WrongReceipt, life, format!("was refused in {span}"));
            }
            if *accepted != Some(true) {
                continue;
            }
            // A restart may forget a delivery, which makes the receipt before it good again.
            let is_remembered = |later: &&Handed| !self.time.has_restart(later.span.through(*span));
            let was_used = |earlier: &Settling| {
                earlier.accepted == Some(true)
                    && ends_lease(earlier)
                    && earlier.span.is_before(*span)
            };
            let returned = later().find(|later| span.is_before(later.span) || is_remembered(later));
            if later().filter(is_remembered).any(|later| later.span.is_before(*span))
                || settlings.iter().any(was_used)
            {
                let what =
                    format!("was settled in {span} with its stale receipt of {}", handed.span);
                self.report(Violation::WrongReceipt, life, what);
            } else if let (Settlement::Ack, Some(returned)) = (how, returned) {
                let what = format!("was acked in {span} and went out in {}", returned.span);
                self.report(Violation::AckedReturned, life, what);
            } else if **how == Settlement::Ack && life.is_listed(Some(self.group)) {
                self.report(
                    Violation::AckedReturned,
                    life,
                    format!("was acked in {span}, and died"),
                );
            }
        }
    }

    /// The group's deliveries by a field of their messages, in the order that their calls ended.
    fn turns_by(
        &self,
        field: fn(&Content) -> Option<&str>,
    ) -> BTreeMap<Option<&'a str>, Vec<Turn<'a>>> {
        let mut all = BTreeMap::<_, Vec<_>>::new();
        for life in &self.ledger.lives {
            let turns = life.deliveries_to(self.group).map(|handed| (handed, life));
            all.entry(field(&life.sent.content)).or_default().extend(turns);
        }
        all.values_mut().for_each(|turns| turns.sort_by_key(|(handed, _)| handed.span.end));
        all
    }

    /// Counts, at the end of each receive, only the leases that were certainly live then.
    fn limit(&mut self, turns: &[Turn<'a>], most: usize) {
        let mut live = Vec::new();
        for &(handed, life) in turns {
            live.push(handed);
            live.retain(|&earlier| !self.may_be_over(earlier, handed.span));
            if live.len() > most {
                let what =
                    format!("went out in {} beside {most} or more of its tenant", handed.span);
                self.report(Violation::TooManyLeases, life, what);
            }
        }
    }

    fn order(&mut self, turns: &[Turn<'a>]) {
        for &[(first, holder), (second, life)] in turns.array_windows() {
            // Only a restart can bring back a message that had died, and so freed its key.
            let shows_it_unfinished = |again: Handed| {
                first.span.is_before(second.span)
                    && second.span.is_before(again.span)
                    && !self.time.has_restart(first.span.through(again.span))
            };
            if holder.id != life.id
                && (self.overlap(first, second)
                    || holder.deliveries_to(self.group).any(shows_it_unfinished))
            {
                let what = format!("went out in {} while {holder} had the key", second.span);
                self.report(Violation::Overtaken, life, what);
            }
        }
    }

    /// Whether two leases were certainly live at once.
    fn overlap(&self, first: Handed<'a>, second: Handed<'a>) -> bool {
        let may_follow = |earlier: Handed<'a>, later: Handed| {
            !later.span.is_before(earlier.span) && self.may_be_over(earlier, later.span)
        };
        !may_follow(first, second) && !may_follow(second, first)
    }

    /// Whether anything can have ended a lease by the end of `by`.
    fn may_be_over(&self, handed: Handed<'a>, by: Span) -> bool {
        let since = handed.span.through(by);
        let latest = self.time.highest(since);
        let ends_it = |settling: &Settling| match settling.how {
            _ if settling.accepted == Some(false) || by.is_before(settling.span) => false,
            Settlement::Extend { lease_ms } => {
                self.time.reading(settling.span.start) + lease_ms.unwrap_or(0) <= latest
            }
            _ => true,
        };
        handed.delivery.lease_until <= latest
            || self.time.has_restart(since)
            // That starts a lease again, with an end that no reply has told.
            || self.time.is_put_back(since)
            || self.ledger.settlings_of(handed).iter().any(ends_it)
    }

    fn report(&mut self, violation: Violation, life: &Life, what: String) {
        self.found.add(violation, format!("in group {}, {life} {what}", self.group));
    }
}

fn ends_lease(settling: &Settling) -> bool {
    !matches!(settling.how, Settlement::Extend { .. })
}
