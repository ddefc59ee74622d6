//! Each check fires on a history that breaks its rule, and not on the nearest one that keeps it.

mod story;

use self::story::*;
use super::Violation::*;
use super::*;
use crate::ManualClock;

#[test]
fn a_confirmed_message_must_arrive_and_an_unknown_one_need_not() {
    Story::new().publish("a", 0).finds(&[Lost]);
    Story::new().publish_with("a", Outcome::Unknown).finds(&[]);
    Story::new().publish_with("a", Outcome::Unknown).consume("a").finds(&[]);
    Story::new().publish("a", 0).consume("a").finds(&[]);
}

#[test]
fn only_a_cancel_that_may_have_reached_a_message_excuses_it() {
    Story::new().publish("a", 50).cancel(Outcome::Unknown).finds(&[]);
    Story::new().publish("a", 50).cancel(Outcome::Failed).finds(&[Lost]);
    Story::new().cancel(Outcome::Unknown).publish("a", 50).finds(&[]);
    Story::new().cancel(Outcome::Unknown).restart().publish("a", 50).finds(&[Lost]);
    Story::new().cancel(Outcome::Unknown).takeover().publish("a", 50).finds(&[]);
}

#[test]
fn nothing_arrives_that_was_refused_or_never_sent() {
    Story::new().consume("a").finds(&[Invented]);
    Story::new().publish_with("a", Outcome::Failed).consume("a").finds(&[Invented]);
    Story::new().cancel(report("a", ChangeOutcome::Cancelled)).finds(&[Invented]);
}

#[test]
fn content_id_and_due_time_arrive_unchanged() {
    let changes: [fn(&mut Message); 3] =
        [|it| it.content.tag = Some("x".into()), |it| it.id = "other".into(), |it| it.due_at = -1];
    for change in changes {
        let mut changed = message("a", 0);
        change(&mut changed);
        Story::new().publish("a", 0).hand_out(changed, "r").ack("r").finds(&[Altered]);
    }
}

#[test]
fn a_confirmed_reschedule_holds_and_an_unknown_one_may() {
    let moved = |outcome| Story::new().publish("a", 50).reschedule(0, outcome).clock(50);
    let confirmed = || report("a", ChangeOutcome::Rescheduled);
    moved(confirmed()).consume("a").finds(&[]);
    moved(confirmed()).hand_out(message("a", 50), "r").ack("r").finds(&[Altered]);
    moved(Outcome::Unknown).consume("a").finds(&[]);
    moved(Outcome::Unknown).hand_out(message("a", 50), "r").ack("r").finds(&[]);
}

#[test]
fn nothing_is_early_by_the_times_since_it_was_published() {
    let arrives = |story: Story| story.hand_out(message("a", 50), "r").ack("r");
    arrives(Story::new().publish("a", 50).clock(49)).finds(&[Early]);
    arrives(Story::new().publish("a", 50).clock(50).clock(0)).finds(&[]);
    arrives(Story::new().clock(50).clock(0).publish("a", 50)).finds(&[Early]);
}

#[test]
fn a_message_that_is_never_acked_is_stuck_unless_it_is_dead() {
    leased().finds(&[Stuck]);
    leased().settle("r", Settlement::Ack, Outcome::Unknown).finds(&[]);
    leased().dead("a").finds(&[]);
    Story::new().ending(|ending| ending.groups[0].counts.retrying = 1).finds(&[Stuck]);
    Story::new().publish("a", 50).scheduled("a", 50).finds(&[]);
    Story::new().publish("a", 50).scheduled("a", 50).clock(50).finds(&[Stuck]);
}

#[test]
fn an_acked_message_does_not_return() {
    leased().ack("r").restart().consume("a").finds(&[AckedReturned]);
    leased().ack("r").dead("a").finds(&[AckedReturned]);
    leased().settle("r", Settlement::Ack, Outcome::Unknown).restart().consume("a").finds(&[]);
}

