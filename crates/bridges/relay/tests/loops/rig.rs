use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use laterq_core::*;
use laterq_engine::{Engine, Settings};
use laterq_relay::{
    Arrival, Bridge, Bridges, Connector, Outage, Outcome, Outgoing, Refusal, Source, Target,
};
use laterq_testkit::{ManualClock, ModelData, ModelStore};
use tokio::sync::{Mutex, mpsc, oneshot};
use tokio::time::timeout;

pub const PATIENCE: Duration = Duration::from_secs(60);
pub const TOPIC: &str = "t";
pub const GROUP: &str = "kafka-t";

/// A batch at the target. The answer is an outcome for each, or for the first few and an outage.
pub type Sent = (Vec<Outgoing>, oneshot::Sender<Vec<Outcome>>);

pub struct Rig {
    pub engine: Engine,
    pub store: Arc<dyn Store>,
    pub bridges: Bridges,
    pub broker: Broker,
    arrivals: mpsc::UnboundedSender<Vec<Arrival>>,
    settled: mpsc::UnboundedReceiver<Vec<Refusal>>,
    sent: mpsc::UnboundedReceiver<Sent>,
}

impl Rig {
    pub fn start() -> Self {
        Self::on(Self::new_store())
    }

    pub fn new_store() -> Arc<dyn Store> {
        let clock = Arc::new(ManualClock::new(1_800_000_000_000));
        Arc::new(ModelStore::open(&ModelData::default(), clock, true))
    }

    pub fn on(store: Arc<dyn Store>) -> Self {
        let engine =
            Engine::start(store.clone(), Settings { auto_create: false, ..Settings::default() });
        let engine = engine.unwrap();
        let (arrivals, to_fetch) = mpsc::unbounded_channel();
        let ((settle, settled), (send, sent)) =
            (mpsc::unbounded_channel(), mpsc::unbounded_channel());
        let (to_fetch, log) = (Arc::new(Mutex::new(to_fetch)), Arc::default());
        let broker = Broker { to_fetch, settle, send, log, refusals: Vec::new() };
        Self { bridges: broker.start(&engine), broker, engine, store, arrivals, settled, sent }
    }

    pub async fn stop(&mut self) {
        let none = Bridges::start(&self.engine, Vec::new());
        std::mem::replace(&mut self.bridges, none).shutdown().await;
    }

    /// Passes a batch through the intake, and gives the reasons of its refusals.
    pub async fn take(&mut self, batch: impl Into<Vec<Arrival>>) -> Vec<String> {
        self.arrivals.send(batch.into()).unwrap();
        let refusals = timeout(PATIENCE, self.settled.recv()).await.unwrap().unwrap();
        refusals.into_iter().map(|refusal| refusal.reason).collect()
    }

    pub async fn sent(&mut self) -> Sent {
        timeout(PATIENCE, self.sent.recv()).await.unwrap().unwrap()
    }

    pub async fn scheduled(&self) -> Vec<Message> {
        let filter = MessageFilter { state: Some(MessageState::Scheduled), ..Default::default() };
        let page = self.store.messages(TOPIC, &filter, &PageRequest::first(MAX_PAGE)).await;
        page.unwrap().items.into_iter().map(|listed| listed.message).collect()
    }
}

pub fn arrival(id: &str, headers: &[(&str, &str)]) -> Arrival {
    let headers = headers.iter().map(|&(name, value)| (name.into(), value.into())).collect();
    Arrival { id: Some(id.into()), headers, ..Arrival::new(id.to_owned()) }
}

#[derive(Clone)]
pub struct Broker {
    pub log: Arc<parking_lot::Mutex<Log>>,
    to_fetch: Arc<Mutex<mpsc::UnboundedReceiver<Vec<Arrival>>>>,
    settle: mpsc::UnboundedSender<Vec<Refusal>>,
    send: mpsc::UnboundedSender<Sent>,
    refusals: Vec<Refusal>,
}

