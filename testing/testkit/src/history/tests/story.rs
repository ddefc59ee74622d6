//! Short histories, told call by call.

use super::*;

pub const LEASE: i64 = 1_000;

/// One group. A message's id is its body, which may set fields, as in `a key=1 order=O tenant=T`.
pub struct Story {
    clock: Arc<ManualClock>,
    history: History,
    ending: Ending,
}

impl Story {
    pub fn new() -> Self {
        let clock = Arc::new(ManualClock::new(0));
        let groups = vec![GroupEnding { name: "g".into(), ..Default::default() }];
        let ending = Ending { groups, ..Default::default() };
        Self { history: History::new(clock.clone()), clock, ending }
    }

    fn then(self, event: Event) -> Self {
        self.history.record(self.history.start(), event);
        self
    }

    pub fn publish(self, text: &str, due_at: Millis) -> Self {
        self.send(text, due_at, IfExists::Add)
    }

    pub fn replace(self, text: &str) -> Self {
        self.send(text, 0, IfExists::Replace)
    }

    pub fn send(self, text: &str, due_at: Millis, if_exists: IfExists) -> Self {
        let Message { id, content, .. } = message(text, due_at);
        let messages = vec![NewMessage { content, due_at, if_exists, ..Default::default() }];
        let answers = vec![Published { id, due_at, outcome: PublishOutcome::Created }];
        self.then(Event::Publish { messages, outcome: Outcome::Succeeded(answers) })
    }

    pub fn publish_with(self, text: &str, outcome: Outcome<Vec<Published>>) -> Self {
        let messages = vec![NewMessage { content: message(text, 0).content, ..Default::default() }];
        self.then(Event::Publish { messages, outcome })
    }

    pub fn cancel(self, outcome: Outcome<ChangeReport>) -> Self {
        self.then(Event::Cancel { selection: the_key(), outcome })
    }

    pub fn reschedule(self, due_at: Millis, outcome: Outcome<ChangeReport>) -> Self {
        self.then(Event::Reschedule { selection: the_key(), to: NewDue::At(due_at), outcome })
    }

    pub fn shift(self, by_ms: i64, outcome: Outcome<ChangeReport>) -> Self {
        self.then(Event::Reschedule { selection: the_key(), to: NewDue::Shift(by_ms), outcome })
    }

    pub fn hand_out(self, message: Message, receipt: &str) -> Self {
        let lease_until = self.clock.now().after(LEASE);
        let delivery = Delivery { message, attempt: 1, receipt: receipt.into(), lease_until };
        self.then(Event::Receive { group: "g".into(), outcome: Outcome::Succeeded(vec![delivery]) })
    }

    pub fn settle(self, receipt: &str, how: Settlement, outcome: Outcome<Settled>) -> Self {
        self.then(Event::Settle { group: "g".into(), receipts: vec![receipt.into()], how, outcome })
    }

    pub fn ack(self, receipt: &str) -> Self {
        self.settle(
            receipt,
            Settlement::Ack,
            Outcome::Succeeded(Settled { done: 1, stale: vec![] }),
        )
    }

    pub fn consume(self, text: &str) -> Self {
        self.hand_out(message(text, 0), text).ack(text)
    }

    pub fn restart(self) -> Self {
        self.then(Event::Restart)
    }

    pub fn takeover(self) -> Self {
        self.history.record_takeover(self.history.start());
        self
    }

    pub fn clock(self, at: Millis) -> Self {
        self.clock.set(at);
        self.history.note_clock();
        self
    }

    pub fn ending(mut self, change: impl FnOnce(&mut Ending)) -> Self {
        change(&mut self.ending);
        self
    }

    pub fn dead(mut self, text: &str) -> Self {
        self.ending.groups[0].dead_letters.push(message(text, 0));
        self.ending(|ending| ending.groups[0].counts.dead += 1)
    }

    pub fn scheduled(mut self, text: &str, due_at: Millis) -> Self {
        self.ending.scheduled_messages.push(message(text, due_at));
        self.ending(|ending| ending.scheduled += 1)
    }

    /// What a look-up of `a` shows after its publish.
    pub fn shows(self, kinds: &[EventKind], outcome: Option<laterq_core::Outcome>) -> Self {
        let event = |&kind| {
            let is_producers = matches!(kind, EventKind::Rescheduled | EventKind::Cancelled);
            let group = (!is_producers).then(|| "g".into());
            laterq_core::Event { group, ..laterq_core::Event::new(kind, 0, None) }
        };
        let history = message("a", 0).history(kinds.iter().map(event).collect());
        let outcomes = outcome.map(|outcome| ("g".into(), outcome)).into_iter().collect();
        self.ending(|ending| ending.looked_up.push(LookedUp { id: "a".into(), history, outcomes }))
    }

    #[track_caller]
    pub fn finds(self, expected: &[Violation]) {
        let found = self.history.check(&self.ending).err().unwrap_or_default();
        assert_eq!(found.0.iter().map(|it| it.0).collect::<Vec<_>>(), expected, "{found}");
    }
}

/// `a` has gone out under the receipt `r`.
pub fn leased() -> Story {
    Story::new().publish("a", 0).hand_out(message("a", 0), "r")
}

/// The second goes out while the first is leased.
pub fn two_at_once(first: &str, second: &str) -> Story {
    let story = Story::new().publish(first, 0).publish(second, 0);
    story.hand_out(message(first, 0), "r").consume(second).ack("r")
}

pub fn message(text: &str, due_at: Millis) -> Message {
    let field = |name| text.split(' ').find_map(|word| word.strip_prefix(name)).map(str::to_owned);
    let content = Content {
        key: field("key=").or(Some("K".into())),
        order_key: field("order="),
        tenant: field("tenant="),
        body: Body::text(text),
        ..Default::default()
    };
    Message { id: text.into(), content, created_at: 0, due_at, expires_after_ms: None }
}

fn the_key() -> Selection {
    Selection { by: SelectBy::Keys(vec!["K".into()]), tag: None }
}

pub fn report(id: &str, outcome: ChangeOutcome) -> Outcome<ChangeReport> {
    report_at(id, outcome, 0)
}

pub fn moved(id: &str, due_at: Millis) -> Outcome<ChangeReport> {
    report_at(id, ChangeOutcome::Rescheduled, due_at)
}

fn report_at(id: &str, outcome: ChangeOutcome, due_at: Millis) -> Outcome<ChangeReport> {
    let mut report = ChangeReport::default();
    report.record(Change { id: id.into(), key: None, tag: None, due_at, outcome });
    Outcome::Succeeded(report)
}
