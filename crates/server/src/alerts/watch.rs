//! Deciding what is worth telling. It remembers only groups that are, or lately were, in trouble.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use laterq_core::{GroupCounts, TopicInfo};
use serde::Serialize;

use super::settings::AlertSettings;

pub(crate) struct Watch {
    lag_ms: i64,
    repeat: Duration,
    /// By topic and group.
    memories: HashMap<(String, String), Memory>,
}

pub(crate) struct Group {
    name: (String, String),
    counts: GroupCounts,
    paused: bool,
}

#[derive(Debug, PartialEq, Serialize)]
pub(crate) struct Alert {
    pub topic: String,
    pub group: String,
    #[serde(flatten)]
    pub trouble: Trouble,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub(crate) enum Trouble {
    DeadLetters { gained: u64, dead: u64 },
    Lag { lag_ms: i64, ready: u64, paused: bool },
    CaughtUp,
}

impl Group {
    pub fn all_of(topic: TopicInfo) -> impl Iterator<Item = Self> {
        topic.groups.into_iter().map(move |group| Self {
            name: (topic.name.clone(), group.name),
            counts: group.counts,
            paused: group.paused,
        })
    }
}

impl Watch {
    pub fn new(settings: &AlertSettings) -> Self {
        let lag_ms = settings.lag.as_millis().try_into().unwrap_or(i64::MAX);
        Self { lag_ms, repeat: settings.repeat, memories: HashMap::new() }
    }

    /// Takes all groups. An alert comes again at each look until it is marked as told.
    pub fn observe(&mut self, groups: Vec<Group>, now: Instant) -> Vec<Alert> {
        let (mut earlier, mut alerts) = (std::mem::take(&mut self.memories), Vec::new());
        for Group { name, counts, paused } in groups {
            let mut memory = earlier.remove(&name).unwrap_or_default();
            memory.untold_dead += counts.dead.saturating_sub(memory.dead);
            memory.dead = counts.dead;
            for told_at in [&mut memory.dead_told_at, &mut memory.lag_told_at] {
                told_at.take_if(|at| now.duration_since(*at) >= self.repeat);
            }

            let mut alert = |trouble| {
                alerts.push(Alert { topic: name.0.clone(), group: name.1.clone(), trouble });
            };
            if memory.untold_dead > 0 && memory.dead_told_at.is_none() {
                alert(Trouble::DeadLetters { gained: memory.untold_dead, dead: counts.dead });
            }
            if counts.lag_ms >= self.lag_ms && memory.lag_told_at.is_none() {
                alert(Trouble::Lag { lag_ms: counts.lag_ms, ready: counts.ready, paused });
            }
            // A lag that hovers at the threshold is not yet over.
            if counts.lag_ms <= self.lag_ms / 2 && memory.is_known_to_lag {
                alert(Trouble::CaughtUp);
            }
            if memory != Memory::default() {
                self.memories.insert(name, memory);
            }
        }
        alerts
    }

    pub fn mark_told(&mut self, alerts: &[Alert], now: Instant) {
        for Alert { topic, group, trouble } in alerts {
            let memory = self.memories.entry((topic.clone(), group.clone())).or_default();
            match trouble {
                Trouble::DeadLetters { .. } => {
                    (memory.untold_dead, memory.dead_told_at) = (0, Some(now))
                }
                Trouble::Lag { .. } => {
                    (memory.is_known_to_lag, memory.lag_told_at) = (true, Some(now))
                }
                Trouble::CaughtUp => memory.is_known_to_lag = false,
            }
        }
    }
}

#[derive(Default, PartialEq)]
struct Memory {
    dead: u64,
    untold_dead: u64,
    is_known_to_lag: bool,
    /// Each is set for as long as that trouble must not be told again.
    dead_told_at: Option<Instant>,
    lag_told_at: Option<Instant>,
}

#[cfg(test)]
mod tests {
    use super::*;

    const MINUTE_MS: i64 = 60_000;

    /// Takes a minute, a count of dead letters, a lag and whether the webhook works, for each look.
    fn told(looks: &[(u64, u64, i64, bool)]) -> Vec<(u64, Trouble)> {
        let mut watch = Watch::new(&AlertSettings::new("http://127.0.0.1/").unwrap());
        let (start, mut told) = (Instant::now(), Vec::new());
        for &(minute, dead, lag_ms, is_heard) in looks {
            let counts = GroupCounts { dead, lag_ms, ..GroupCounts::default() };
            let group = Group { name: ("orders".into(), "closer".into()), counts, paused: false };
            let now = start + Duration::from_secs(minute * 60);
            let alerts = watch.observe(vec![group], now);
            if is_heard {
                watch.mark_told(&alerts, now);
                told.extend(alerts.iter().map(|alert| (minute, alert.trouble)));
            }
        }
        told
    }

    #[test]
    fn dead_letters_gained_in_a_quiet_hour_are_told_together_at_its_end() {
        let looks = [(0, 0), (1, 2), (2, 5), (3, 1), (4, 2), (61, 2), (200, 2)];
        let expected = [
            (1, Trouble::DeadLetters { gained: 2, dead: 2 }),
            (61, Trouble::DeadLetters { gained: 4, dead: 2 }),
        ];
        assert_eq!(told(&looks.map(|(minute, dead)| (minute, dead, 0, true))), expected);
    }

    #[test]
    fn a_lag_that_comes_and_goes_is_told_once_an_hour() {
        let looks = [(0, 6), (1, 4), (2, 6), (3, 0), (4, 6), (5, 0), (60, 6)];
        let lag = Trouble::Lag { lag_ms: 6 * MINUTE_MS, ready: 0, paused: false };
        let looks = looks.map(|(minute, lag_minutes)| (minute, 0, lag_minutes * MINUTE_MS, true));
        assert_eq!(told(&looks), [(0, lag), (3, Trouble::CaughtUp), (60, lag)]);
    }

    #[test]
    fn an_alert_that_was_not_heard_comes_again() {
        let expected = [(1, Trouble::DeadLetters { gained: 3, dead: 3 })];
        assert_eq!(told(&[(0, 1, 0, false), (1, 3, 0, true), (2, 3, 0, true)]), expected);
    }
}
