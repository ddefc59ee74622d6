//! Random histories. Names and times are few, so that they collide.

use fastrand::Rng;
use laterq_core::*;

use super::ops::*;
use super::subject::Retention;
use crate::support::{DAY, MINUTE};

pub fn history(seed: u64, retention: Retention) -> Vec<Op> {
    let mut rng = Rng::with_seed(seed);
    let units_ms = match retention {
        Retention::Long => [1, 500, 20_000],
        Retention::Short => [200, 500, 1_000],
    };
    // Each history does without some kinds, so that the others can build up deep states.
    let weights = KINDS.map(|(weight, _)| match rng.u8(..4) {
        0 if weight < ESSENTIAL => 0,
        1 => weight * 3,
        _ => weight,
    });
    let mut source = Source {
        unit_ms: units_ms[rng.usize(..3)],
        topics: &TOPICS[..rng.usize(1..=TOPICS.len())],
        groups: [&GROUPS[..1], &GROUPS[1..2], &GROUPS[..2], &GROUPS[..]][rng.usize(..4)],
        ahead_ms: Vec::new(),
        has_lanes: rng.bool(),
        has_order_keys: rng.bool(),
        timeout_ms: None,
        rng,
    };
    let puts_clock_back = source.rng.bool();
    // How much of its timeout an attempt has left after the clock is put back is the store's choice.
    if !puts_clock_back && source.often() {
        source.timeout_ms = Some(source.lease());
    }
    let mut ops = Vec::new();
    for &topic in source.topics {
        for &group in source.groups {
            ops.push(Op::Group(topic, group, source.put_group(group)));
        }
    }
    let kinds = KINDS.iter().zip(weights);
    let kinds: Vec<Kind> = kinds.flat_map(|(&(_, kind), weight)| vec![kind; weight]).collect();
    for _ in 0..source.rng.usize(50..400) {
        ops.push(source.one_of(&kinds)(&mut source));
    }
    if !puts_clock_back {
        ops.retain(|op| !matches!(op, Op::Clock { by_ms: ..0 }));
    }
    ops
}

const ERRORS: [&str; 5] = [LEASE_ENDED, "", "busy", "busy!", "gone"];

type Kind = fn(&mut Source) -> Op;

/// No history does without the kinds of this weight or more.
const ESSENTIAL: usize = 30;

const KINDS: [(usize, Kind); 27] = [
    (50, |s| {
        s.on_topic(|s| TopicOp::Publish { drafts: s.some(6, Source::draft), create: s.often() })
    }),
    (50, |s| s.on_group(|s, _| GroupOp::Receive(s.receive()))),
    (40, |s| {
        s.on_group(|s, _| GroupOp::Settle { receipts: s.some(4, Source::recent), how: s.how() })
    }),
    (30, |s| Op::Clock { by_ms: s.span() }),
    (4, |s| Op::Clock { by_ms: -s.span() }),
    (2, Source::jump),
    (5, |_| Op::Reopen),
    (4, |_| Op::Tidy),
    (8, |_| Op::Upkeep),
    (3, |_| Op::Audit),
    (10, |s| s.on_topic(|s| TopicOp::Cancel { pick: s.pick(), force: false })),
    (4, |s| s.on_topic(|s| TopicOp::Cancel { pick: s.pick(), force: true })),
    (10, |s| {
        s.on_topic(|s| TopicOp::Reschedule { pick: s.pick(), to: s.new_due(), mark: s.mark() })
    }),
    (5, |s| s.on_topic(|s| TopicOp::List { filter: s.filter(), limit: s.rng.usize(1..9) })),
    (5, |s| s.on_topic(|s| TopicOp::Trace { id: s.recent() })),
    (15, |s| s.on_topic(|_| TopicOp::Info)),
    (1, |s| s.on_topic(|s| if s.often() { TopicOp::Put } else { TopicOp::Delete })),
    (3, |s| s.on_topic(Source::schedule)),
    (6, |s| s.on_group(Source::put_group)),
    (4, |s| s.on_group(|_, _| GroupOp::Tenants)),
    (1, |s| s.on_group(|_, _| GroupOp::Delete)),
    (3, |s| s.on_group(|s, _| GroupOp::Steer(Steer::Seek(s.start())))),
    (3, |s| {
        s.on_group(|s, _| GroupOp::Steer(if s.often() { Steer::Resume } else { Steer::Pause }))
    }),
    (2, |s| s.on_group(|s, _| GroupOp::SettleForeign { receipt: s.recent() })),
    (4, |s| s.on_group(|s, _| GroupOp::ResolveAll { filter: s.dead_filter(), action: s.action() })),
    (4, |s| {
        s.on_group(|s, _| GroupOp::ResolveIds {
            ids: s.some(4, Source::recent),
            action: s.action(),
        })
    }),
    (3, |s| {
        s.on_group(|s, _| GroupOp::ListDead { filter: s.dead_filter(), limit: s.rng.usize(1..9) })
    }),
];