#[test]
fn a_cancelled_or_replaced_message_does_not_return() {
    let scheduled = || Story::new().publish("a", 50);
    let arrives = |story: Story| story.clock(50).hand_out(message("a", 50), "r").ack("r");
    let cancelled = || scheduled().cancel(report("a", ChangeOutcome::Cancelled));
    cancelled().finds(&[]);
    arrives(cancelled()).finds(&[CancelledReturned]);
    cancelled().scheduled("a", 50).finds(&[CancelledReturned]);
    scheduled().replace("b").consume("b").finds(&[]);
    arrives(scheduled().replace("b").consume("b")).finds(&[CancelledReturned]);
    arrives(scheduled().clock(50).replace("b").consume("b")).finds(&[]);
}

#[test]
fn a_message_reported_due_stays_due() {
    let due = || Story::new().publish("a", 0).cancel(report("a", ChangeOutcome::TooLate));
    due().consume("a").finds(&[]);
    due().reschedule(0, report("a", ChangeOutcome::Rescheduled)).consume("a").finds(&[NoLongerDue]);
}

#[test]
fn a_repeat_needs_a_cause() {
    leased().clock(LEASE - 1).consume("a").finds(&[TwoLeases]);
    leased().clock(LEASE).consume("a").finds(&[]);
    leased().restart().consume("a").finds(&[]);
    leased().takeover().consume("a").finds(&[]);
    let snooze = Settlement::Snooze { delay_ms: 0 };
    leased().settle("r", snooze.clone(), Outcome::Unknown).consume("a").finds(&[]);
    leased().settle("r", snooze, Outcome::Failed).consume("a").finds(&[TwoLeases]);
}

#[test]
fn a_receipt_is_good_until_it_is_used_or_overtaken() {
    let again = || leased().clock(LEASE).hand_out(message("a", 0), "second");
    again().ack("r").finds(&[WrongReceipt]);
    again().restart().ack("r").finds(&[]);
    leased().ack("r").ack("r").finds(&[WrongReceipt]);
    let stale = Outcome::Succeeded(Settled { done: 0, stale: vec!["r".into()] });
    leased().settle("r", Settlement::Ack, stale).ack("r").finds(&[WrongReceipt]);
}

#[test]
fn an_ordered_group_hands_out_a_key_once_at_a_time() {
    let overlapping = || leased().publish("b", 0).consume("b").ack("r");
    let ordered = |ending: &mut Ending| ending.groups[0].ordered = true;
    overlapping().finds(&[]);
    overlapping().ending(ordered).finds(&[Overtaken]);
    leased().publish("b", 0).ack("r").consume("b").ending(ordered).finds(&[]);
    let after_the_lease = || leased().publish("b", 0).clock(LEASE).consume("b").ending(ordered);
    after_the_lease().consume("a").finds(&[Overtaken]);
    after_the_lease().dead("a").finds(&[]);
}

#[test]
fn counts_match_listings() {
    Story::new().ending(|ending| ending.scheduled = 1).finds(&[Miscounted]);
    Story::new().ending(|ending| ending.groups[0].counts.dead = 1).finds(&[Miscounted]);
}

#[test]
fn an_order_key_takes_the_place_of_the_key() {
    let overlapping = |a, b| two_at_once(a, b).ending(|ending| ending.groups[0].ordered = true);
    overlapping("a key=1 order=O", "b key=2 order=O").finds(&[Overtaken]);
    overlapping("a", "b key=2 order=K").finds(&[Overtaken]);
    overlapping("a order=O", "b order=P").finds(&[]);
}

#[test]
fn a_tenant_holds_no_more_leases_than_it_may() {
    let at_most =
        |most| move |ending: &mut Ending| ending.groups[0].tenant_concurrency = Some(most);
    two_at_once("a tenant=T", "b tenant=T").ending(at_most(1)).finds(&[TooManyLeases]);
    two_at_once("a tenant=T", "b tenant=T").ending(at_most(2)).finds(&[]);
    two_at_once("a tenant=T", "b").ending(at_most(1)).finds(&[]);

    let next = |story: Story| story.publish("b", 0).consume("b").dead("a").ending(at_most(1));
    let snoozed = |outcome| leased().settle("r", Settlement::Snooze { delay_ms: 0 }, outcome);
    next(leased().clock(LEASE - 1)).finds(&[TooManyLeases]);
    next(leased().clock(LEASE)).finds(&[]);
    next(leased().restart()).finds(&[]);
    next(snoozed(Outcome::Unknown)).finds(&[]);
    next(snoozed(Outcome::Failed)).finds(&[TooManyLeases]);
}

