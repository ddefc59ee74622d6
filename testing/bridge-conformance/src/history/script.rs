//! What is sent, what that must leave, and what has arrived.

use std::fmt::{self, Display, Formatter};

use fastrand::Rng;
use laterq_core::{DAY_MS, Millis};
use laterq_relay::header;

use crate::{Letter, Received, now};

/// Keys in use at a time. Each is written to over several waves, and so across faults.
const OPEN_KEYS: usize = 16;
const TURNS_PER_WAVE: usize = 10;
const LONGEST_TIMER_MS: i64 = 2_000;

pub(super) struct Script {
    rng: Rng,
    /// A message's body is its place here.
    sent: Vec<Sent>,
    open_keys: Vec<Key>,
    keys_made: usize,
    retries: usize,
    timers_awaited: usize,
    released_at: Millis,
    released_arrivals: usize,
}

struct Key {
    number: usize,
    /// Its messages that nothing has cancelled or replaced.
    waiting: Vec<usize>,
}

struct Sent {
    key: usize,
    kind: Kind,
    /// The cancel or the replacement that removes it.
    removed_by: Option<usize>,
    /// One for each id that it has arrived with.
    arrivals: Vec<Millis>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Kind {
    Add,
    Replace,
    Cancel,
    /// A key's last message. It is soon due, and its arrival shows that the others are applied.
    Timer {
        due_at: Millis,
    },
}

impl Script {
    pub fn new(rng: Rng) -> Self {
        Self {
            rng,
            sent: Vec::new(),
            open_keys: Vec::new(),
            keys_made: 0,
            retries: 0,
            timers_awaited: 0,
            released_at: Millis::MAX,
            released_arrivals: 0,
        }
    }

    pub fn wave(&mut self) -> Vec<Letter> {
        let mut letters = Vec::new();
        for _ in 0..TURNS_PER_WAVE {
            self.open_more_keys();
            let mut key = self.open_keys.swap_remove(self.rng.usize(..OPEN_KEYS));
            letters.extend(self.turn(&mut key));
            if self.rng.bool() {
                letters.push(self.timer(key));
            } else {
                self.open_keys.push(key);
            }
        }
        letters
    }

    pub fn last_wave(&mut self) -> Vec<Letter> {
        self.open_more_keys();
        std::mem::take(&mut self.open_keys).into_iter().map(|key| self.timer(key)).collect()
    }

    pub fn keys(&self) -> Vec<String> {
        (0..self.keys_made).map(key_name).collect()
    }

    pub fn awaits_timers(&self) -> bool {
        self.timers_awaited > 0
    }

    pub fn release_at(&mut self, at: Millis) {
        self.released_at = at;
    }

    pub fn released_arrivals(&self) -> usize {
        self.released_arrivals
    }

    pub fn note(&mut self, arrived: &Received) {
        let sent = arrived.text().parse().ok().and_then(|number: usize| self.sent.get_mut(number));
        let sent = sent.unwrap_or_else(|| panic!("nobody sent {arrived:?}"));
        assert_eq!(arrived.headers[header::KEY], key_name(sent.key));
        match sent.kind {
            Kind::Timer { .. } => self.timers_awaited -= usize::from(sent.arrivals.is_empty()),
            _ => self.released_arrivals += 1,
        }
        sent.arrivals.push(arrived.at);
    }

    pub fn violations(&self, must_store_once: bool) -> Vec<String> {
        let violation = |(number, sent): (usize, &Sent)| {
            let due_at =
                if let Kind::Timer { due_at } = sent.kind { due_at } else { self.released_at };
            let what = match (&sent.arrivals[..], sent.removed_by) {
                ([], Some(_)) => return None,
                ([], None) => "is lost".to_owned(),
                (_, Some(remover)) => format!("was delivered, though message {remover} removes it"),
                (times, None) if times.iter().any(|&at| at < due_at) => "was early".to_owned(),
                ([_, _, ..], None) if must_store_once => "was stored twice".to_owned(),
                _ => return None,
            };
            Some(format!("message {number} ({:?} on {}) {what}", sent.kind, key_name(sent.key)))
        };
        self.sent.iter().enumerate().filter_map(violation).collect()
    }

    fn open_more_keys(&mut self) {
        while self.open_keys.len() < OPEN_KEYS {
            self.open_keys.push(Key { number: self.keys_made, waiting: Vec::new() });
            self.keys_made += 1;
        }
    }

    /// A few messages in a row. Some have ids, and a producer may repeat a turn that is all such.
    fn turn(&mut self, key: &mut Key) -> Vec<Letter> {
        let is_retried = self.rng.u8(..10) == 0;
        let mut letters = Vec::new();
        for _ in 0..self.rng.usize(1..=3) {
            let kind = [Kind::Add, Kind::Add, Kind::Replace, Kind::Cancel, Kind::Cancel];
            let (kind, id) = (kind[self.rng.usize(..kind.len())], self.sent.len().to_string());
            let letter = self.change(key, kind);
            let has_id = is_retried || self.rng.u8(..4) == 0;
            letters.push(if has_id { letter.header(header::DEDUP_ID, &id) } else { letter });
        }
        if is_retried {
            self.retries += letters.len();
            letters.extend_from_within(..);
        }
        letters
    }

    fn change(&mut self, key: &mut Key, kind: Kind) -> Letter {
        let (number, letter) = self.record(key, kind);
        if kind != Kind::Add {
            key.waiting.drain(..).for_each(|gone| self.sent[gone].removed_by = Some(number));
        }
        if kind == Kind::Cancel {
            self.sent[number].removed_by = Some(number);
            return letter.header(header::CANCEL, "true");
        }
        key.waiting.push(number);
        let if_exists = if kind == Kind::Replace { "replace" } else { "add" };
        letter.header(header::IF_EXISTS, if_exists).delay_ms(DAY_MS)
    }

    fn timer(&mut self, key: Key) -> Letter {
        let delay_ms = self.rng.i64(1..=LONGEST_TIMER_MS);
        self.timers_awaited += 1;
        self.record(&key, Kind::Timer { due_at: now() + delay_ms }).1.delay_ms(delay_ms)
    }

    fn record(&mut self, key: &Key, kind: Kind) -> (usize, Letter) {
        let number = self.sent.len();
        self.sent.push(Sent { key: key.number, kind, removed_by: None, arrivals: Vec::new() });
        (number, Letter::new(number.to_string()).header(header::KEY, &key_name(key.number)))
    }
}

impl Display for Script {
    fn fmt(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
        let count = |wanted: fn(&Sent) -> bool| self.sent.iter().filter(|it| wanted(it)).count();
        write!(
            formatter,
            "{} messages on {} keys ({} cancels, {} replacements) and {} retries sent; \
             {} delivered, {} stored twice",
            self.sent.len(),
            self.keys_made,
            count(|sent| sent.kind == Kind::Cancel),
            count(|sent| sent.kind == Kind::Replace),
            self.retries,
            count(|sent| !sent.arrivals.is_empty()),
            count(|sent| sent.arrivals.len() > 1),
        )
    }
}

fn key_name(number: usize) -> String {
    format!("k{number}")
}
