//! What a group's relay is built from.

use std::time::Duration;

use laterq_core::{Delivery, GroupInfo, GroupSettings, Webhook, format_duration};

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct GroupName {
    pub topic: String,
    pub group: String,
}

/// The settings that a relay needs. The store applies the others by itself.
#[derive(Clone, PartialEq)]
pub(crate) struct Plan {
    pub webhook: Webhook,
    pub lease_ms: i64,
    /// The group's, past which no lease is renewed.
    pub timeout_ms: Option<i64>,
    /// The backoff and its jitter alone.
    retries: GroupSettings,
}

impl Plan {
    /// How long to wait for a reply, and the error if none comes.
    pub fn patience(&self) -> (Duration, String) {
        let (wait_ms, limit, limit_ms) = match self.timeout_ms {
            // It ends ahead of the lease, or the next attempt could begin while this one still runs.
            Some(ms) if ms <= self.webhook.timeout_ms => {
                (ms - (ms / 10).min(250), "the group's timeout", ms)
            }
            _ => (self.webhook.timeout_ms, "the timeout", self.webhook.timeout_ms),
        };
        let error = format!("no reply within {limit} of {}", format_duration(limit_ms));
        (Duration::from_millis(wait_ms.unsigned_abs()), error)
    }

    /// The group's own wait after this attempt.
    pub fn backoff_ms(&self, delivery: &Delivery) -> i64 {
        self.retries.retry_delay_ms(delivery.attempt, None, fastrand::f64()).unwrap_or(0)
    }
}

/// For those of a topic's groups that have a webhook.
pub(crate) fn plans(
    topic: &str,
    groups: Vec<GroupInfo>,
) -> impl Iterator<Item = (GroupName, Plan)> {
    groups.into_iter().filter_map(|GroupInfo { name, settings, .. }| {
        let GroupSettings { webhook, lease_ms, timeout_ms, backoff_ms, jitter, .. } = settings;
        let retries =
            GroupSettings { backoff_ms, jitter, max_attempts: u32::MAX, ..Default::default() };
        let plan = Plan { webhook: webhook?, lease_ms, timeout_ms, retries };
        Some((GroupName { topic: topic.to_owned(), group: name }, plan))
    })
}
