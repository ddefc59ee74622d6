//! Schemas on the shared server, and shorthand for the calls that tests make.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use laterq_core::*;
use laterq_postgres::PostgresStore;
use laterq_remote::Options;
use laterq_services::{Postgres, shared_url};
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio_postgres::{Client, NoTls};

pub const TOPIC: &str = "orders";
pub const HOUR: i64 = 3_600_000;

/// Only a failing test waits this long.
pub const PATIENCE: Duration = Duration::from_secs(120);

/// A database of this run's own.
pub static DATABASE_URL: LazyLock<String> = LazyLock::new(new_database);

/// The URL of an empty one on the shared server.
pub fn new_database() -> String {
    let server = shared_url("POSTGRES_URL").unwrap();
    let name = format!("store_tests_{}", fastrand::u32(..));
    Postgres::sql(&server, &format!("CREATE DATABASE {name}")).unwrap();
    format!("{}/{name}", server.rsplit_once('/').unwrap().0)
}

/// Only sessions that start afterwards have it.
pub fn set_for_database(url: &str, setting: &str) {
    let name = url.rsplit_once('/').unwrap().1;
    let sql = format!("SET transaction_read_only = off; ALTER DATABASE {name} SET {setting}");
    Postgres::sql(url, &sql).unwrap();
}

/// Has the nodes open new sessions.
pub fn end_sessions(url: &str) {
    let sql = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity
        WHERE datname = current_database() AND application_name = 'laterq'";
    Postgres::sql(url, sql).unwrap();
}

/// The URL of `first`, with `second` as a further host.
pub fn url_of_either(first: &Postgres, second: &Postgres) -> String {
    let [first_port, second_port] = [first, second].map(Postgres::port);
    let port = format!(":{first_port}/");
    first.url().replace(&port, &format!(":{first_port},127.0.0.1:{second_port}/"))
}

pub fn by_key(key: &str) -> Selection {
    Selection { by: SelectBy::Keys(vec![key.into()]), tag: None }
}

/// An empty store. Emptying a schema is much quicker than creating one, so they are reused.
pub struct Schema {
    pub name: String,
    emptied: tokio::sync::OnceCell<()>,
}

static SPARE_SCHEMAS: Mutex<Vec<String>> = Mutex::new(Vec::new());

impl Schema {
    pub fn new() -> Self {
        let name = SPARE_SCHEMAS.lock().pop().unwrap_or_else(unused_name);
        Self { name, emptied: Default::default() }
    }

    pub async fn url(&self) -> String {
        let tables = "clock topics lines messages first_answers groups cursors deliveries ledgers \
                      minutes tallies marks finishes schedules inbox checkpoints errors totals \
                      tenants unsorted events acks passes foreign_ids";
        let name = &self.name;
        let deletes = tables.split(' ').map(|table| format!("DELETE FROM {name}.{table};"));
        let sql = format!(
            "DO $$ BEGIN IF to_regnamespace('{name}') IS NOT NULL THEN {} END IF; END $$",
            deletes.collect::<String>()
        );
        let empty = async || connect(&DATABASE_URL).await.batch_execute(&sql).await.unwrap();
        self.emptied.get_or_init(empty).await;
        format!("{}?schema={name}&pool_size=4", *DATABASE_URL)
    }
}

impl Drop for Schema {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            SPARE_SCHEMAS.lock().push(self.name.clone());
        }
    }
}

pub fn unused_name() -> String {
    format!("test_{}", fastrand::u64(..))
}

pub async fn connect(url: &str) -> Client {
    let (client, connection) = tokio_postgres::connect(url, NoTls).await.unwrap();
    tokio::spawn(connection);
    client
}

/// A store with a test clock. Its shorthand is for the group `workers` of [`TOPIC`].
pub struct Node {
    pub store: PostgresStore,
    /// Each wake as its debug text.
    wakes: Arc<(Mutex<Vec<String>>, Notify)>,
}

