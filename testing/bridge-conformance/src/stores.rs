//! The stores that the suite runs on.

use std::sync::{Arc, LazyLock};

use laterq_core::Store;
use laterq_embedded::EmbeddedStore;
use laterq_postgres::PostgresStore;
use laterq_redis::RedisStore;
use laterq_services::shared_url;
use tempfile::TempDir;

use crate::unique;

pub(crate) const STORES: [&str; 3] = ["embedded", "redis", "postgres"];

/// On a shared server the cases of one run share this, each with a topic of its own.
static NAMESPACE: LazyLock<String> = LazyLock::new(|| unique("bridges").replace('-', "_"));

/// A test's data, which can be opened again.
pub(crate) enum Data {
    Embedded(TempDir),
    Redis(String),
    Postgres(String),
}

impl Data {
    pub fn new(store: &str) -> Self {
        let url =
            |variable, option| format!("{}?{option}={}", shared_url(variable).unwrap(), *NAMESPACE);
        match store {
            "redis" => Self::Redis(url("REDIS_URL", "prefix")),
            "postgres" => Self::Postgres(url("POSTGRES_URL", "pool_size=4&schema")),
            _ => Self::Embedded(tempfile::tempdir().unwrap()),
        }
    }

    pub async fn open(&self) -> Arc<dyn Store> {
        match self {
            Self::Embedded(folder) => {
                let mut options = laterq_embedded::Options::new(folder.path());
                options.test_clock = true;
                let opened = tokio::task::spawn_blocking(|| EmbeddedStore::open(options));
                Arc::new(opened.await.unwrap().unwrap())
            }
            Self::Redis(url) => Arc::new(RedisStore::open(url, Default::default()).await.unwrap()),
            Self::Postgres(url) => {
                Arc::new(PostgresStore::open(url, Default::default()).await.unwrap())
            }
        }
    }

    /// The flags of `laterq serve` that choose it.
    pub fn flags(&self) -> [&str; 2] {
        match self {
            Self::Embedded(folder) => ["--data", folder.path().to_str().unwrap()],
            Self::Redis(url) | Self::Postgres(url) => ["--store", url],
        }
    }
}
