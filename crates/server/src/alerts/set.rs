//! What is worth telling of a replicated set.

use std::collections::HashMap;
use std::mem::{Discriminant, discriminant};
use std::time::{Duration, Instant};

use laterq_core::{Result, SetInfo};
use laterq_engine::{Caller, Engine};
use serde::Serialize;

use super::settings::AlertSettings;

/// Longer than a takeover.
const LEADERLESS_PATIENCE: Duration = Duration::from_secs(10);
const NOTABLE_LAG_MS: i64 = 10_000;
const NOTABLE_JOURNAL_BYTES: u64 = 1 << 30;

#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub(crate) enum SetAlert {
    NoLeader { detail: String },
    OneNode { url: String },
    FollowerLag { url: String, lag_ms: i64 },
    JournalGrowing { journal_bytes: u64 },
    SetHealthy,
}

pub(crate) struct SetWatch {
    patience: Duration,
    repeat: Duration,
    /// Of each present trouble.
    began_at: HashMap<Trouble, Instant>,
    /// Each stays for as long as its trouble must not be told again.
    told_at: HashMap<Trouble, Instant>,
    is_known_to_ail: bool,
    journal_bytes: u64,
}

/// What stays the same while an alert's figures change: its kind, and its follower.
type Trouble = (Discriminant<SetAlert>, Option<String>);

/// `None` without a set. The error says why this node reaches no leader that serves.
pub(crate) async fn inspect(engine: &Engine) -> Option<Result<SetInfo>> {
    let set = engine.set_info(Caller::UNLIMITED).await.transpose()?;
    Some(engine.readiness().await.and(set))
}

impl SetWatch {
    pub fn new(settings: &AlertSettings) -> Self {
        let (began_at, told_at) = Default::default();
        let (patience, repeat) = (settings.lag, settings.repeat);
        Self { patience, repeat, began_at, told_at, is_known_to_ail: false, journal_bytes: 0 }
    }

    /// An alert comes again at each look until it is marked as told.
    pub fn observe(&mut self, set: Result<SetInfo>, now: Instant) -> Vec<SetAlert> {
        let mut alerts = match set {
            Ok(set) => self.troubles_of(&set),
            Err(error) => vec![SetAlert::NoLeader { detail: error.detail }],
        };
        let earlier = std::mem::take(&mut self.began_at);
        if alerts.is_empty() && self.is_known_to_ail {
            return vec![SetAlert::SetHealthy];
        }
        self.told_at.retain(|_, at| now.duration_since(*at) < self.repeat);
        alerts.retain(|alert| {
            let patience = match alert {
                SetAlert::NoLeader { .. } => self.patience.min(LEADERLESS_PATIENCE),
                _ => self.patience,
            };
            let began_at = earlier.get(&alert.trouble()).copied().unwrap_or(now);
            self.began_at.insert(alert.trouble(), began_at);
            now.duration_since(began_at) >= patience && !self.told_at.contains_key(&alert.trouble())
        });
        alerts
    }

    pub fn mark_told(&mut self, alerts: &[SetAlert], now: Instant) {
        for alert in alerts {
            self.is_known_to_ail = *alert != SetAlert::SetHealthy;
            if self.is_known_to_ail {
                self.told_at.insert(alert.trouble(), now);
            } else {
                // Whoever has heard that all is well must hear of a new trouble at once.
                self.told_at.clear();
            }
        }
    }

    fn troubles_of(&mut self, set: &SetInfo) -> Vec<SetAlert> {
        let lagging = set.nodes.iter().filter(|node| node.lag_ms > NOTABLE_LAG_MS);
        let mut alerts: Vec<_> = lagging
            .map(|node| SetAlert::FollowerLag { url: node.url.clone(), lag_ms: node.lag_ms })
            .collect();
        if let [only] = &set.nodes[..] {
            alerts.push(SetAlert::OneNode { url: only.url.clone() });
        }
        let before = std::mem::replace(&mut self.journal_bytes, set.journal_bytes);
        if set.journal_bytes > NOTABLE_JOURNAL_BYTES && set.journal_bytes >= before {
            alerts.push(SetAlert::JournalGrowing { journal_bytes: set.journal_bytes });
        }
        alerts
    }
}

