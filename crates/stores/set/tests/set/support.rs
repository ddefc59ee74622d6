//! A set's journal and folders, and its running nodes.

use std::path::PathBuf;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use laterq_core::*;
use laterq_embedded::Options;
use laterq_postgres::PostgresJournal;
use laterq_services::{Postgres, shared_url};
use laterq_set::SetStore;
use rustls::ServerConfig;
use tempfile::TempDir;
use tokio::net::TcpListener;

pub const TOPIC: &str = "orders";
const DAY_MS: i64 = 86_400_000;

/// A database of this run's own.
static DATABASE_URL: LazyLock<String> = LazyLock::new(|| {
    let server = shared_url("POSTGRES_URL").unwrap();
    let name = format!("set_tests_{}", fastrand::u32(..));
    Postgres::sql(&server, &format!("CREATE DATABASE {name}")).unwrap();
    format!("{}/{name}", server.rsplit_once('/').unwrap().0)
});

pub struct Site {
    folders: TempDir,
    schema: String,
    pub tls: Option<Arc<ServerConfig>>,
}

impl Site {
    pub fn new() -> Self {
        let schema = format!("journal_{}", fastrand::u64(..));
        Self { folders: TempDir::new().unwrap(), schema, tls: None }
    }

    pub fn folder(&self, name: &str) -> PathBuf {
        self.folders.path().join(name)
    }

    pub fn options(&self, name: &str) -> Options {
        let mut options = Options::new(self.folder(name));
        options.memtable_bytes = 1 << 20;
        options
    }

    pub fn journal(&self) -> Arc<PostgresJournal> {
        Arc::new(
            PostgresJournal::new(&format!("{}?schema={}", *DATABASE_URL, self.schema)).unwrap(),
        )
    }

    /// `journal.` stands for the schema.
    pub fn sql(&self, sql: &str) {
        Postgres::sql(&DATABASE_URL, &sql.replace("journal.", &format!("{}.", self.schema)))
            .unwrap();
    }

    pub async fn start(&self, name: &str) -> Arc<SetStore> {
        self.try_start(self.options(name)).await.unwrap()
    }

    pub async fn refusal(&self, options: Options) -> String {
        self.try_start(options).await.err().expect("the node has started").detail
    }

    /// A node that was dropped frees its folder a moment later.
    pub async fn try_start(&self, options: Options) -> Result<Arc<SetStore>> {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let scheme = if self.tls.is_some() { "https" } else { "http" };
        let address = format!("{scheme}://{}", listener.local_addr().unwrap()).parse().unwrap();
        let open = async || match SetStore::open(options.clone(), self.journal(), &address).await {
            Err(refusal) if refusal.detail.contains("in use by another") => None,
            opened => Some(opened),
        };
        let store = Arc::new(eventually(open).await?);
        let (weak, tls) = (Arc::downgrade(&store), self.tls.clone());
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await
                && let Some(store) = weak.upgrade()
            {
                stream.set_nodelay(true).unwrap();
                store.accept(stream, tls.clone()).await;
            }
        });
        Ok(store)
    }
}

/// Publishes messages for tomorrow, with bodies that cannot be compressed.
pub async fn publish(store: &dyn Store, count: usize, body_bytes: usize) {
    let created_at = store.now().millis();
    let message = |_| {
        let mut bytes = vec![0; body_bytes];
        fastrand::fill(&mut bytes);
        let body = Body { kind: BodyKind::Binary, bytes: bytes.into() };
        let content = Content { body, ..Content::default() };
        NewMessage { content, created_at, due_at: created_at + DAY_MS, ..NewMessage::default() }
    };
    store.publish(TOPIC, (0..count).map(message).collect(), true).await.unwrap();
}

/// A call that is under way when the leader goes has no answer, so this asks again.
pub async fn scheduled(store: &dyn Store) -> u64 {
    eventually(async || store.topic(TOPIC).await.ok()).await.scheduled
}

pub async fn set_info(store: &dyn Store, is_so: impl Fn(&SetInfo) -> bool) -> SetInfo {
    eventually(async || store.set_info().await.ok()?.filter(&is_so)).await
}

/// For changes that send no signal. Only a failing test waits to the end.
pub async fn eventually<T, F: Future<Output = Option<T>>>(attempt: impl Fn() -> F) -> T {
    let wait = async {
        loop {
            match attempt().await {
                Some(found) => return found,
                None => tokio::time::sleep(Duration::from_millis(20)).await,
            }
        }
    };
    tokio::time::timeout(Duration::from_secs(120), wait).await.expect("it never came about")
}
