//! Checks on what is left after the drain: every message is accounted for, and the counts agree.

use laterq_core::{GroupCounts, Millis, Settlement};

use super::events::{Ending, GroupEnding};
use super::ledger::Ledger;
use super::life::Life;
use super::violations::{Violation, Violations};

pub fn check(ledger: &Ledger, ending: &Ending, now: Millis, found: &mut Violations) {
    let mut compare = |what: &str, count: u64, listed: usize| {
        if count != listed as u64 {
            found.add(Violation::Miscounted, format!("{count} {what} counted, {listed} listed"));
        }
    };
    compare("scheduled", ending.scheduled, ending.scheduled_messages.len());
    for group in &ending.groups {
        compare(&format!("dead in {}", group.name), group.counts.dead, group.dead_letters.len());
    }

    for message in ending.scheduled_messages.iter().filter(|message| message.due_at <= now) {
        found.add(Violation::Stuck, format!("{} is scheduled past its due time", message.id));
    }
    for group @ GroupEnding { name, counts, .. } in &ending.groups {
        if let GroupCounts { ready: 1.., .. }
        | GroupCounts { leased: 1.., .. }
        | GroupCounts { retrying: 1.., .. } = counts
        {
            found.add(Violation::Stuck, format!("group {name} is left with {counts:?}"));
        }
        for life in ledger.lives.iter().filter(|life| must_arrive(life)) {
            check_finished(ledger, life, group, found);
        }
    }
}

/// Whether the message was stored, and either cannot have been removed or was seen to fall due.
fn must_arrive(life: &Life) -> bool {
    let fell_due = !life.deliveries.is_empty()
        || !life.reported_due.is_empty()
        || life.listed.iter().any(|(dead_in, _)| dead_in.is_some());
    life.id.is_some() && (fell_due || (life.removals.is_empty() && !life.is_listed(None)))
}

fn check_finished(ledger: &Ledger, life: &Life, group: &GroupEnding, found: &mut Violations) {
    let name = &group.name;
    let mut settlings = life.deliveries_to(name).flat_map(|handed| ledger.settlings_of(handed));
    let may_be_acked = settlings.any(|it| *it.how == Settlement::Ack && it.accepted != Some(false));
    if may_be_acked || life.is_listed(Some(name)) {
        return;
    }
    match life.deliveries_to(name).last() {
        None => found.add(Violation::Lost, format!("{life} never reached group {name}")),
        Some(last) => {
            let detail = format!("{life} did not return to group {name} after {}", last.span);
            found.add(Violation::Stuck, detail);
        }
    }
}