impl SetAlert {
    fn trouble(&self) -> Trouble {
        let url = if let Self::FollowerLag { url, .. } = self { Some(url.clone()) } else { None };
        (discriminant(self), url)
    }
}

#[cfg(test)]
mod tests {
    use laterq_core::{Error, NodeInfo};

    use super::*;

    /// Takes a second and what is seen then, for each look.
    fn told(looks: impl IntoIterator<Item = (u64, Result<SetInfo>)>) -> Vec<(u64, SetAlert)> {
        let mut watch = SetWatch::new(&AlertSettings::new("http://127.0.0.1/").unwrap());
        let (start, mut told) = (Instant::now(), Vec::new());
        for (second, set) in looks {
            let now = start + Duration::from_secs(second);
            let alerts = watch.observe(set, now);
            watch.mark_told(&alerts, now);
            told.extend(alerts.into_iter().map(|alert| (second, alert)));
        }
        told
    }

    /// The leader `0`, and a follower for each lag.
    fn set(lags_ms: &[i64], journal_mib: u64) -> Result<SetInfo> {
        let nodes = [0].iter().chain(lags_ms).enumerate().map(|(index, &lag_ms)| NodeInfo {
            url: index.to_string(),
            is_leader: index == 0,
            lag_ms,
        });
        Ok(SetInfo { nodes: nodes.collect(), journal_bytes: journal_mib << 20 })
    }

    #[test]
    fn a_restart_is_not_told_and_a_lasting_single_node_is_told_each_hour() {
        let looks = [(0, 0), (200, 1), (300, 0), (599, 0), (600, 0), (630, 0), (4200, 0)];
        let looks = looks.into_iter().chain([(4230, 1), (4260, 1)]);
        let alone = SetAlert::OneNode { url: "0".into() };
        assert_eq!(
            told(looks.map(|(second, followers)| (second, set(&vec![0; followers], 40)))),
            [(600, alone.clone()), (4200, alone), (4230, SetAlert::SetHealthy)]
        );
    }

    #[test]
    fn a_takeover_is_not_told_and_each_outage_is() {
        let looks = [(0, false), (30, true), (60, false), (90, false), (120, true)];
        let looks = looks.into_iter().chain([(150, false), (180, false)]);
        let seen = |leads| if leads { set(&[0], 40) } else { Err(Error::unavailable("why")) };
        let outage = SetAlert::NoLeader { detail: "why".into() };
        assert_eq!(
            told(looks.map(|(second, leads)| (second, seen(leads)))),
            [(90, outage.clone()), (120, SetAlert::SetHealthy), (180, outage)]
        );
    }

    #[test]
    fn each_follower_that_stays_behind_is_told_once() {
        let looks = [(0, [11_000, 900]), (300, [50_000, 20_000]), (600, [90_000, 30_000])];
        let lag = |url: &str, lag_ms| SetAlert::FollowerLag { url: url.into(), lag_ms };
        assert_eq!(
            told(looks.map(|(second, lags_ms)| (second, set(&lags_ms, 40)))),
            [(300, lag("1", 50_000)), (600, lag("2", 30_000))]
        );
    }

    #[test]
    fn a_journal_is_told_once_it_is_large_and_has_not_shrunk() {
        let looks = [(0, 100), (300, 900), (600, 2000), (900, 1500), (1200, 1600), (1500, 1700)];
        assert_eq!(
            told(looks.map(|(second, mib)| (second, set(&[0], mib)))),
            [(1500, SetAlert::JournalGrowing { journal_bytes: 1700 << 20 })]
        );
    }
}
