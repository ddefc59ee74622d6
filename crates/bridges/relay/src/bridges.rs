//! Starting and stopping bridges.

use std::sync::Arc;
use std::time::Duration;

use laterq_engine::Engine;
use tokio::task::JoinSet;
use tokio::time::timeout;
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::run::Run;
use crate::status::Status;
use crate::{Bridge, forward, intake};

/// How long a shutdown waits for batches that are under way.
const DRAIN_LIMIT: Duration = Duration::from_secs(3);

/// Running bridges. Dropping it stops them without waiting.
pub struct Bridges {
    loops: JoinSet<()>,
    drain: DropGuard,
    abandon: CancellationToken,
}

impl Bridges {
    /// Returns at once: a broker that is away is waited for in the background.
    pub fn start(engine: &Engine, bridges: Vec<Bridge>) -> Self {
        let (drain, abandon) = (CancellationToken::new(), CancellationToken::new());
        let mut loops = JoinSet::new();
        for bridge in bridges {
            let run = Arc::new(Run {
                engine: engine.clone(),
                status: Status::new(engine, &bridge.settings),
                bridge,
                drain: drain.clone(),
                abandon: abandon.clone(),
            });
            if run.bridge.settings.intake.is_some() {
                let run = run.clone();
                loops.spawn(async move { intake::run(&run).await });
            }
            if run.bridge.settings.has_targets() {
                loops.spawn(async move { forward::run(&run).await });
            }
        }
        Self { loops, drain: drain.drop_guard(), abandon }
    }

    /// Lets batches under way finish for a few seconds, and hands back the rest. Call it before the
    /// store is closed.
    pub async fn shutdown(self) {
        let Self { mut loops, drain, abandon } = self;
        drop(drain);
        let mut join_all = async || while loops.join_next().await.is_some() {};
        if timeout(DRAIN_LIMIT, join_all()).await.is_err() {
            abandon.cancel();
            join_all().await;
        }
    }
}
