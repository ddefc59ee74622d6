//! Consumer groups.

use laterq_core::{self as model, format_duration, format_time};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Time, read};

/// All settings of a group: what is left out takes its default. The other fields of a GET reply
/// are accepted and ignored.
#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(examples(json!({"lease": "1m", "max_attempts": 4})))]
pub struct GroupSettings {
    /// `earliest` (the default), `now` or a time. Used at creation only.
    #[serde(default, deserialize_with = "read::text", skip_serializing_if = "Option::is_none")]
    pub start: Option<String>,
    /// Only messages with one of these tags; all messages by default.
    #[serde(default, deserialize_with = "read::optional_list")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tags: Option<Vec<String>>,
    /// `30s` by default, at most `12h`.
    #[serde(default, deserialize_with = "read::text", skip_serializing_if = "Option::is_none")]
    pub lease: Option<String>,
    /// 8 by default.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_attempts: Option<u32>,
    /// The wait after each nack; the last entry repeats.
    #[serde(default, deserialize_with = "read::texts", skip_serializing_if = "Option::is_none")]
    pub backoff: Option<Vec<String>>,
    /// Lengthens each backoff by up to this share, from 0 to 1; 0.1 by default.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub jitter: Option<f64>,
    /// One unfinished message per `order_key`, or else `key`, at a time, in due order.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ordered: Option<bool>,
    /// Messages per second, for the whole group.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rate: Option<f64>,
    /// The most leases of one tenant.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tenant_concurrency: Option<u32>,
    /// Messages per second, for each tenant.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tenant_rate: Option<f64>,
    /// The longest that one attempt may be extended to. Past it, the attempt has failed.
    #[serde(default, deserialize_with = "read::text", skip_serializing_if = "Option::is_none")]
    pub timeout: Option<String>,
    #[serde(default, deserialize_with = "read::unquoted")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub webhook: Option<WebhookSettings>,
}

impl GroupSettings {
    /// The fields of [`Group`] that a PUT ignores.
    pub const READ_ONLY: &[&str] = &[
        "name",
        "topic",
        "paused",
        "pause_reason",
        "ready",
        "leased",
        "retrying",
        "dead",
        "lag_ms",
    ];
}

/// Where the server POSTs each of a group's messages.
#[derive(Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct WebhookSettings {
    /// Its host must be in the server's `webhook_hosts`.
    pub url: String,
    /// `whsec_` and 24 to 64 bytes in Base64. Left out, the group's secret stays; a group without
    /// one gets a new one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub secret: Option<String>,
    /// `15s` by default.
    #[serde(default, deserialize_with = "read::text", skip_serializing_if = "Option::is_none")]
    pub timeout: Option<String>,
    /// Requests at a time; 16 by default.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub concurrency: Option<u32>,
    /// Sent with every request. Left out, the group's headers stay. An empty value keeps the stored one.
    #[serde(default, with = "read::optional_pairs", skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<std::collections::BTreeMap<String, String>>)]
    pub headers: Option<Vec<(String, String)>>,
}

/// A group's settings and counts.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Group {
    pub name: String,
    pub topic: String,
    pub start: String,
    pub tags: Option<Vec<String>>,
    pub lease: String,
    pub max_attempts: u32,
    pub backoff: Vec<String>,
    pub jitter: f64,
    pub ordered: bool,
    pub rate: Option<f64>,
    pub tenant_concurrency: Option<u32>,
    pub tenant_rate: Option<f64>,
    pub timeout: Option<String>,
    pub webhook: Option<Webhook>,
    pub paused: bool,
    /// Why the server paused the group; null if it runs, or if a user paused it.
    pub pause_reason: Option<String>,
    /// Due and not handed out. It may overcount for a group with `tags`.
    pub ready: u64,
    pub leased: u64,
    pub retrying: u64,
    pub dead: u64,
    /// The age of the oldest ready message.
    pub lag_ms: i64,
}

