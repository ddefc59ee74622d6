//! Consumer groups: their settings, retry rule and counts.

use serde::{Deserialize, Serialize};

use crate::Millis;

/// Stores keep all of this as JSON, so its field names are part of their formats. A new field needs
/// only a default, unless a store has to act on it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct GroupSettings {
    /// Used at creation only.
    pub start: Start,
    /// `None` takes every message, tagged or not.
    pub tags: Option<Vec<String>>,
    pub lease_ms: i64,
    pub max_attempts: u32,
    pub backoff_ms: Vec<i64>,
    pub jitter: f64,
    pub ordered: bool,
    /// Messages per second.
    pub rate: Option<f64>,
    /// The most leases of one tenant.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tenant_concurrency: Option<u32>,
    /// Messages per second for each tenant, by the rule of [`RateLimiter`](crate::RateLimiter). A
    /// store may forget the allowance of a tenant that has rested long enough for one message.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tenant_rate: Option<f64>,
    /// No lease of an attempt ends later than this after its hand-out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeout_ms: Option<i64>,
    pub webhook: Option<Webhook>,
    /// Why the server paused the group. It is no setting, but is stored with them. It is written
    /// before the pause, so it means nothing while the group is not paused.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pause_reason: Option<String>,
}

impl Default for GroupSettings {
    fn default() -> Self {
        Self {
            start: Start::Earliest,
            tags: None,
            lease_ms: 30_000,
            max_attempts: 8,
            backoff_ms: vec![1_000, 5_000, 30_000, 120_000, 600_000, 1_800_000, 3_600_000],
            jitter: 0.1,
            ordered: false,
            rate: None,
            tenant_concurrency: None,
            tenant_rate: None,
            timeout_ms: None,
            webhook: None,
            pause_reason: None,
        }
    }
}

impl GroupSettings {
    /// About what a group with these settings takes, in memory or in a reply.
    pub fn size(&self) -> usize {
        let tags = self.tags.iter().flatten().map(|tag| size_of::<String>() + tag.len());
        let webhook = self.webhook.as_ref().map_or(0, Webhook::size);
        512 + tags.sum::<usize>() + self.backoff_ms.len() * size_of::<String>() + webhook
    }

    /// Takes the settings of a PUT on a group that exists, which keeps its `start`.
    pub fn replace(&mut self, new: Self) {
        *self = Self { start: self.start, ..new };
    }

    /// What users have set, which is what an `ETag` stands for.
    pub fn declared(&self) -> Self {
        Self { pause_reason: None, ..self.clone() }
    }

    pub fn limits_tenants(&self) -> bool {
        self.tenant_concurrency.is_some() || self.tenant_rate.is_some()
    }

    /// When a lease ends that is `asked` to, of an attempt that was handed out at `began_at`.
    pub fn lease_end(&self, began_at: Millis, asked: Millis) -> Millis {
        self.timeout_ms.map_or(asked, |timeout_ms| asked.min(began_at + timeout_ms))
    }

    pub fn takes_tag(&self, tag: Option<&str>) -> bool {
        let listed = |tags: &Vec<String>| tags.iter().any(|listed| Some(listed.as_str()) == tag);
        self.tags.as_ref().is_none_or(listed)
    }

    /// The wait after `attempt` failed, or `None` if it was the last. `random` lies in `0.0..1.0`.
    pub fn retry_delay_ms(&self, attempt: u32, asked_ms: Option<i64>, random: f64) -> Option<i64> {
        if attempt >= self.max_attempts {
            return None;
        }
        let step = self.backoff_ms.get(attempt.saturating_sub(1) as usize);
        let backoff_ms = step.or(self.backoff_ms.last()).copied().unwrap_or(0);
        Some(asked_ms.unwrap_or(backoff_ms + (backoff_ms as f64 * self.jitter * random) as i64))
    }
}

/// A position in a topic's timeline, where a group starts or seeks to.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Start {
    /// The oldest retained message.
    Earliest,
    /// Past everything that is due already.
    Now,
    /// The first message that joined, or will join, the timeline at or after this time.
    At(Millis),
}

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Webhook {
    pub url: String,
    pub secret: String,
    pub timeout_ms: i64,
    pub concurrency: u32,
    /// Their values are secrets.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub headers: Vec<(String, String)>,
    /// The secret before a rotation, which signs too until this time.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub old_secret: Option<(String, Millis)>,
}

impl Webhook {
    fn size(&self) -> usize {
        let headers = self.headers.iter().map(|(name, value)| name.len() + value.len());
        self.url.len() + 2 * self.secret.len() + headers.sum::<usize>()
    }
}

impl std::fmt::Debug for Webhook {
    /// Leaves out the secrets, and the URL, which may hold one.
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter
            .debug_struct("Webhook")
            .field("timeout_ms", &self.timeout_ms)
            .field("concurrency", &self.concurrency)
            .finish_non_exhaustive()
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Steer {
    Pause,
    Resume,
    /// Drops leases and retries. Dead letters stay dead: a replay skips them.
    Seek(Start),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct GroupInfo {
    pub name: String,
    pub settings: GroupSettings,
    pub paused: bool,
    pub counts: GroupCounts,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct GroupCounts {
    /// Due messages in the state `Waiting`, including those behind a blocked key. Until the group's
    /// cursor is past them, messages with other tags and dead letters under replay may be counted too.
    pub ready: u64,
    pub leased: u64,
    pub retrying: u64,
    pub dead: u64,
    /// How long the oldest message that could be handed out has been ready; 0 without one.
    pub lag_ms: i64,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_backoff_repeats_until_the_attempts_run_out() {
        let settings =
            GroupSettings { backoff_ms: vec![10, 20], max_attempts: 4, ..Default::default() };
        let delays = [1, 2, 3, 4].map(|attempt| settings.retry_delay_ms(attempt, None, 0.0));
        assert_eq!(delays, [Some(10), Some(20), Some(20), None]);
    }

    #[test]
    fn jitter_lengthens_a_backoff_but_not_a_delay_that_was_asked_for() {
        let settings = GroupSettings::default();
        assert_eq!(settings.retry_delay_ms(1, None, 0.5), Some(1_050));
        assert_eq!(settings.retry_delay_ms(1, Some(7), 0.5), Some(7));
    }
}
