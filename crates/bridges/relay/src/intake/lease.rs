//! The right to read an intake, and how far it has been read. Both are one checkpoint of the topic.
//!
//! Safety rests on the checkpoint's revision alone. Time only says when another node may take over.

use std::time::Duration;

use laterq_core::{Checkpoint, Error, ErrorKind, Millis, Result};
use laterq_engine::Changes;
use serde::{Deserialize, Serialize};
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep, sleep_until, timeout_at};

use super::markers;
use crate::run::Run;
use crate::status::Side;

/// How long the intake stays with a node that has died.
const LEASE_MS: u64 = 5_000;
const RENEW_EVERY: Duration = Duration::from_secs(1);
const LOOK_EVERY: Duration = Duration::from_millis(500);
/// A reader that cannot reach the store for this long lets go of the broker, for its successor.
const GIVE_UP_AFTER: Duration = Duration::from_millis(2 * LEASE_MS);

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Progress {
    /// The source's own account of how far it has been read.
    pub position: String,
    /// Fingerprints of the source's ids in the last batch, until that is acknowledged.
    pub last_ids: Vec<u64>,
}

/// Stored as JSON, so the field names are part of the stores' formats.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
struct State {
    /// A random number for each turn of a node.
    reader: Option<u64>,
    renewed_at: Millis,
    /// Tells whether a write whose answer was lost has taken effect.
    writes: u64,
    /// The one that `progress` is about.
    intake: Option<String>,
    progress: Progress,
    /// When it was last read, other than to catch up.
    read_at: Option<Millis>,
}

pub(super) struct Lease<'a> {
    run: &'a Run,
    held: Mutex<Held>,
    /// When the last successful save began.
    saved_at: parking_lot::Mutex<Instant>,
}

struct Held {
    revision: u64,
    state: State,
    is_acknowledged: bool,
}

impl<'a> Lease<'a> {
    /// Waits until no other node reads. A node that `is_starting` takes over at once, as the holder
    /// may be its own earlier process, and so that its settings are put to the test.
    pub async fn acquire(run: &'a Run, is_starting: bool) -> Self {
        loop {
            match Self::try_acquire(run, is_starting).await {
                Ok(Some(lease)) => {
                    run.status.working(Side::Writing);
                    return lease;
                }
                Ok(None) => {
                    run.status.working(Side::Writing);
                    run.status.working(Side::Intake);
                }
                Err(error) if error.kind == ErrorKind::Stale => {}
                Err(error) => run.status.failing(Side::Writing, &error.detail),
            }
            sleep(LOOK_EVERY).await;
        }
    }

    pub async fn progress(&self) -> Progress {
        self.held.lock().await.state.progress.clone()
    }

    pub async fn read_at(&self) -> Option<Millis> {
        self.held.lock().await.state.read_at
    }

    /// The next save records it.
    pub async fn note_read(&self) {
        self.held.lock().await.state.read_at = Some(self.run.engine.now().millis());
    }

    /// The number to give [`write`](Self::write).
    pub async fn next_write(&self) -> u64 {
        self.held.lock().await.state.writes + 1
    }

    /// Takes effect once, however often it is called with one `number`. `Stale` if the lease is lost.
    pub async fn write(&self, number: u64, progress: &Progress, changes: Changes) -> Result<()> {
        let held = &mut *self.held.lock().await;
        if held.state.writes == number {
            return Ok(());
        }
        held.is_acknowledged = false;
        let state = State { writes: number, progress: progress.clone(), ..held.state.clone() };
        match self.save(held, state, changes).await {
            Err(_) if held.state.writes == number => Ok(()),
            saved => saved,
        }
    }

    /// The source has let go of all that was written.
    pub async fn acknowledged(&self) {
        self.held.lock().await.is_acknowledged = true;
    }

