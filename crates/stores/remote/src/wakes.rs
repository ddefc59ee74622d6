//! Wakes on their way between nodes.

use std::collections::HashMap;
use std::fmt;

use laterq_core::{Listener, Millis, Wake};
use parking_lot::{Mutex, RwLock};

/// A [`Wake`] that owns its names.
///
/// As text it is one line of words: `r AT TOPIC [GROUP]`, `g TOPIC [GROUP]`, `s AT`, `u AT` or `*`.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum OwnedWake {
    Receive { topic: String, group: Option<String>, at: Millis },
    Settings { topic: String, group: Option<String> },
    Schedules { at: Millis },
    Upkeep { at: Millis },
    Everything,
}

impl OwnedWake {
    /// Reads one line. What a later release may send counts as [`Everything`](Self::Everything).
    pub fn parse(line: &str) -> Self {
        Self::from_words(line.split(' ')).unwrap_or(Self::Everything)
    }

    pub fn as_wake(&self) -> Wake<'_> {
        match *self {
            Self::Receive { ref topic, ref group, at } => {
                Wake::Receive { topic, group: group.as_deref(), at }
            }
            Self::Settings { ref topic, ref group } => {
                Wake::Settings { topic, group: group.as_deref() }
            }
            Self::Schedules { at } => Wake::Schedules { at },
            Self::Upkeep { at } => Wake::Upkeep { at },
            Self::Everything => Wake::Everything,
        }
    }

    fn time(&mut self) -> Option<&mut Millis> {
        match self {
            Self::Receive { at, .. } | Self::Schedules { at } | Self::Upkeep { at } => Some(at),
            Self::Settings { .. } | Self::Everything => None,
        }
    }

    fn from_words<'a>(mut words: impl Iterator<Item = &'a str>) -> Option<Self> {
        let kind = words.next()?;
        let mut word = || words.next().map(str::to_owned);
        match kind {
            "r" => Some(Self::Receive { at: word()?.parse().ok()?, topic: word()?, group: word() }),
            "g" => Some(Self::Settings { topic: word()?, group: word() }),
            "s" => Some(Self::Schedules { at: word()?.parse().ok()? }),
            "u" => Some(Self::Upkeep { at: word()?.parse().ok()? }),
            _ => None,
        }
    }
}

impl From<Wake<'_>> for OwnedWake {
    fn from(wake: Wake<'_>) -> Self {
        match wake {
            Wake::Receive { topic, group, at } => {
                Self::Receive { topic: topic.into(), group: group.map(Into::into), at }
            }
            Wake::Settings { topic, group } => {
                Self::Settings { topic: topic.into(), group: group.map(Into::into) }
            }
            Wake::Schedules { at } => Self::Schedules { at },
            Wake::Upkeep { at } => Self::Upkeep { at },
            Wake::Everything => Self::Everything,
        }
    }
}

impl fmt::Display for OwnedWake {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let group = match self {
            Self::Receive { topic, group, at } => {
                write!(formatter, "r {at} {topic}").map(|()| group)
            }
            Self::Settings { topic, group } => write!(formatter, "g {topic}").map(|()| group),
            Self::Schedules { at } => return write!(formatter, "s {at}"),
            Self::Upkeep { at } => return write!(formatter, "u {at}"),
            Self::Everything => return formatter.write_str("*"),
        };
        group?.iter().try_for_each(|group| write!(formatter, " {group}"))
    }
}

/// Wakes that wait for a message to another node. Of those that differ only in their time, the
/// earliest stays.
#[derive(Default)]
pub struct UnsentWakes(Mutex<HashMap<OwnedWake, Millis>>);

impl UnsentWakes {
    /// Returns the time by which the wake is needed.
    pub fn add(&self, wake: Wake<'_>) -> Millis {
        let mut timeless = OwnedWake::from(wake);
        let at = timeless.time().map_or(Millis::MIN, std::mem::take);
        self.0.lock().entry(timeless).and_modify(|old| *old = at.min(*old)).or_insert(at);
        at
    }

    pub fn take(&self) -> Vec<OwnedWake> {
        let wakes = std::mem::take(&mut *self.0.lock());
        let with_time = |(mut wake, earliest): (OwnedWake, _)| {
            if let Some(at) = wake.time() {
                *at = earliest;
            }
            wake
        };
        wakes.into_iter().map(with_time).collect()
    }
}

/// Holds the listener of [`Store::watch`](laterq_core::Store::watch).
#[derive(Default)]
pub struct Watcher(RwLock<Option<Listener>>);

impl Watcher {
    pub fn set(&self, listener: Listener) {
        *self.0.write() = Some(listener);
    }

    pub fn wake(&self, wake: Wake<'_>) {
        if let Some(listener) = &*self.0.read() {
            listener(wake);
        }
    }

    /// Passes on the wakes in `text`, one a line.
    pub fn wake_lines(&self, text: &str) {
        text.lines().for_each(|line| self.wake(OwnedWake::parse(line).as_wake()));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_wake_keeps_its_text() {
        for line in ["r -5 orders", "r 7 orders workers", "g orders", "g a b", "s 1", "u 2", "*"] {
            assert_eq!(OwnedWake::parse(line).to_string(), line);
        }
        let wake = Wake::Receive { topic: "a", group: Some("b"), at: 7 };
        assert_eq!(OwnedWake::parse("r 7 a b").as_wake(), wake);
    }

    #[test]
    fn the_earliest_of_like_wakes_is_sent_once() {
        let unsent = UnsentWakes::default();
        for line in ["r 7 a", "r 5 a", "r 6 a", "r 9 a b", "s 2", "u 3", "s 1", "g a", "g a", "*"] {
            unsent.add(OwnedWake::parse(line).as_wake());
        }
        let mut lines = Vec::from_iter(unsent.take().iter().map(OwnedWake::to_string));
        lines.sort();
        assert_eq!(lines, ["*", "g a", "r 5 a", "r 9 a b", "s 1", "u 3"]);
        assert_eq!(unsent.take(), []);
    }

    #[test]
    fn an_unknown_line_wakes_everything() {
        for line in ["", "x 1", "r soon orders", "g"] {
            assert_eq!(OwnedWake::parse(line), OwnedWake::Everything);
        }
    }
}