#[derive(Default)]
pub struct Log {
    /// With which each source was opened. One is the body of the last message taken.
    pub positions: Vec<String>,
    /// The connection breaks in place of the next acknowledgement.
    pub loses_ack: bool,
    /// The next call of this name never returns, though its connection stays open.
    pub hangs_in: Option<&'static str>,
    unacknowledged: Vec<Arrival>,
}

impl Broker {
    /// As one more node.
    pub fn start(&self, engine: &Engine) -> Bridges {
        Bridges::start(engine, vec![self.bridge()])
    }

    pub fn bridge(&self) -> Bridge {
        let settings = "kind = 'kafka'\nurl = ''\ntopic = 't'\nintake = 'in'\ntarget = 'out'";
        Bridge::new(settings.parse().unwrap(), self.clone()).unwrap()
    }

    /// Waits until this many sources have been opened, and gives the position of the last.
    pub async fn opened(&self, count: usize) -> String {
        let waiting = async {
            while self.log.lock().positions.len() < count {
                tokio::time::sleep(Duration::from_millis(5)).await;
            }
        };
        timeout(PATIENCE, waiting).await.unwrap();
        self.log.lock().positions[count - 1].clone()
    }

    async fn may_hang(&self, call: &str) {
        if self.log.lock().hangs_in.take_if(|name| *name == call).is_some() {
            std::future::pending().await
        }
    }
}

#[async_trait]
impl Connector for Broker {
    async fn source(&self, position: &str) -> Result<Box<dyn Source>, Outage> {
        self.log.lock().positions.push(position.to_owned());
        Ok(Box::new(self.clone()))
    }

    async fn target(&self) -> Result<Box<dyn Target>, Outage> {
        Ok(Box::new(self.clone()))
    }

    fn check_target(&self, _name: &str) -> Result<(), String> {
        Ok(())
    }

    fn schedule_of(&self, key: &str) -> Option<String> {
        Some(key.to_owned())
    }
}

#[async_trait]
impl Source for Broker {
    async fn fetch(&mut self) -> Result<Vec<Result<Arrival, String>>, Outage> {
        self.may_hang("fetch").await;
        let mut batch = self.log.lock().unacknowledged.clone();
        batch.iter_mut().for_each(|arrival| arrival.is_redelivered = true);
        if batch.is_empty() {
            batch = self.to_fetch.lock().await.recv().await.ok_or(Outage::new("the test ended"))?;
            self.log.lock().unacknowledged = batch.clone();
        }
        Ok(batch.into_iter().map(Ok).collect())
    }

    fn position(&self, taken: usize) -> String {
        let log = self.log.lock();
        let last = log.unacknowledged[..taken].last();
        last.map(|arrival| String::from_utf8_lossy(&arrival.body.bytes).into()).unwrap_or_default()
    }

    async fn refuse(&mut self, refusals: &[Refusal]) -> Result<(), Outage> {
        self.may_hang("refuse").await;
        self.refusals.extend_from_slice(refusals);
        Ok(())
    }

    async fn acknowledge(&mut self) -> Result<(), Outage> {
        self.may_hang("acknowledge").await;
        let mut log = self.log.lock();
        if std::mem::take(&mut log.loses_ack) {
            return Err(Outage::new("cut"));
        }
        log.unacknowledged.clear();
        Ok(self.settle.send(std::mem::take(&mut self.refusals))?)
    }
}

#[async_trait]
impl Target for Broker {
    async fn send(&mut self, batch: &mut [Outgoing]) -> Result<(), Outage> {
        self.may_hang("send").await;
        let (answer, outcomes) = oneshot::channel();
        self.send.send((batch.to_vec(), answer))?;
        let outcomes = outcomes.await?;
        let is_whole = outcomes.len() == batch.len();
        batch.iter_mut().zip(outcomes).for_each(|(sent, outcome)| sent.outcome = Some(outcome));
        if is_whole { Ok(()) } else { Err(Outage::new("cut")) }
    }

    async fn lost(&mut self) -> Outage {
        std::future::pending().await
    }
}
