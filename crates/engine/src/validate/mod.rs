//! Requests checked against the limits. None of it needs a store.
//!
//! A refusal reads `field: cause; fix`.

mod consume;
mod content;
mod due;
mod field;
mod query;
mod selection;
mod settings;
mod transfer;
mod webhook_headers;

pub(crate) use consume::{fit_settlement, poll, settlement};
pub use content::{CheckedMessage, Draft};
pub(crate) use content::{content, messages};
pub use due::When;
pub(crate) use due::{check_is_set, clock_move};
pub(crate) use query::{buckets, message_filter, page};
pub(crate) use selection::{conditions, dead_selection, selection, shift};
pub(crate) use settings::{group_settings, secret_overlap, start, topic_settings};
pub(crate) use transfer::dumped;