#[derive(Clone, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Webhook {
    pub url: String,
    /// Only in the reply to the PUT for which the server made it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub secret: Option<String>,
    pub timeout: String,
    pub concurrency: u32,
    /// Their values are secrets, so each shows as empty.
    #[serde(default, with = "read::pairs", skip_serializing_if = "Vec::is_empty")]
    #[schema(value_type = Option<std::collections::BTreeMap<String, String>>)]
    pub headers: Vec<(String, String)>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(examples(json!({"overlap": "24h"})))]
pub struct RotateSecret {
    /// How long requests are signed with the old secret too; `24h` by default.
    #[serde(default, deserialize_with = "read::text", skip_serializing_if = "Option::is_none")]
    pub overlap: Option<String>,
}

#[derive(Clone, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct RotatedSecret {
    /// It is shown only this once.
    pub secret: String,
    pub old_secret_until: Time,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(examples(json!({"to": "earliest"})))]
pub struct Seek {
    /// `earliest`, `now` or a time.
    pub to: String,
}

impl Group {
    #[doc(hidden)]
    pub fn new(
        topic: &str,
        model::GroupInfo { name, settings, paused, counts }: model::GroupInfo,
    ) -> Self {
        Self {
            name,
            topic: topic.to_owned(),
            start: match settings.start {
                model::Start::Earliest => "earliest".to_owned(),
                model::Start::Now => "now".to_owned(),
                model::Start::At(at) => format_time(at),
            },
            tags: settings.tags,
            lease: format_duration(settings.lease_ms),
            max_attempts: settings.max_attempts,
            backoff: settings.backoff_ms.into_iter().map(format_duration).collect(),
            jitter: settings.jitter,
            ordered: settings.ordered,
            rate: settings.rate,
            tenant_concurrency: settings.tenant_concurrency,
            tenant_rate: settings.tenant_rate,
            timeout: settings.timeout_ms.map(format_duration),
            webhook: settings.webhook.map(|webhook| Webhook {
                url: webhook.url,
                secret: None,
                timeout: format_duration(webhook.timeout_ms),
                concurrency: webhook.concurrency,
                headers: webhook
                    .headers
                    .into_iter()
                    .map(|(name, _)| (name, String::new()))
                    .collect(),
            }),
            paused,
            pause_reason: settings.pause_reason.filter(|_| paused),
            ready: counts.ready,
            leased: counts.leased,
            retrying: counts.retrying,
            dead: counts.dead,
            lag_ms: counts.lag_ms,
        }
    }
}

impl RotatedSecret {
    #[doc(hidden)]
    pub fn new(secret: String, old_secret_until: Time) -> Self {
        Self { secret, old_secret_until }
    }
}

/// The PUT that changes nothing.
impl From<Group> for GroupSettings {
    fn from(group: Group) -> Self {
        Self {
            start: Some(group.start),
            tags: group.tags,
            lease: Some(group.lease),
            max_attempts: Some(group.max_attempts),
            backoff: Some(group.backoff),
            jitter: Some(group.jitter),
            ordered: Some(group.ordered),
            rate: group.rate,
            tenant_concurrency: group.tenant_concurrency,
            tenant_rate: group.tenant_rate,
            timeout: group.timeout,
            webhook: group.webhook.map(|webhook| WebhookSettings {
                url: webhook.url,
                secret: None,
                timeout: Some(webhook.timeout),
                concurrency: Some(webhook.concurrency),
                headers: Some(webhook.headers),
            }),
        }
    }
}

impl From<model::GroupSettings> for GroupSettings {
    fn from(settings: model::GroupSettings) -> Self {
        let (name, counts) = Default::default();
        Group::new("", model::GroupInfo { name, settings, paused: false, counts }).into()
    }
}

// These leave out the secrets, and the URL, which may hold one.
impl std::fmt::Debug for WebhookSettings {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("WebhookSettings").finish_non_exhaustive()
    }
}

impl std::fmt::Debug for Webhook {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("Webhook").finish_non_exhaustive()
    }
}

impl std::fmt::Debug for RotatedSecret {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("RotatedSecret").finish_non_exhaustive()
    }
}
