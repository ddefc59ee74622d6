//! Operations on the whole server: its health, metrics, test clock and backup.

use std::time::Duration;

use laterq_core::{BackupFile, ClockMove, Error, ErrorKind, Health, Now, Result, SetInfo};
use tokio::sync::OwnedMutexGuard;

use crate::access::{Caller, Role, Scope};
use crate::engine::Engine;
use crate::telemetry::{Backlog, Scrape, StoreFigures};
use crate::validate;

/// Within Prometheus's default of 10 s, so that a store that hangs shows as down.
const SCRAPE_TIMEOUT: Duration = Duration::from_secs(8);

/// The files of a data folder, in the order in which they must be written.
pub struct Backup {
    pub files: Vec<BackupFile>,
    /// No other backup starts until this is dropped.
    pub turn: OwnedMutexGuard<()>,
}

impl Engine {
    /// The store's health, and why new messages are refused if they are. Such a store is still
    /// ready, so that consumers keep reaching the node.
    pub async fn readiness(&self) -> Result<(Health, Option<Error>)> {
        if self.is_stopping() {
            return Err(Error::unavailable("the server is shutting down"));
        }
        let health = self.health().await?;
        let refusal = health.require(self.0.settings.min_durability).err();
        Ok((health, refusal))
    }

    /// Everything for `/metrics`, as OpenMetrics text. It answers while the store is away, too.
    pub async fn metrics(&self, caller: &Caller) -> Result<String> {
        caller.require(Role::Read, Scope::AllTopics)?;
        let store = tokio::time::timeout(SCRAPE_TIMEOUT, self.store_figures()).await;
        let scrape = Scrape {
            store: store.ok().and_then(Result::ok),
            traffic: self.telemetry().traffic(),
            bridges: self.telemetry().bridges(),
            waiting_polls: self.waiting_polls(),
            safety: self.safety(),
            budget_bytes: self.budget().limit(),
            budget_used_bytes: self.budget().used(),
        };
        scrape.into_text().map_err(|_| Error::unavailable("cannot write the metrics"))
    }

    /// `None` unless this is a node of a replicated set.
    pub async fn set_info(&self, caller: &Caller) -> Result<Option<SetInfo>> {
        caller.require(Role::Read, Scope::SomeTopic)?;
        self.0.store.set_info().await
    }

    pub async fn move_clock(&self, caller: &Caller, change: ClockMove) -> Result<Now> {
        caller.require(Role::Admin, Scope::AllTopics)?;
        validate::clock_move(change, self.now())?;
        let now = caller.audit("move_clock").of(self.0.store.move_clock(change)).await?;
        // Otherwise a second move could overtake the ticks of this one.
        if let Err(error) = self.fire_due_schedules().await {
            tracing::warn!(%error, "schedules did not fire after the clock moved");
        }
        Ok(now)
    }

    /// One at a time, since each keeps the disk space of its files from being given back.
    pub async fn backup(&self, caller: &Caller) -> Result<Backup> {
        caller.require(Role::Admin, Scope::AllTopics)?;
        let turn = self.0.backup_turn.clone().try_lock_owned().map_err(|_| {
            Error::new(ErrorKind::Overloaded, "another backup is running; try again once it ends")
        })?;
        Ok(Backup { files: caller.audit("backup").of(self.0.store.backup()).await?, turn })
    }

    pub(crate) async fn health(&self) -> Result<Health> {
        let health = self.0.store.health().await?;
        self.0.safety.note(&health, self.0.settings.min_durability);
        Ok(health)
    }

    async fn store_figures(&self) -> Result<StoreFigures> {
        let (health, measures) = (self.health().await?, self.0.store.measures().await?);
        let mut backlog = Backlog::default();
        self.each_topic(|topic| backlog.add(topic)).await?;
        Ok(StoreFigures { health, measures, backlog })
    }
}
