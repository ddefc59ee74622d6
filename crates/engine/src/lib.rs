//! What every laterq door shares: validation, access, bounds, long polls, schedules and upkeep.
//!
//! A door checks the names it is given with [`laterq_core::check_name`], and the role with
//! [`Caller::require`]; the [`Engine`] checks the rest.

mod access;
mod alarm;
mod backup;
mod budget;
mod capacity;
mod consume;
mod engine;
mod groups;
mod messages;
mod polls;
mod schedules;
pub mod telemetry;
mod topics;
mod turns;
pub mod validate;
mod webhook;

pub use access::{Caller, Role, Scope, Token, Tokens};
pub use backup::Backup;
pub use budget::{Budget, Charge, Priority};
pub use capacity::Capacity;
pub use engine::{Engine, Settings, SettingsChange};
pub use turns::no_room_for_reply;
pub use webhook::{WebhookHost, webhook_key};