    /// Renews the lease while no batch does, and returns when it is lost.
    pub async fn keep(&self) {
        let mut next = Instant::now() + RENEW_EVERY;
        loop {
            sleep_until(next).await;
            let saved_at = *self.saved_at.lock();
            if saved_at.elapsed() < RENEW_EVERY {
                next = saved_at + RENEW_EVERY;
                continue;
            }
            let cause = match timeout_at(saved_at + GIVE_UP_AFTER, self.renew()).await {
                Ok(Ok(())) => continue,
                Ok(Err(error)) if error.kind == ErrorKind::Stale => return,
                Ok(Err(error)) => error.detail,
                Err(_) => "the store does not answer".into(),
            };
            if self.saved_at.lock().elapsed() >= GIVE_UP_AFTER {
                return self.run.status.failing(Side::Writing, &cause);
            }
            next = Instant::now() + RENEW_EVERY;
        }
    }

    pub async fn release(&self) {
        let held = &mut *self.held.lock().await;
        let state = State { reader: None, ..held.state.clone() };
        // Then the lease ends by itself.
        _ = self.save(held, state, Changes::default()).await;
    }

    async fn try_acquire(run: &'a Run, is_starting: bool) -> Result<Option<Self>> {
        let settings = &run.bridge.settings;
        let (revision, mut state) = match load(run).await {
            Err(error) if error.kind == ErrorKind::NotFound => {
                // The bridge's settings declare the topic, so it is made without `auto_create` too.
                run.topic()?.create().await?;
                Default::default()
            }
            loaded => loaded?,
        };
        // The store's clock may also have been put back.
        let is_live = run.engine.now().millis().abs_diff(state.renewed_at) < LEASE_MS;
        if state.reader.is_some() && is_live && !is_starting {
            return Ok(None);
        }
        if revision == 0 {
            markers::cancel_scheduled(run).await?;
        }
        if state.intake != settings.intake {
            state = State { intake: settings.intake.clone(), ..State::default() };
        }
        state.reader = Some(fastrand::u64(..));
        let held = Mutex::new(Held { revision, state, is_acknowledged: false });
        let lease = Self { run, held, saved_at: Instant::now().into() };
        lease.renew().await?;
        Ok(Some(lease))
    }

    pub async fn renew(&self) -> Result<()> {
        let held = &mut *self.held.lock().await;
        let mut state = held.state.clone();
        if held.is_acknowledged {
            state.progress.last_ids = Vec::new();
        }
        self.save(held, state, Changes::default()).await
    }

    async fn save(&self, held: &mut Held, mut state: State, changes: Changes) -> Result<()> {
        let (engine, began) = (&self.run.engine, Instant::now());
        state.renewed_at = engine.now().millis();
        let json = serde_json::to_vec(&state).expect("it has no maps");
        let checkpoint = Checkpoint { revision: held.revision, state: json.into() };
        match self.run.topic()?.save_checkpoint(&name(self.run), checkpoint, changes).await {
            Ok(()) => {
                (held.revision, held.state) = (held.revision + 1, state);
                *self.saved_at.lock() = began;
                Ok(())
            }
            Err(error) if matches!(error.kind, ErrorKind::Stale | ErrorKind::NotFound) => {
                Err(self.find_out(held).await)
            }
            Err(error) => Err(error),
        }
    }

    /// The checkpoint has changed: by another node, or by a save whose answer was lost.
    async fn find_out(&self, held: &mut Held) -> Error {
        match load(self.run).await {
            Ok((revision, state))
                if state.reader == held.state.reader && revision > held.revision =>
            {
                (held.revision, held.state) = (revision, state);
                Error::unavailable("the store's answer to a write was lost")
            }
            Err(error) if error.kind != ErrorKind::NotFound => error,
            _ => Error::stale(),
        }
    }
}

pub(super) async fn read_at(run: &Run) -> Result<Option<Millis>> {
    Ok(load(run).await?.1.read_at)
}

async fn load(run: &Run) -> Result<(u64, State)> {
    let stored = run.topic()?.checkpoint(&name(run)).await?;
    if stored.revision == 0 {
        return Ok(Default::default());
    }
    let unreadable = |cause| Error::unavailable(format!("the bridge's checkpoint: {cause}"));
    Ok((stored.revision, serde_json::from_slice(&stored.state).map_err(unreadable)?))
}

fn name(run: &Run) -> String {
    format!("bridge.{}", run.bridge.settings.name)
}

#[cfg(test)]
mod tests;