impl Node {
    pub async fn open(url: &str) -> Self {
        let options = Options { test_clock: true, ..Options::default() };
        let store = PostgresStore::open(url, options).await.unwrap();
        let wakes = Arc::<(Mutex<Vec<String>>, Notify)>::default();
        let heard = wakes.clone();
        store.watch(Arc::new(move |wake| {
            heard.0.lock().push(format!("{wake:?}"));
            heard.1.notify_one();
        }));
        Self { store, wakes }
    }

    pub fn draft(&self, text: &str, delay_ms: i64) -> NewMessage {
        let content =
            Content { key: Some(text.into()), body: Body::text(text), ..Content::default() };
        let created_at = self.store.now().millis();
        NewMessage { content, created_at, due_at: created_at + delay_ms, ..NewMessage::default() }
    }

    pub async fn publish(&self, text: &str, delay_ms: i64) -> Result<Published> {
        Ok(self.store.publish(TOPIC, vec![self.draft(text, delay_ms)], true).await?.remove(0))
    }

    pub async fn receive(&self) -> Received {
        let request = Receive { create: true, ..Receive::up_to(1000) };
        self.store.receive(TOPIC, "workers", request).await.unwrap()
    }

    /// Receives and acks what is ready.
    pub async fn drain(&self) -> Vec<Message> {
        let deliveries = self.receive().await.deliveries.into_iter();
        let (messages, receipts) = deliveries.map(|it| (it.message, it.receipt)).unzip();
        let settled = self.store.settle(TOPIC, "workers", receipts, &Settlement::Ack).await;
        assert_eq!(settled.unwrap().stale, [""; 0]);
        messages
    }

    pub async fn drain_texts(&self) -> Vec<String> {
        let text = |message: Message| String::from_utf8(message.content.body.bytes.into()).unwrap();
        self.drain().await.into_iter().map(text).collect()
    }

    pub async fn advance(&self, by_ms: i64) {
        self.store.move_clock(ClockMove::Advance { by_ms }).await.unwrap();
    }

    /// Runs upkeep until it has visited every topic.
    pub async fn keep_up(&self) {
        while self.store.upkeep().await.unwrap() <= Some(self.store.now().millis()) {}
    }

    /// An idle receive sleeps for long only while wakes arrive.
    pub async fn wait_until_listening(&self) {
        eventually(async || {
            let asked_at = self.store.now().millis();
            let request = Receive { create: true, ..Receive::up_to(1) };
            let next_at = self.store.receive("idle", "idle", request).await.unwrap().next_at;
            next_at.unwrap() > self.store.now().millis().max(asked_at + 4_000)
        })
        .await;
    }

    /// Waits until calls succeed, and gives the node's health then.
    pub async fn recovered(&self) -> Health {
        let page = PageRequest::first(1);
        eventually(async || self.store.topics(&page).await.is_ok()).await;
        self.store.health().await.unwrap()
    }

    pub async fn expect_outage(&self, cause: &str) {
        eventually(async || self.store.health().await.is_err_and(|it| it.detail.contains(cause)))
            .await;
    }

    pub fn forget_wakes(&self) {
        self.wakes.0.lock().clear();
    }

    pub fn heard(&self, start: &str) -> usize {
        self.wakes.0.lock().iter().filter(|wake| wake.starts_with(start)).count()
    }

    pub async fn expect_wake(&self, start: &str) {
        while self.heard(start) == 0 {
            let woken = tokio::time::timeout(PATIENCE, self.wakes.1.notified()).await;
            woken.unwrap_or_else(|_| panic!("no wake starts with {start}"));
        }
    }
}

/// For changes that send no signal.
pub async fn eventually(is_so: impl AsyncFn() -> bool) {
    let wait = async {
        while !is_so().await {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    };
    tokio::time::timeout(PATIENCE, wait).await.expect("it never came about");
}
