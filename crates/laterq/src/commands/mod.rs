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
pub mod recv;
pub mod schedule;
pub mod send;
pub mod topic;

/// What `set` starts from: the current settings, or the defaults for something new.
fn current_or_default<T, S: From<T> + Default>(
    current: laterq_client::Result<T>,
) -> laterq_client::Result<S> {
    match current {
        Err(error) if error.is_not_found() => Ok(S::default()),
        current => current.map(S::from),
    }
}

/// The API answers a DELETE with nothing; a program still gets JSON.
fn deleted(name: &str) -> serde_json::Value {
    serde_json::json!({ "deleted": name })
}
