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
    pub bridges: Bridges,
    arrivals: mpsc::UnboundedSender<Vec<Arrival>>,
    settled: mpsc::UnboundedReceiver<Vec<Refusal>>,
    sent: mpsc::UnboundedReceiver<Sent>,
}

impl Rig {
    pub fn start() -> Self {
        let clock = Arc::new(ManualClock::new(1_800_000_000_000));
        let store = Arc::new(ModelStore::open(&ModelData::default(), clock, true));
        Self::on(store)
    }

    pub fn on(store: Arc<dyn Store>) -> Self {
        let engine = Engine::start(store, Settings { auto_create: false, ..Settings::default() });
        let engine = engine.unwrap();
        let (arrivals, to_fetch) = mpsc::unbounded_channel();
        let ((settle, settled), (send, sent)) =
            (mpsc::unbounded_channel(), mpsc::unbounded_channel());
        let settings = "kind = 'kafka'\nurl = ''\ntopic = 't'\nintake = 'in'\ntarget = 'out'";
        let broker = Broker { to_fetch: Arc::new(Mutex::new(to_fetch)), settle, send };
        let bridge = Bridge::new(settings.parse().unwrap(), broker).unwrap();
        Self { bridges: Bridges::start(&engine, vec![bridge]), engine, arrivals, settled, sent }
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
        let page =
            self.engine.store().messages(TOPIC, &filter, &PageRequest::first(MAX_PAGE)).await;
        page.unwrap().items.into_iter().map(|listed| listed.message).collect()
    }
}

pub fn arrival(id: &str, headers: &[(&str, &str)]) -> Arrival {
    let headers = headers.iter().map(|&(name, value)| (name.into(), value.into())).collect();
    Arrival { id: Some(id.into()), headers, ..Arrival::new(id.to_owned()) }
}

#[derive(Clone)]
struct Broker {
    to_fetch: Arc<Mutex<mpsc::UnboundedReceiver<Vec<Arrival>>>>,
    settle: mpsc::UnboundedSender<Vec<Refusal>>,
    send: mpsc::UnboundedSender<Sent>,
}

#[async_trait]
impl Connector for Broker {
    async fn source(&self) -> Result<Box<dyn Source>, Outage> {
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
        let batch = self.to_fetch.lock().await.recv().await.ok_or(Outage::new("the test ended"))?;
        Ok(batch.into_iter().map(Ok).collect())
    }

    async fn settle(&mut self, refusals: &[Refusal]) -> Result<(), Outage> {
        Ok(self.settle.send(refusals.to_vec())?)
    }
}

#[async_trait]
impl Target for Broker {
    async fn send(&mut self, batch: &mut [Outgoing]) -> Result<(), Outage> {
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
