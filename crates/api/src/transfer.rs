//! What `laterq move` and the two servers say to each other. All three are of one release.
//!
//! A dump's reply and a restore's request are one line of JSON, followed by [frames](Frame).

use laterq_core as model;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::Time;

/// One step of a move. Each can be repeated.
#[derive(Debug, Clone, Copy, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
#[schema(examples(json!({"inspect": {}})))]
pub enum TransferStep {
    /// Changes nothing.
    Inspect {},
    /// On the old server: gives the topic an `origin`.
    Prepare {},
    /// On the new server: creates the topic, closed to all but a restore.
    Arrive { origin: Origin, retention_ms: i64, dedup_window_ms: i64 },
    /// On the old server: closes the topic.
    Leave { origin: Origin, number: u32 },
    /// On the old server, once all is copied: the move can no longer be called off.
    HandOver { origin: Origin, number: u32 },
    /// On the new server: opens the topic.
    Finish { number: u32 },
    /// On the old server: opens the topic again. With `force`, even if it was handed over.
    CallOff { force: bool },
    /// On the new server: deletes an unfinished copy.
    Abandon { number: u32 },
}

/// A topic on one store, and how many of its moves have been called off.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Origin {
    pub id: u64,
    pub round: u32,
}

/// A topic's part in moves, and what its server can take.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct TransferState {
    pub origin: Option<Origin>,
    /// The number of the move that has taken it.
    pub leaving: Option<u32>,
    pub handed_over: bool,
    /// The move that brings it here, or has brought it.
    pub arrival: Option<Arrival>,
    /// Whether it holds anything that a move would mix with.
    pub in_use: bool,
    pub limits: TransferLimits,
    pub now: Time,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Arrival {
    pub number: u32,
    pub origin: Origin,
    pub copied: Copied,
    pub finished: bool,
}

/// How much of a dump the new server has.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Copied {
    /// Where the dump goes on.
    pub cursor: Option<String>,
    pub items: u64,
    pub messages: u64,
    pub complete: bool,
}

/// The limits of a server that a move has to keep to.
#[derive(Debug, Clone, Copy, Serialize, Deserialize, ToSchema)]
pub struct TransferLimits {
    pub request_bytes: usize,
    pub topics: usize,
    pub groups_per_topic: usize,
    pub schedules: usize,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Dump {
    /// The `next` of the page before.
    pub cursor: Option<String>,
}

/// The first line of a page of a dump.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct DumpPage {
    pub next: Option<String>,
    pub items: u64,
    pub messages: u64,
}

/// The first line of a restore.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Restore {
    pub number: u32,
    /// How many items came before the page that these are from.
    pub after: u64,
    /// With the last part of a page.
    pub copied: Option<Copied>,
}

/// One item of a dump. It is written as the lengths of its two parts, in four big-endian bytes
/// each, and then the parts.
#[derive(Debug, Clone, Copy)]
pub struct Frame<'a> {
    pub json: &'a [u8],
    pub bytes: &'a [u8],
}

const LENGTHS_BYTES: usize = 8;

impl<'a> Frame<'a> {
    /// Takes the first frame off `input`. `None` if that is cut short.
    pub fn take(input: &mut &'a [u8]) -> Option<Self> {
        let mut length = || Some(u32::from_be_bytes(input.split_off(..4)?.try_into().ok()?));
        let (json, bytes) = (length()? as usize, length()? as usize);
        Some(Self { json: input.split_off(..json)?, bytes: input.split_off(..bytes)? })
    }

    pub fn write(out: &mut Vec<u8>, json: &impl Serialize, parts: &[&[u8]]) {
        let start = out.len();
        out.resize(start + LENGTHS_BYTES, 0);
        serde_json::to_writer(&mut *out, json).expect("items have string keys");
        let lengths = [out.len() - start - LENGTHS_BYTES, parts.iter().map(|it| it.len()).sum()];
        let lengths = lengths.map(|length| (length as u32).to_be_bytes());
        out[start..start + LENGTHS_BYTES].copy_from_slice(lengths.as_flattened());
        parts.iter().for_each(|part| out.extend_from_slice(part));
    }
}

impl TransferLimits {
    pub fn new(limits: &model::Limits, quotas: model::Quotas) -> Self {
        let model::Quotas { topics, groups_per_topic, schedules } = quotas;
        Self { request_bytes: limits.request_bytes, topics, groups_per_topic, schedules }
    }
}
