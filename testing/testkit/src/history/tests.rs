//! Each check fires on a history that breaks its rule, and not on the nearest one that keeps it.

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

const LEASE: i64 = 1_000;

/// One group and one key. A message's id is its body.
struct Story {
    clock: Arc<ManualClock>,
    history: History,
    ending: Ending,
}

impl Story {
    fn new() -> Self {
        let clock = Arc::new(ManualClock::new(0));
        let groups = vec![GroupEnding { name: "g".into(), ..Default::default() }];
        let ending = Ending { groups, ..Default::default() };
        Self { history: History::new(clock.clone()), clock, ending }
    }

    fn then(self, event: Event) -> Self {
        self.history.record(self.history.start(), event);
        self
    }

    fn publish(self, text: &str, due_at: Millis) -> Self {
        self.send(text, due_at, IfExists::Add)
    }

    fn replace(self, text: &str) -> Self {
        self.send(text, 0, IfExists::Replace)
    }

    fn send(self, text: &str, due_at: Millis, if_exists: IfExists) -> Self {
        let Message { id, content, .. } = message(text, due_at);
        let messages = vec![NewMessage { content, due_at, if_exists, ..Default::default() }];
        let answers = vec![Published { id, due_at, outcome: PublishOutcome::Created }];
        self.then(Event::Publish { messages, outcome: Outcome::Succeeded(answers) })
    }

    fn publish_with(self, text: &str, outcome: Outcome<Vec<Published>>) -> Self {
        let messages = vec![NewMessage { content: message(text, 0).content, ..Default::default() }];
        self.then(Event::Publish { messages, outcome })
    }

    fn cancel(self, outcome: Outcome<ChangeReport>) -> Self {
        self.then(Event::Cancel { selection: the_key(), outcome })
    }

    fn reschedule(self, due_at: Millis, outcome: Outcome<ChangeReport>) -> Self {
        self.then(Event::Reschedule { selection: the_key(), due_at, outcome })
    }

    fn hand_out(self, message: Message, receipt: &str) -> Self {
        let lease_until = self.clock.now().after(LEASE);
        let delivery = Delivery { message, attempt: 1, receipt: receipt.into(), lease_until };
        self.then(Event::Receive { group: "g".into(), outcome: Outcome::Succeeded(vec![delivery]) })
    }

    fn settle(self, receipt: &str, how: Settlement, outcome: Outcome<Settled>) -> Self {
        self.then(Event::Settle { group: "g".into(), receipts: vec![receipt.into()], how, outcome })
    }

    fn ack(self, receipt: &str) -> Self {
        self.settle(
            receipt,
            Settlement::Ack,
            Outcome::Succeeded(Settled { done: 1, stale: vec![] }),
        )
    }

    fn consume(self, text: &str) -> Self {
        self.hand_out(message(text, 0), text).ack(text)
    }

    fn restart(self) -> Self {
        self.then(Event::Restart)
    }

    fn clock(self, at: Millis) -> Self {
        self.clock.set(at);
        self.history.note_clock();
        self
    }

    fn ending(mut self, change: impl FnOnce(&mut Ending)) -> Self {
        change(&mut self.ending);
        self
    }

    fn dead(mut self, text: &str) -> Self {
        self.ending.groups[0].dead_letters.push(message(text, 0));
        self.ending(|ending| ending.groups[0].counts.dead += 1)
    }

    fn scheduled(mut self, text: &str, due_at: Millis) -> Self {
        self.ending.scheduled_messages.push(message(text, due_at));
        self.ending(|ending| ending.scheduled += 1)
    }

    #[track_caller]
    fn finds(self, expected: &[Violation]) {
        let found = self.history.check(&self.ending).err().unwrap_or_default();
        assert_eq!(found.0.iter().map(|it| it.0).collect::<Vec<_>>(), expected, "{found}");
    }
}

/// `a` has gone out under the receipt `r`.
fn leased() -> Story {
    Story::new().publish("a", 0).hand_out(message("a", 0), "r")
}

fn message(text: &str, due_at: Millis) -> Message {
    let content = Content { key: Some("K".into()), body: Body::text(text), ..Default::default() };
    Message { id: text.into(), content, created_at: 0, due_at, expires_after_ms: None }
}

fn the_key() -> Selection {
    Selection { by: SelectBy::Keys(vec!["K".into()]), tag: None }
}

fn report(id: &str, outcome: ChangeOutcome) -> Outcome<ChangeReport> {
    let mut report = ChangeReport::default();
    report.record(Change { id: id.into(), key: None, tag: None, due_at: 0, outcome });
    Outcome::Succeeded(report)
}
