//! Request-reply. A reply goes through a topic, since its requester may be on another node.

use std::sync::{Arc, Weak};
use std::time::Duration;

use laterq_core::{
    ErrorKind, MINUTE_MS, Message, Millis, Receive, Result, SECOND_MS, Start, TopicSettings,
};
use laterq_engine::Condition;
use parking_lot::Mutex;
use tokio::time::sleep;
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::consume::Registry;
use crate::names::REPLIES;
use crate::shared::Shared;
use crate::tail::Tail;
use crate::wire::properties;

const RETENTION_MS: i64 = 10 * MINUTE_MS;
/// For a reply that comes while the listener starts, and for clocks that differ.
const LOOK_BACK_MS: i64 = 5 * SECOND_MS;
const WAIT: Duration = Duration::from_secs(30);
const RETRY: Duration = Duration::from_secs(1);

type Deliver = Box<dyn FnOnce(&Message) + Send>;

pub(crate) struct Replies {
    registry: Arc<Registry>,
    /// By correlation id.
    awaited: Shared<String, Awaited>,
    listening: Mutex<Weak<Listening>>,
}

/// A request, whose reply is passed on for as long as this is held.
pub(crate) struct Awaited(Mutex<Option<Deliver>>);

/// The node reads the replies for as long as any requester holds this.
pub(crate) struct Listening {
    _stop: DropGuard,
}

impl Awaited {
    pub fn is_answered(&self) -> bool {
        self.0.lock().is_none()
    }
}

impl Replies {
    pub fn new(registry: Arc<Registry>) -> Self {
        Self { registry, awaited: Shared::default(), listening: Mutex::default() }
    }

    /// `None` if another awaits it already.
    pub fn expect(&self, correlation_id: &str, deliver: Deliver) -> Option<Arc<Awaited>> {
        self.awaited.try_insert(correlation_id.into(), || Awaited(Mutex::new(Some(deliver)))).ok()
    }

    pub fn listen(self: &Arc<Self>) -> Arc<Listening> {
        let mut listening = self.listening.lock();
        listening.upgrade().unwrap_or_else(|| {
            let (stopped, since) = (CancellationToken::new(), self.look_back());
            tokio::spawn(self.clone().keep_reading(since, stopped.clone()));
            let started = Arc::new(Listening { _stop: stopped.drop_guard() });
            *listening = Arc::downgrade(&started);
            started
        })
    }

    async fn keep_reading(self: Arc<Self>, mut since: Millis, stopped: CancellationToken) {
        while !stopped.is_cancelled() {
            let Err(error) = self.read(&mut since, &stopped).await else { return };
            if self.registry.log.admits("replies", ()) {
                tracing::warn!(%error, "cannot read the replies to RocketMQ requests");
            }
            stopped.run_until_cancelled(sleep(RETRY)).await;
        }
    }

    async fn read(&self, since: &mut Millis, stopped: &CancellationToken) -> Result<()> {
        let engine = &self.registry.engine;
        let brief = |_, defaults| Ok(TopicSettings { retention_ms: RETENTION_MS, ..defaults });
        match engine.own_topic(REPLIES)?.edit(&Condition::Absent, brief).await {
            Err(error) if error.kind != ErrorKind::Stale => return Err(error),
            _ => {}
        }
        let tail = Tail::open(engine, REPLIES, "node", Start::At(*since)).await?;
        let request = Receive::up_to(engine.limits().array_entries.min(100));
        let outcome = loop {
            match tail.next(request, WAIT, stopped).await {
                Ok(Some(polled)) if !engine.is_stopping() => {
                    polled.deliveries.iter().for_each(|it| self.pass_on(&it.message));
                    *since = self.look_back();
                }
                ended => break ended.map(drop),
            }
        };
        tail.close().await;
        outcome
    }

    fn pass_on(&self, reply: &Message) {
        let id = reply.content.headers.iter().find(|(name, _)| name == properties::CORRELATION_ID);
        let deliver = id.and_then(|(_, id)| self.awaited.get(id)?.0.lock().take());
        deliver.into_iter().for_each(|deliver| deliver(reply));
    }

    fn look_back(&self) -> Millis {
        self.registry.engine.now().millis() - LOOK_BACK_MS
    }
}