#[test]
fn a_confirmed_shift_moves_a_message_once() {
    let shifted_to = |due_at| Story::new().publish("a", 50).shift(10, moved("a", due_at));
    shifted_to(60).scheduled("a", 60).finds(&[]);
    shifted_to(60).scheduled("a", 50).finds(&[Altered]);
    shifted_to(70).scheduled("a", 70).finds(&[Altered]);
    shifted_to(60).shift(10, moved("a", 70)).scheduled("a", 70).finds(&[]);
    shifted_to(60).shift(10, moved("a", 60)).scheduled("a", 60).finds(&[Altered]);
}

#[test]
fn each_unknown_shift_moves_it_at_most_once_until_the_next_restart() {
    let unsure =
        || Story::new().publish("a", 50).shift(10, Outcome::Unknown).shift(5, Outcome::Unknown);
    for due_at in [50, 55, 60, 65] {
        unsure().scheduled("a", due_at).finds(&[]);
        unsure().shift(1, moved("a", due_at + 1)).scheduled("a", due_at + 1).finds(&[]);
    }
    unsure().scheduled("a", 70).finds(&[Altered]);
    unsure().reschedule(100, moved("a", 100)).scheduled("a", 115).finds(&[]);
    unsure().restart().reschedule(100, moved("a", 100)).scheduled("a", 110).finds(&[Altered]);
}

#[test]
fn a_history_tells_each_confirmed_change_and_no_refused_one() {
    use EventKind::{Cancelled, Rescheduled};
    let rescheduled =
        |outcome| Story::new().publish("a", 50).reschedule(50, outcome).scheduled("a", 50);
    rescheduled(moved("a", 50)).shows(&[Rescheduled], None).finds(&[]);
    rescheduled(moved("a", 50)).shows(&[], None).finds(&[Misreported]);
    rescheduled(moved("a", 50)).shows(&[Rescheduled; 2], None).finds(&[Misreported]);
    rescheduled(Outcome::Unknown).shows(&[Rescheduled], None).finds(&[]);
    rescheduled(Outcome::Unknown).shows(&[], None).finds(&[]);
    rescheduled(Outcome::Failed).shows(&[Rescheduled], None).finds(&[Misreported]);
    let often = (0..=HISTORY_EVENTS)
        .fold(rescheduled(Outcome::Failed), |it, _| it.reschedule(50, moved("a", 50)));
    often.shows(&[Rescheduled; HISTORY_EVENTS], None).finds(&[]);

    let cancelled = |outcome| Story::new().publish("a", 50).cancel(outcome);
    cancelled(report("a", ChangeOutcome::Cancelled)).shows(&[], None).finds(&[Misreported]);
    cancelled(Outcome::Unknown).shows(&[Cancelled], None).finds(&[]);
}

#[test]
fn a_history_and_an_outcome_tell_how_a_group_ended() {
    use EventKind::{Acked, Dead, LeaseEnded, Nacked};
    let [acked, skipped] = [laterq_core::Outcome::Acked, laterq_core::Outcome::Skipped].map(Some);
    leased().ack("r").shows(&[LeaseEnded, Acked], acked).finds(&[]);
    leased().ack("r").shows(&[], acked).finds(&[Misreported]);
    leased().ack("r").shows(&[Nacked, Acked], acked).finds(&[Misreported]);
    leased().ack("r").shows(&[Acked], None).finds(&[Misreported]);
    leased().ack("r").shows(&[Acked], skipped).finds(&[Misreported]);
    leased().settle("r", Settlement::Ack, Outcome::Unknown).shows(&[Acked], acked).finds(&[]);
    leased().dead("a").shows(&[LeaseEnded, Dead], None).finds(&[]);
    leased().dead("a").shows(&[LeaseEnded], None).finds(&[Misreported]);
    leased().dead("a").shows(&[LeaseEnded, Dead], acked).finds(&[Misreported]);
}
