//! Data of a test's own on a server, and shorthand for calls.

use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use laterq_client::Client;
use laterq_core::*;
use laterq_redis::RedisStore;
use laterq_redis_conn::{Address, Link};
use laterq_remote::Options;
use laterq_services::redis::Server;
use laterq_services::{Laterq, shared_url};
use tokio::runtime::Runtime;
use tokio::sync::mpsc;

pub const TOPIC: &str = "orders";
pub const GROUP: &str = "workers";

/// Only a failing test waits this long.
const PATIENCE: Duration = Duration::from_secs(120);

/// A prefix on a shared server. Its keys are removed with it.
pub struct Data {
    pub url: String,
    pub shards: usize,
    prefix: String,
}

impl Data {
    /// `variable` names the server, as `services.env` does.
    pub fn on(variable: &str) -> Self {
        let server = shared_url(variable).unwrap();
        let prefix = format!("test-{:x}", fastrand::u64(..));
        // A loaded machine can stall a server for longer than the usual timeout.
        let url = format!("{server}?prefix={prefix}&timeout=2m");
        Self { url, shards: if server.contains("+cluster") { 6 } else { 1 }, prefix }
    }

    pub fn with_shards(variable: &str, shards: usize) -> Self {
        let mut data = Self::on(variable);
        (data.url, data.shards) = (format!("{}&shards={shards}", data.url), shards);
        data
    }

    pub async fn open(&self, test_clock: bool) -> RedisStore {
        open(&self.url, test_clock).await.unwrap()
    }

    pub fn link(&self) -> Link {
        let mut url = laterq_redis_conn::read_url("store", &self.url).unwrap();
        _ = (url.take("prefix"), url.take("shards"));
        Link::new(Address::new(url).unwrap()).unwrap()
    }

    pub async fn keys(&self) -> Vec<String> {
        let (link, mut keys) = (self.link(), Vec::new());
        for node in link.primaries().await.unwrap() {
            let mut find = redis::cmd("KEYS");
            find.arg(format!("{}:*", self.prefix));
            keys.extend(link.query_at::<Vec<String>>(&node, &find).await.unwrap());
        }
        keys
    }

    /// The last part of each key that topics have, which must all be hashes, and its size.
    pub async fn sizes(&self) -> Vec<String> {
        let mut keys = self.keys().await;
        keys.retain(|key| !key.contains("{catalog}") && !key.ends_with(":changes"));
        keys.sort();
        let mut sizes = Vec::new();
        for key in &keys {
            let size: u64 = self.link().query(key, redis::cmd("HLEN").arg(key)).await.expect(key);
            sizes.push(format!("{} {size}", key.rsplit(':').next().unwrap()));
        }
        sizes
    }
}

impl Drop for Data {
    fn drop(&mut self) {
        block_on(async {
            let link = self.link();
            for key in self.keys().await {
                link.query::<()>(&key, redis::cmd("UNLINK").arg(&key)).await.unwrap();
            }
        });
    }
}

/// Works inside another runtime too. What it spawns keeps running.
pub fn block_on<T: Send>(work: impl Future<Output = T> + Send) -> T {
    static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());
    std::thread::scope(|scope| scope.spawn(|| RUNTIME.block_on(work)).join().unwrap())
}

pub async fn open(url: &str, test_clock: bool) -> Result<RedisStore> {
    RedisStore::open(url, Options { test_clock, ..Options::default() }).await
}

/// On a server of the test's own. `options` each begin with `&`.
pub async fn open_on(server: &Server, options: &str) -> RedisStore {
    open(&format!("{}?timeout=2m{options}", server.url()), false).await.unwrap()
}

pub fn by_key(key: &str) -> Selection {
    Selection { by: SelectBy::Keys(vec![key.into()]), tag: None }
}

/// A client that does not retry.
pub fn client(node: &Laterq) -> Client {
    Client::builder(node.url()).retry_for(Duration::ZERO).build().unwrap()
}

pub fn draft(store: &RedisStore, text: &str, key: Option<&str>, delay_ms: i64) -> NewMessage {
    let content =
        Content { key: key.map(Into::into), body: Body::text(text), ..Content::default() };
    let created_at = store.now().millis();
    NewMessage { content, created_at, due_at: created_at + delay_ms, ..NewMessage::default() }
}

/// Publishes messages whose texts and keys are their numbers.
pub async fn publish_numbered(store: &RedisStore, count: usize, delay_ms: i64) {
    let numbers = (0..count).map(|number| number.to_string());
    let drafts = numbers.map(|number| draft(store, &number, Some(&number), delay_ms));
    store.publish(TOPIC, drafts.collect(), true).await.unwrap();
}

/// Leases all that is ready.
pub async fn receive_all(store: &RedisStore) -> Vec<Delivery> {
    let (request, mut all) = (Receive { create: true, ..Receive::up_to(1_000) }, Vec::new());
    loop {
        let Received { deliveries, next_at, .. } =
            store.receive(TOPIC, GROUP, request).await.unwrap();
        if deliveries.is_empty() && next_at.is_none_or(|at| at > store.now().millis()) {
            return all;
        }
        all.extend(deliveries);
    }
}

pub async fn settle_all(store: &RedisStore, deliveries: &[Delivery], how: &Settlement) {
    let receipts = deliveries.iter().map(|delivery| delivery.receipt.clone()).collect();
    assert_eq!(store.settle(TOPIC, GROUP, receipts, how).await.unwrap().stale, [""; 0]);
}

pub fn texts(deliveries: &[Delivery]) -> Vec<&str> {
    let bodies = deliveries.iter().map(|delivery| &delivery.message.content.body.bytes);
    bodies.map(|bytes| str::from_utf8(bytes).unwrap()).collect()
}

pub async fn advance(store: &RedisStore, by_ms: i64) {
    store.move_clock(ClockMove::Advance { by_ms }).await.unwrap();
}

pub async fn put_clock_back(store: &RedisStore, by_ms: i64) {
    store.move_clock(ClockMove::Set(store.now().millis() - by_ms)).await.unwrap();
}

pub async fn finish_upkeep(store: &RedisStore) {
    while store.upkeep().await.unwrap().is_some_and(|at| at <= store.now().millis()) {}
}

/// Repeats a check of what happens by itself until it gives something.
pub async fn eventually<T>(what: &str, check: impl AsyncFn() -> Option<T>) -> T {
    let began = Instant::now();
    loop {
        if let Some(found) = check().await {
            return found;
        }
        assert!(began.elapsed() < PATIENCE, "it never came to pass that {what}");
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
}

/// The wakes that a store has passed on.
pub struct Wakes(mpsc::UnboundedReceiver<String>);

impl Wakes {
    pub fn of(store: &RedisStore) -> Self {
        let (sender, receiver) = mpsc::unbounded_channel();
        store.watch(Arc::new(move |wake| _ = sender.send(format!("{wake:?}"))));
        Self(receiver)
    }

    pub async fn expect(&mut self, wake: Wake<'_>) {
        let wanted = format!("{wake:?}");
        let heard = async { while self.0.recv().await.unwrap() != wanted {} };
        tokio::time::timeout(PATIENCE, heard).await.expect(&wanted);
    }
}

pub fn unsaved(topic: &str, name: &str) -> StoredSchedule {
    let (topic, name, state) = (topic.into(), name.into(), "state".into());
    StoredSchedule { topic, name, revision: 0, next_at: None, valid_from: 0, state }
}
