//! The only way to the store, for every protocol and bridge.
//!
//! [`Engine::topic`] and [`Engine::group`] check the names that they are given, and note the
//! caller's roles. Each operation of a [`Topic`] or a [`Group`] then requires its role, checks its
//! input against the limits, finds room in the memory budget, and counts towards the metrics.

mod access;
mod alarm;
mod audit;
mod budget;
mod capacity;
mod changes;
mod checkpoints;
mod condition;
mod consume;
mod dead;
mod engine;
mod filter;
mod groups;
mod handles;
mod lifecycle;
mod memory;
mod messages;
mod node;
mod polls;
mod ports;
mod reloadable;
mod safety;
pub mod schedules;
mod tally;
pub mod telemetry;
mod tenants;
mod topics;
mod transfer;
mod turns;
mod validate;
mod walk;
mod webhook;

pub use access::{Caller, Role, Scope, Token, Tokens};
pub use budget::{Budget, Charge, ConnectionCharge, FREE_BYTES, Priority};
pub use capacity::Capacity;
pub use changes::{Action, Target};
pub use checkpoints::Changes;
pub use condition::{Condition, Etag, if_found};
pub use consume::Polled;
pub use dead::DeadSummary;
pub use engine::{Engine, Settings, SettingsChange};
pub use filter::Filter;
pub use handles::{Group, Topic};
pub use memory::{CONNECTION_BYTES, TLS_BYTES, charged, no_room_for_reply, no_room_for_request};
pub use node::Backup;
pub use reloadable::Reloadable;
pub use safety::Safety;
pub use transfer::{
    Arrival, Copied, Moved, MovedPage, Origin, TransferRecord, TransferState, TransferStep,
};
pub use validate::{CheckedMessage, Draft, When};
pub use webhook::{WebhookHost, webhook_key};
