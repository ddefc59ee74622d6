//! What librdkafka says about its connections, and keeping its blocking calls off the runtime.

use std::ops::Deref;
use std::sync::Arc;
use std::thread;

use laterq_relay::Outage;
use parking_lot::Mutex;
use rdkafka::ClientContext;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::ConsumerContext;
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use tokio::sync::{oneshot, watch};

/// librdkafka reconnects by itself, and only reports how that goes.
#[derive(Clone)]
pub struct Reports {
    last_cause: Arc<Mutex<Option<String>>>,
    health: watch::Sender<Health>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Health {
    Good,
    /// No broker is connected, which is also so when one has only closed an idle connection.
    Doubtful,
    /// The client can do nothing more.
    Fatal,
}

impl Reports {
    pub fn new() -> Self {
        Self { last_cause: Arc::default(), health: watch::Sender::new(Health::Good) }
    }

    /// Waits until the health is not good.
    pub async fn trouble(&self) -> Health {
        let mut health = self.health.subscribe();
        health.wait_for(|&it| it != Health::Good).await.map_or(Health::Fatal, |it| *it)
    }

    /// A broker has answered.
    pub fn reassure(&self) {
        self.replace(Health::Doubtful, Health::Good);
    }

    pub fn outage(&self) -> Outage {
        Outage(self.last_cause.lock().clone().unwrap_or_else(|| "no broker answers".into()))
    }

    fn replace(&self, old: Health, new: Health) {
        self.health.send_modify(|health| *health = if *health == old { new } else { *health });
    }
}

impl ClientContext for Reports {
    /// The bridge logs an outage once, where librdkafka would log each try.
    fn log(&self, _level: RDKafkaLogLevel, facility: &str, message: &str) {
        tracing::debug!(facility, "librdkafka: {message}");
    }

    fn error(&self, error: KafkaError, reason: &str) {
        tracing::debug!(%error, "librdkafka: {reason}");
        let code = error.rdkafka_error_code();
        if code == Some(RDKafkaErrorCode::AllBrokersDown) {
            return self.replace(Health::Good, Health::Doubtful);
        }
        // Its timings would make each try look like a new cause.
        let cause = reason.rsplit_once(" (after ").map_or(reason, |(cause, _)| cause);
        *self.last_cause.lock() = Some(cause.to_owned());
        if code == Some(RDKafkaErrorCode::Fatal) {
            self.health.send_replace(Health::Fatal);
        }
    }
}

impl ConsumerContext for Reports {}

/// A client that is dropped on another thread, as that waits for the broker.
pub struct Detached<T: Send + Sync + 'static>(Option<Arc<T>>);

impl<T: Send + Sync + 'static> Detached<T> {
    pub fn new(client: T) -> Self {
        Self(Some(Arc::new(client)))
    }

    /// Starts a blocking call, and gives its result.
    pub fn call<R, F>(&self, call: F) -> oneshot::Receiver<R>
    where
        R: Send + 'static,
        F: FnOnce(&T) -> R + Send + 'static,
    {
        let client = self.0.clone().expect("it is taken only as it is dropped");
        on_own_thread(move || call(&client))
    }

    /// Waits until it is dropped.
    pub async fn close(mut self) {
        let client = self.0.take();
        _ = on_own_thread(|| drop(client)).await;
    }
}

impl<T: Send + Sync + 'static> Deref for Detached<T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.0.as_ref().expect("it is taken only as it is dropped")
    }
}

impl<T: Send + Sync + 'static> Drop for Detached<T> {
    fn drop(&mut self) {
        if let Some(client) = self.0.take() {
            drop(on_own_thread(|| drop(client)));
        }
    }
}

/// The runtime would wait for one of its own blocking threads at shutdown. If no thread can be
/// started, the receiver says so.
fn on_own_thread<R: Send + 'static>(
    work: impl FnOnce() -> R + Send + 'static,
) -> oneshot::Receiver<R> {
    let (sender, receiver) = oneshot::channel();
    _ = thread::Builder::new().name("laterq-kafka".into()).spawn(|| _ = sender.send(work()));
    receiver
}
