//! What every laterq door shares: validation, long polls, schedules and upkeep.
//!
//! A door checks the names it is given with [`laterq_core::check_name`]; the [`Engine`] checks the rest.

mod alarm;
mod backup;
mod consume;
mod engine;
mod groups;
mod messages;
mod polls;
mod schedules;
mod topics;
pub mod validate;
mod webhook;

pub use backup::Backup;
pub use engine::{Engine, Settings, SettingsChange};
pub use webhook::{WebhookHost, webhook_key};
