//! What a node's calls and its background tasks share.

use std::sync::atomic::{AtomicBool, Ordering};

use laterq_core::{DataLoss, Error, ErrorKind, Millis, Result, Wake};
use laterq_remote::Watcher;
use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::confirm::{Confirmations, Confirmed};
use crate::connection::Failure;
use crate::durability::ServerSettings;
use crate::gather::Gatherers;
use crate::link::{LONGEST_CALL, Link};
use crate::notify::PendingWakes;

pub(crate) struct Node {
    pub link: Link,
    pub has_test_clock: bool,
    pub watcher: Watcher,
    pub pending_wakes: PendingWakes,
    pub confirmations: Confirmations,
    pub gatherers: Gatherers,
    pub server_settings: Mutex<Option<ServerSettings>>,
    pub loss: Mutex<Option<DataLoss>>,
    /// Whether the wakes of other nodes arrive.
    pub is_listening: AtomicBool,
    /// Asks for a heartbeat at once.
    pub heartbeat_wanted: Notify,
    pub inbox_filled: Notify,
}

impl Node {
    pub fn new(link: Link, has_test_clock: bool) -> Self {
        Self {
            link,
            has_test_clock,
            watcher: Watcher::default(),
            pending_wakes: PendingWakes::new(),
            confirmations: Confirmations::default(),
            gatherers: Gatherers::default(),
            server_settings: Mutex::default(),
            loss: Mutex::default(),
            is_listening: AtomicBool::default(),
            heartbeat_wanted: Notify::new(),
            inbox_filled: Notify::new(),
        }
    }

    pub fn now(&self) -> Millis {
        self.link.clock.now().millis()
    }

    /// For a call whose reply reports what is stored.
    pub async fn read<T>(&self, call: impl Future<Output = Result<T>>) -> Result<T> {
        let epoch = self.confirmed()?.epoch;
        let reply = self.write(call).await?;
        self.confirm(epoch).await.map(|()| reply)
    }

    /// For a call that confirms its own success. A refusal reports what is stored, too.
    pub async fn write<T>(&self, call: impl Future<Output = Result<T>>) -> Result<T> {
        let (epoch, reply) = (self.confirmed()?.epoch, call.await);
        let refusals = [ErrorKind::NotFound, ErrorKind::Stale, ErrorKind::Conflict];
        if reply.as_ref().is_err_and(|it| refusals.contains(&it.kind)) {
            self.confirm(epoch).await?;
        }
        reply
    }

    pub fn confirmed(&self) -> Result<Confirmed> {
        self.confirmations
            .latest
            .borrow()
            .clone()
            .ok_or_else(|| self.link.failure(&Failure::Closed))
    }

    /// Returns once all that could be seen so far in this `epoch` of the server is safe.
    pub async fn confirm(&self, epoch: i64) -> Result<()> {
        let Confirmations { asked, wanted, latest } = &self.confirmations;
        let number = asked.fetch_add(1, Ordering::SeqCst) + 1;
        wanted.notify_one();
        let answered = async {
            let covers = |it: &Confirmed| it.answers >= number;
            _ = latest.subscribe().wait_for(|it| it.as_ref().is_none_or(covers)).await;
            self.confirmed()
        };
        if self.link.within(LONGEST_CALL, answered).await?.epoch != epoch {
            let server = &self.link.settings.shown;
            return Err(Error::unavailable(format!(
                "PostgreSQL at {server} has crashed or failed over meanwhile; try again"
            )));
        }
        Ok(())
    }

    /// How long an empty receive may sleep.
    pub fn sleep_ms(&self) -> i64 {
        if self.is_listening.load(Ordering::SeqCst) { LONGEST_SLEEP_MS } else { POLL_MS }
    }

    /// Has the receives of all nodes ask again by `at`. Beyond their longest sleep they do so anyway.
    pub fn wake_receives(&self, topic: &str, group: Option<&str>, at: Millis) {
        let now = self.now();
        if at <= now + WAKE_WITHIN_MS {
            self.watcher.wake(Wake::Receive { topic, group, at });
            self.pending_wakes.add_receive(topic, group, at, now);
        }
    }
}

/// Makes a call, and if what it is about is missing and `may_create`, creates that and calls again.
pub(crate) async fn creating<
    T,
    Reply: Future<Output = Result<T>>,
    Creation: Future<Output = Result<()>>,
>(
    may_create: bool,
    call: impl Fn() -> Reply,
    create: impl FnOnce() -> Creation,
) -> Result<T> {
    match call().await {
        Err(error) if may_create && error.kind == ErrorKind::NotFound => create().await?,
        reply => return reply,
    }
    call().await
}

/// How often a node looks for what no wake tells it.
pub(crate) const POLL_MS: i64 = 100;

/// No receive sleeps longer, so most messages need no wake, and a lost wake costs at most this.
const LONGEST_SLEEP_MS: i64 = 5_000;
/// With a margin for the nodes' readings of the clock.
pub(crate) const WAKE_WITHIN_MS: i64 = LONGEST_SLEEP_MS + 1_000;