struct Source {
    rng: Rng,
    unit_ms: i64,
    topics: &'static [Name],
    groups: &'static [Name],
    /// The jumps that have not been put back yet.
    ahead_ms: Vec<i64>,
    has_lanes: bool,
    has_order_keys: bool,
    /// It never changes, so no lease is older than the setting.
    timeout_ms: Option<i64>,
}

impl Source {
    fn on_topic(&mut self, op: fn(&mut Self) -> TopicOp) -> Op {
        Op::Topic(self.one_of(self.topics), op(self))
    }

    fn on_group(&mut self, op: fn(&mut Self, Name) -> GroupOp) -> Op {
        let (topic, group) = (self.one_of(self.topics), self.one_of(self.groups));
        Op::Group(topic, group, op(self, group))
    }

    fn jump(&mut self) -> Op {
        if self.often()
            && let Some(by_ms) = self.ahead_ms.pop()
        {
            return Op::Clock { by_ms: -by_ms };
        }
        let by_ms = self.one_of(&[20 * self.unit_ms, 90 * MINUTE, 30 * DAY]);
        self.ahead_ms.push(by_ms);
        Op::Clock { by_ms }
    }

    fn draft(&mut self) -> Draft {
        let key = self.often().then(|| self.one_of(&KEYS));
        let rules = [IfExists::Keep, IfExists::Replace];
        let if_exists = key.and(self.seldom(|s| s.one_of(&rules))).unwrap_or_default();
        Draft {
            in_ms: self.delay(),
            key,
            tag: self.rng.bool().then(|| self.one_of(&TAGS)),
            order_key: (self.has_order_keys && self.rng.bool()).then(|| self.one_of(&KEYS)),
            tenant: (self.has_lanes && self.often()).then(|| self.one_of(&TENANTS)),
            priority: if self.has_lanes { self.one_of(&[0, 0, 0, 0, 1, MAX_PRIORITY]) } else { 0 },
            if_exists,
            max_wait_ms: (if_exists == IfExists::Replace && self.often()).then(|| self.lease()),
            dedup: self.seldom(|s| s.rng.u8(..2)),
            expires_ms: self.seldom(Self::span),
            bytes: self.one_of(&[0, 8, 8, 100, 100, 700, 5_000]),
        }
    }

    fn pick(&mut self) -> Pick {
        let tag = self.seldom(|s| s.one_of(&TAGS));
        if self.rng.bool() {
            return Pick::Ids(self.some(3, Self::recent), tag);
        }
        let mut keys = self.some(2, |s| s.one_of(&KEYS));
        keys.dedup();
        Pick::Keys(keys, tag)
    }

    fn new_due(&mut self) -> NewDue {
        match self.rng.u8(..4) {
            0 => NewDue::Shift(self.delay()),
            1 => NewDue::Shift(-self.span()),
            _ => NewDue::At(self.delay()),
        }
    }

    fn mark(&mut self) -> Option<u32> {
        self.one_of(&[None, None, Some(0), Some(0), Some(1)])
    }

    fn filter(&mut self) -> MessageFilter {
        MessageFilter {
            key: self.rng.bool().then(|| self.one_of(&KEYS).into()),
            tag: self.seldom(|s| s.one_of(&TAGS).into()),
            state: self.seldom(|s| s.one_of(&[MessageState::Scheduled, MessageState::Due])),
            from: self.seldom(Self::delay),
            until: self.seldom(Self::delay),
            key_prefix: self.seldom(|s| s.one_of(&KEYS).into()),
            tenant: self.seldom(|s| s.one_of(&TENANTS).into()),
        }
    }

