//! Checks on one message: its due time, and that it stays cancelled or due.

use laterq_core::Millis;

use super::life::{Life, Removal, RemovalKind, Timing};
use super::moments::Moments;
use super::violations::{Violation, Violations};

pub fn check(life: &Life, time: &Moments, found: &mut Violations) {
    let delivered = life.deliveries.iter().map(|handed| &handed.delivery.message);
    let mut seen = delivered.chain(life.listed.iter().map(|(_, message)| *message)).peekable();
    if seen.peek().is_some()
        && let Some(Removal { span, .. }) = life.removals.iter().find(|it| is_sure(life, it, time))
    {
        found.add(Violation::CancelledReturned, format!("{life} was removed in {span}"));
    }
    if let Some(message) = seen.find(|seen| timings_for(life, seen.due_at).next().is_none()) {
        found.add(Violation::Altered, format!("{life} was seen due at {}", message.due_at));
    }

    if let Some(Timing { span, due_at, .. }) = life.timings.iter().find(|it| !adds_up(life, it)) {
        found.add(Violation::Altered, format!("{life} was shifted to {due_at} in {span}"));
    }

    for handed in &life.deliveries {
        let due_at = handed.delivery.message.due_at;
        let times = timings_for(life, due_at).map(|it| time.highest(it.span.through(handed.span)));
        if let Some(latest) = times.max().filter(|&latest| latest < due_at) {
            let detail =
                format!("{life}, due at {due_at}, went out by {latest} in {}", handed.span);
            found.add(Violation::Early, detail);
        }
    }

    let moves = life.timings.iter().filter(|it| it.is_confirmed_move).map(|it| it.span);
    let cancels = life.removals.iter().filter(|it| it.kind == RemovalKind::Cancelled);
    for change in moves.chain(cancels.map(|it| it.span)) {
        let handed = life.deliveries.iter().map(|handed| &handed.span);
        if let Some(due) = life.reported_due.iter().chain(handed).find(|due| due.is_before(change))
        {
            let detail = format!("{life} was due in {due}, and changed in {change}");
            found.add(Violation::NoLongerDue, detail);
        }
    }
}

/// The calls that gave the message this due time, unless it was certainly moved afterwards.
fn timings_for<'a>(life: &'a Life, due_at: Millis) -> impl Iterator<Item = &'a Timing> {
    life.timings.iter().filter(move |timing| {
        let moves_it =
            |later: &Timing| later.is_confirmed_move && timing.span.is_before(later.span);
        timing.due_at == due_at && !life.timings.iter().any(moves_it)
    })
}

/// Whether a confirmed shift started from a due time that the message may have had then.
fn adds_up(life: &Life, shifted: &Timing) -> bool {
    let Some(shift) = shifted.shift else { return true };
    life.timings.iter().any(|from| {
        let is_between =
            |other: &Timing| from.span.is_before(other.span) && other.span.is_before(shifted.span);
        shift.instead_of(from.due_at) == shifted.due_at
            && !shifted.span.is_before(from.span)
            && !life.timings.iter().any(|other| other.is_confirmed_move && is_between(other))
    })
}

fn is_sure(life: &Life, removal: &Removal, time: &Moments) -> bool {
    match removal.kind {
        RemovalKind::Cancelled => true,
        RemovalKind::Unknown => false,
        RemovalKind::Replacement => {
            let mut earlier = life.timings.iter().filter(|it| !removal.span.is_before(it.span));
            life.timings[0].span.is_before(removal.span)
                && life
                    .timings
                    .iter()
                    .all(|it| it.is_confirmed_move || it.span.is_before(removal.span))
                && earlier.all(|it| time.highest(it.span.through(removal.span)) < it.due_at)
        }
    }
}
