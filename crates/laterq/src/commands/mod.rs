//! The commands, each with its arguments and its output.

pub mod backup;
pub mod bench;
pub mod change;
pub mod check;
pub mod clock;
pub mod dead;
mod exec;
pub mod export;
pub mod find;
pub mod group;
mod group_settings;
pub mod health;
pub mod leave;
pub mod nodes;
pub mod recv;
pub mod schedule;
pub mod send;
pub mod topic;

/// The API answers a DELETE with nothing; a program still gets JSON.
fn deleted(name: &str) -> serde_json::Value {
    serde_json::json!({ "deleted": name })
}