    fn schedule(&mut self) -> TopicOp {
        let name = self.one_of(&["r", "s"]);
        if !self.often() {
            return TopicOp::DeleteSchedule { name };
        }
        let tick = Draft {
            key: Some(KEYS[0]),
            if_exists: IfExists::Add,
            max_wait_ms: None,
            dedup: None,
            ..self.draft()
        };
        TopicOp::SaveSchedule { name, next_in_ms: self.span(), is_stale: !self.often(), tick }
    }

    fn put_group(&mut self, group: Name) -> GroupOp {
        GroupOp::Put(Box::new(GroupSettings {
            start: self.seldom(Self::start).unwrap_or(Start::Earliest),
            tags: self.seldom(|s| s.some(2, |s| s.one_of(&TAGS).into())),
            lease_ms: self.lease(),
            max_attempts: self.rng.u32(1..=4),
            backoff_ms: self.some(2, Self::span),
            jitter: 0.0,
            ordered: group == ORDERED_GROUP,
            tenant_concurrency: self.seldom(|s| s.rng.u32(1..=3)).filter(|_| self.has_lanes),
            // A receive creates the other groups, without one.
            timeout_ms: self.timeout_ms.filter(|_| group == ORDERED_GROUP),
            ..Default::default()
        }))
    }

    fn start(&mut self) -> Start {
        let at = Start::At(self.span() - 2 * self.span());
        self.one_of(&[Start::Earliest, Start::Now, at, at])
    }

    fn receive(&mut self) -> Receive {
        let max = self.one_of(&[1, 1, 2, 3, 5, 100]);
        Receive {
            lease_ms: self.seldom(Self::lease),
            create: self.rng.bool(),
            ..Receive::up_to(max)
        }
    }

    fn how(&mut self) -> Settlement {
        match self.rng.u8(..10) {
            0..4 => Settlement::Ack,
            4..8 => Settlement::Nack {
                error: self.rng.bool().then(|| self.one_of(&ERRORS[1..]).into()),
                delay_ms: self.seldom(Self::span),
                dead: !self.often(),
            },
            8 => Settlement::Snooze { delay_ms: self.span() },
            _ => Settlement::Extend { lease_ms: self.rng.bool().then(|| self.lease()) },
        }
    }

    fn dead_filter(&mut self) -> DeadFilter {
        let reasons = [DeadReason::Attempts, DeadReason::Rejected, DeadReason::Expired];
        DeadFilter {
            key: self.seldom(|s| s.one_of(&KEYS).into()),
            tag: self.seldom(|s| s.one_of(&TAGS).into()),
            reason: self.seldom(|s| s.one_of(&reasons)),
            tenant: self.seldom(|s| s.one_of(&TENANTS).into()),
            error: self.seldom(|s| s.one_of(&ERRORS).into()),
            died_by: self.seldom(|s| -s.span()),
        }
    }

    fn action(&mut self) -> DeadAction {
        if self.often() { DeadAction::Redrive { spread_ms: 0 } } else { DeadAction::Discard }
    }

    /// A few units, at times off by a millisecond.
    fn span(&mut self) -> i64 {
        self.rng.i64(0..6) * self.unit_ms + i64::from(self.rng.u8(..8) == 0)
    }

    fn lease(&mut self) -> i64 {
        self.unit_ms + 2 * self.span()
    }

    fn delay(&mut self) -> i64 {
        match self.rng.u8(..12) {
            0 => -self.span(),
            1 => 10 * self.span(),
            2 => self.one_of(&[-DAY, 61 * MINUTE, 10 * DAY, 400 * DAY]),
            _ => self.span(),
        }
    }

    fn recent(&mut self) -> usize {
        let reach = self.one_of(&[3, 6, 12, 100]);
        self.rng.usize(..reach)
    }

    fn often(&mut self) -> bool {
        self.rng.u8(..4) > 0
    }

    fn seldom<T>(&mut self, make: impl FnOnce(&mut Self) -> T) -> Option<T> {
        (self.rng.u8(..5) == 0).then(|| make(self))
    }

    fn some<T>(&mut self, most: usize, make: impl Fn(&mut Self) -> T) -> Vec<T> {
        (0..self.rng.usize(1..=most)).map(|_| make(self)).collect()
    }

    fn one_of<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())]
    }
}
