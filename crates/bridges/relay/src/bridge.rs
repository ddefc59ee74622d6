//! Starting and stopping bridges.

use std::sync::Arc;
use std::time::Duration;

use laterq_core::{Error, Result, excerpt};
use laterq_engine::Engine;
use tokio::task::JoinSet;
use tokio::time::timeout;
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::status::Status;
use crate::{BridgeSettings, Connector, forward, header, intake};

/// How long a shutdown waits for batches that are under way.
const DRAIN_LIMIT: Duration = Duration::from_secs(3);

/// Checked settings, and the connector that was made from them.
pub struct Bridge {
    pub(crate) settings: BridgeSettings,
    pub(crate) connector: Box<dyn Connector>,
}

impl Bridge {
    pub fn new(settings: BridgeSettings, connector: impl Connector) -> Result<Self> {
        let bridge = Self { settings, connector: Box::new(connector) };
        if let Some(target) = &bridge.settings.target {
            bridge.check_target("target", target).map_err(Error::invalid)?;
        }
        for name in bridge.settings.allowed_targets.iter().filter(|name| !name.ends_with('*')) {
            bridge.check_target("allowed_targets", name).map_err(Error::invalid)?;
        }
        Ok(bridge)
    }

    /// For tests that put something between a bridge and its connector.
    #[doc(hidden)]
    pub fn into_parts(self) -> (BridgeSettings, Box<dyn Connector>) {
        (self.settings, self.connector)
    }

    /// Where a message goes that names this target, or none.
    pub(crate) fn route<'a>(&'a self, named: Option<&'a str>) -> Result<&'a str, String> {
        match (named, &self.settings.target) {
            (Some(name), _) => self.check_target(header::TARGET, name).map(|()| name),
            (None, Some(target)) => Ok(target),
            (None, None) => Err(format!(
                "{}: is missing, and the bridge has no `target`; name one",
                header::TARGET
            )),
        }
    }

    fn check_target(&self, field: &str, name: &str) -> Result<(), String> {
        let checked = if self.settings.intake.as_deref() == Some(name) {
            Err("is the intake, so messages would circle; name another".into())
        } else if !self.settings.allows(name) {
            Err("is not allowed; add it to the bridge's `allowed_targets`".into())
        } else {
            self.connector.check_target(name)
        };
        checked.map_err(|cause| format!("{field}: {} {cause}", excerpt(name)))
    }
}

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

/// What the two loops of a running bridge share.
pub(crate) struct Run {
    pub engine: Engine,
    pub bridge: Bridge,
    pub status: Status,
    /// Take no more messages.
    pub drain: CancellationToken,
    /// Give up those under way.
    pub abandon: CancellationToken,
}
