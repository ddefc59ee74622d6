//! What a store says of the safety of its data.

use std::fmt;
use std::str::FromStr;

use crate::{Error, Millis, Result, excerpt};

/// What a confirmed change survives, from the weakest level on. Each includes those before it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Durability {
    Memory,
    Buffered,
    #[default]
    Synced,
    Replicated,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Health {
    /// Such as `embedded`.
    pub store: &'static str,
    /// That of the weakest link.
    pub durability: Durability,
    /// Why the level is no higher, with the store's setting to change. Empty at the highest.
    pub weakness: String,
    /// Why a new message would be unsafe at any level, such as eviction, with the setting to change.
    pub danger: Option<String>,
    /// The latest that this node has noticed since it started.
    pub loss: Option<DataLoss>,
}

/// The store has come back without changes that it had confirmed.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct DataLoss {
    pub noticed_at: Millis,
    /// What was found, such as that the database is empty.
    pub detail: String,
}

impl DataLoss {
    /// Each loss is noticed later than the `last`, so that its time tells them apart.
    pub fn following(last: Option<&Self>, now: Millis, detail: String) -> Self {
        Self { noticed_at: last.map_or(now, |last| now.max(last.noticed_at + 1)), detail }
    }
}

impl Health {
    pub fn new(store: &'static str, durability: Durability, weakness: impl Into<String>) -> Self {
        Self { store, durability, weakness: weakness.into(), danger: None, loss: None }
    }

    /// Refuses a store on which new messages would be less safe than `least`.
    pub fn require(&self, least: Durability) -> Result<()> {
        let Self { durability, weakness, .. } = self;
        match &self.danger {
            Some(danger) => Err(Error::unavailable(format!("store: {danger}"))),
            None if *durability < least => Err(Error::unavailable(format!(
                "store: its durability is `{durability}`, and min_durability is `{least}`: \
                 {weakness}. Or, to accept what can be lost, set min_durability to `{durability}`"
            ))),
            None => Ok(()),
        }
    }
}

impl Durability {
    pub fn name(self) -> &'static str {
        match self {
            Self::Memory => "memory",
            Self::Buffered => "buffered",
            Self::Synced => "synced",
            Self::Replicated => "replicated",
        }
    }
}

impl fmt::Display for Durability {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.name())
    }
}

impl FromStr for Durability {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let levels = [Self::Memory, Self::Buffered, Self::Synced, Self::Replicated];
        levels.into_iter().find(|it| it.name().eq_ignore_ascii_case(text)).ok_or_else(|| {
            Error::invalid(format!(
                "min_durability: {} is not known; write synced, replicated, buffered or memory",
                excerpt(text)
            ))
        })
    }
}

/// A figure that the metrics show as `laterq_store_NAME`.
#[derive(Debug, Clone, PartialEq)]
pub struct Measure {
    /// It ends in its unit, as in `used_bytes`. A counter's `_total` is left out.
    pub name: &'static str,
    pub help: &'static str,
    /// Whether it only grows.
    pub is_counter: bool,
    pub value: f64,
}

impl Measure {
    pub fn gauge(name: &'static str, help: &'static str, value: f64) -> Self {
        Self { name, help, is_counter: false, value }
    }

    pub fn counter(name: &'static str, help: &'static str, value: f64) -> Self {
        Self { name, help, is_counter: true, value }
    }
}

/// The running nodes of a replicated set, by URL.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct SetInfo {
    pub nodes: Vec<NodeInfo>,
    pub journal_bytes: u64,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct NodeInfo {
    pub url: String,
    pub is_leader: bool,
    /// How long ago it last had all that the journal held.
    pub lag_ms: i64,
}
