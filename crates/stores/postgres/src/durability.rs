//! What a confirmed change survives, by the server's settings.

use laterq_core::{Durability, Health, Result};
use tokio_postgres::Row;

use crate::rows::get;

/// The values of `synchronous_commit`, from the weakest on.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Commit {
    #[default]
    Off,
    Local,
    RemoteWrite,
    On,
    RemoteApply,
}

impl Commit {
    pub fn literal(self) -> &'static str {
        match self {
            Self::Off => "'off'",
            Self::Local => "'local'",
            Self::RemoteWrite => "'remote_write'",
            Self::On => "'on'",
            Self::RemoteApply => "'remote_apply'",
        }
    }

    fn parse(setting: &str) -> Self {
        let all = [Self::Off, Self::Local, Self::RemoteWrite, Self::RemoteApply];
        all.into_iter().find(|it| it.literal().trim_matches('\'') == setting).unwrap_or(Self::On)
    }
}

/// As a new session of the node has them.
#[derive(Clone, PartialEq, Eq)]
pub(crate) struct ServerSettings {
    pub commit: Commit,
    fsync: bool,
    standbys: String,
    unlogged_table: Option<String>,
}

impl ServerSettings {
    /// From a row of `laterq.heartbeat`.
    pub fn read(row: &Row) -> Result<Self> {
        Ok(Self {
            commit: Commit::parse(get(row, "commit")?),
            fsync: get(row, "fsync")?,
            standbys: get(row, "standbys")?,
            unlogged_table: get(row, "unlogged")?,
        })
    }

    pub fn waits_for_standby(&self) -> bool {
        self.commit > Commit::Local && !self.standbys.is_empty()
    }

    pub fn health(&self) -> Health {
        let level = |durability, weakness: &str| Health::new("postgres", durability, weakness);
        // Neon keeps no data on the server's own disk, and waits for its storage as for a standby.
        let is_stored_elsewhere = self.waits_for_standby() && self.standbys == "walproposer";
        if let Some(table) = &self.unlogged_table {
            let cause = "a crash empties it; run ALTER TABLE ... SET LOGGED";
            level(
                Durability::Memory,
                &format!("PostgreSQL's table `{table}` is unlogged, so {cause}"),
            )
        } else if !self.fsync && !is_stored_elsewhere {
            level(Durability::Memory, "PostgreSQL has fsync = off; set it to on")
        } else if self.commit == Commit::Off {
            level(
                Durability::Buffered,
                &format!("PostgreSQL has synchronous_commit = off{TURN_ON}"),
            )
        } else if self.standbys.is_empty() {
            let weakness = "PostgreSQL waits for no standby; name one in synchronous_standby_names";
            level(Durability::Synced, weakness)
        } else if self.commit == Commit::Local {
            level(
                Durability::Synced,
                &format!("PostgreSQL has synchronous_commit = local{TURN_ON}"),
            )
        } else {
            level(Durability::Replicated, "")
        }
    }
}

const TURN_ON: &str =
    ", on the server, the database, the role or in the URL's options; set it to on";
