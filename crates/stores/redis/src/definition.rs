//! What users have said about a topic and its groups.

use std::collections::{BTreeMap, BTreeSet};

use bytes::{Buf, Bytes};
use laterq_core::{Error, GroupSettings, HOUR_MS, Quotas, Result, Start, TopicSettings, Transfer};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::errors::damaged;
use crate::record::SERIAL_BYTES;
use crate::shard::without_nulls;

/// Memory is dearer than disk, so finished messages go sooner than on other stores.
pub const TOPIC_DEFAULTS: TopicSettings =
    TopicSettings { retention_ms: HOUR_MS, dedup_window_ms: HOUR_MS, transfer: None };

/// A topic's entry in the catalog. The default stands for no entry.
#[derive(Default)]
pub struct Entry {
    pub version: u64,
    /// The version at which a topic of this name was last deleted.
    pub cleared: u64,
    pub definition: Option<Definition>,
    /// Whether some shard may lack this version.
    pub is_unsettled: bool,
}

/// Stored as JSON.
#[derive(Clone, Serialize, Deserialize)]
pub struct Definition {
    pub settings: TopicSettings,
    pub groups: BTreeMap<String, Group>,
    /// Not 0 once the topic may have strays: see `notices.rs`.
    #[serde(default)]
    pub scattering: u64,
    /// Those that are yet to be moved to the catalog's set of them, which the next write does.
    #[serde(default, skip_serializing)]
    pub deleted_groups: BTreeSet<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Group {
    pub settings: GroupSettings,
    pub paused: bool,
    /// Tells it from an earlier group of its name.
    pub born: u64,
    /// Differs after each seek, so that a shard makes each once.
    pub seek: u64,
    /// Where it started, or last sought to.
    pub start: Start,
}

impl Entry {
    pub fn decode(mut stored: Bytes) -> Result<Self> {
        let unreadable = || damaged("a topic");
        let mut number = || stored.try_get_uint(SERIAL_BYTES).map_err(|_| unreadable());
        let (version, cleared) = (number()?, number()?);
        let definition = (!stored.is_empty()).then(|| serde_json::from_slice(&stored)).transpose();
        let definition = definition.map_err(|_| unreadable())?;
        Ok(Self { version, cleared, definition, is_unsettled: true })
    }

    pub fn topic_settings(&self) -> Option<&TopicSettings> {
        self.definition.as_ref().map(|definition| &definition.settings)
    }

    pub fn group_settings(&self, group: &str) -> Option<&GroupSettings> {
        self.definition.as_ref()?.groups.get(group).map(|group| &group.settings)
    }

    pub fn existing(&self, topic: &str) -> Result<&Definition> {
        self.definition.as_ref().ok_or_else(|| Error::no_topic(topic))
    }
}

impl Default for Definition {
    fn default() -> Self {
        Self {
            settings: TOPIC_DEFAULTS,
            groups: BTreeMap::new(),
            scattering: 0,
            deleted_groups: BTreeSet::new(),
        }
    }
}

impl Definition {
    /// `born` is a number that no earlier group of this name had.
    pub fn put_group(
        &mut self,
        name: &str,
        settings: GroupSettings,
        born: u64,
        quotas: &Quotas,
    ) -> Result<()> {
        if let Some(group) = self.groups.get_mut(name) {
            group.settings.replace(settings);
            return Ok(());
        }
        quotas.admit_group(self.groups.len())?;
        let group = Group { start: settings.start, settings, paused: false, born, seek: 0 };
        self.groups.insert(name.to_owned(), group);
        Ok(())
    }

    /// What a shard needs of it, as `lua/calls/define.lua` reads it.
    pub fn for_shards(&self, shards: usize) -> String {
        let wanted = |Group { settings, paused, born, seek, start }: &Group| {
            let rules = rules(settings);
            let mut wanted = json!({ "born": born, "seek": seek, "start": start, "paused": paused, "rules": rules });
            if settings.limits_tenants() {
                let GroupSettings { tenant_concurrency, tenant_rate, .. } = settings;
                wanted["limits"] = json!(json!([tenant_concurrency, tenant_rate]).to_string());
                wanted["limits_leases"] = json!(tenant_concurrency.is_some());
            }
            wanted
        };
        let groups: BTreeMap<_, _> =
            self.groups.iter().map(|(name, group)| (name, wanted(group))).collect();
        let moving = match self.settings.transfer {
            Some(Transfer::Leaving(_)) => Some("leaving"),
            Some(Transfer::Arriving(_)) => Some("arriving"),
            Some(Transfer::Arrived(_)) | None => None,
        };
        without_nulls(json!({
            "retention_ms": self.settings.retention_ms,
            "dedup_window_ms": self.settings.dedup_window_ms,
            "moving": moving,
            "scattering": (self.scattering > 0).then_some(self.scattering),
            "is_sharded": shards > 1,
            "groups": groups,
        }))
    }
}

/// The settings that scripts act on; they never see the others.
fn rules(settings: &GroupSettings) -> String {
    without_nulls(json!({
        "lease_ms": settings.lease_ms,
        "max_attempts": settings.max_attempts,
        "backoff_ms": settings.backoff_ms,
        "jitter": settings.jitter,
        "ordered": settings.ordered,
        "rate": settings.rate,
        "tags": settings.tags,
        "tenant_concurrency": settings.tenant_concurrency,
        "tenant_rate": settings.tenant_rate,
        "timeout_ms": settings.timeout_ms,
    }))
}
