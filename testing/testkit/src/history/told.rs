//! Checks that the history which a message shows in the end agrees with the calls.

use laterq_core::{EventKind, HISTORY_EVENTS, Outcome, Settlement};

use super::events::{Ending, LookedUp};
use super::ledger::Ledger;
use super::life::{Life, RemovalKind};
use super::violations::{Violation, Violations};

pub fn check(ledger: &Ledger, ending: &Ending, found: &mut Violations) {
    for shown in &ending.looked_up {
        let Some(life) = ledger.life_with_id(&shown.id) else {
            found.add(Violation::Invented, format!("nobody stored {}", shown.id));
            continue;
        };
        let mut check = Check { life, shown, found };
        check.producers();
        ending.groups.iter().for_each(|group| check.group(ledger, &group.name));
    }
}

struct Check<'a> {
    life: &'a Life<'a>,
    shown: &'a LookedUp,
    found: &'a mut Violations,
}

impl<'a> Check<'a> {
    fn producers(&mut self) {
        let Life { timings, removals, unknown_moves, .. } = self.life;
        let moves = timings.iter().filter(|timing| timing.is_confirmed_move).count();
        let removed = |kind| removals.iter().filter(|removal| removal.kind == kind).count();
        let cancels = removed(RemovalKind::Cancelled);
        self.count(EventKind::Published, None, 1, 0);
        self.count(EventKind::Rescheduled, None, moves, *unknown_moves);
        self.count(EventKind::Cancelled, None, cancels, removed(RemovalKind::Unknown));
    }

    fn group(&mut self, ledger: &Ledger<'a>, name: &str) {
        let settlings = self.life.deliveries_to(name).flat_map(|it| ledger.settlings_of(it));
        let settlings: Vec<_> = settlings.collect();
        let calls = |kind, accepted| {
            let alike = settlings.iter().filter(|it| it.accepted == accepted);
            alike.filter(|it| event_of(it.how) == Some(kind)).count()
        };
        for kind in [EventKind::Nacked, EventKind::Snoozed, EventKind::Acked] {
            self.count(kind, Some(name), calls(kind, Some(true)), calls(kind, None));
        }
        self.count(EventKind::Dead, Some(name), self.life.is_listed(Some(name)).into(), 0);
        self.count(EventKind::Redriven, Some(name), 0, 0);
        self.count(EventKind::Discarded, Some(name), 0, 0);

        let outcome = self.shown.outcomes.iter().find(|(group, _)| group == name).map(|it| it.1);
        let [acks, unknown_acks] = [Some(true), None].map(|it| calls(EventKind::Acked, it));
        let agrees = match outcome {
            None => acks == 0,
            Some(Outcome::Acked) => acks + unknown_acks > 0,
            Some(_) => false,
        };
        if !agrees {
            self.report(format!("the outcome {outcome:?} in {name} after {acks} acks"));
        }
    }

    fn count(&mut self, kind: EventKind, group: Option<&str>, confirmed: usize, unknown: usize) {
        let history = &self.shown.history;
        let shown = history.iter().filter(|it| (it.kind, it.group.as_deref()) == (kind, group));
        let shown = shown.count();
        let may_be_cut = history.len() > HISTORY_EVENTS && kind != EventKind::Published;
        if (shown < confirmed && !may_be_cut) || shown > confirmed + unknown {
            let calls = format!("{confirmed} confirmed and {unknown} unknown");
            self.report(format!("{shown} times {kind:?} in {group:?} for {calls}"));
        }
    }

    fn report(&mut self, what: String) {
        self.found.add(Violation::Misreported, format!("{} shows {what}", self.life));
    }
}

fn event_of(how: &Settlement) -> Option<EventKind> {
    match how {
        Settlement::Ack => Some(EventKind::Acked),
        Settlement::Nack { .. } => Some(EventKind::Nacked),
        Settlement::Snooze { .. } => Some(EventKind::Snoozed),
        Settlement::Extend { .. } => None,
    }
}
