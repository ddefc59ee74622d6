//! Opening the store that the settings name.

use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use laterq_core::Store;
use laterq_embedded::EmbeddedStore;
use laterq_http::Sharer;
use laterq_postgres::PostgresStore;
use laterq_redis::RedisStore;
use tokio::task::spawn_blocking;

use crate::set::{self, Links};
use crate::{Config, SecretUrl};

pub(crate) struct Opened {
    pub store: Arc<dyn Store>,
    /// What takes the connections of a set's other nodes.
    pub sharer: Option<Arc<dyn Sharer>>,
}

/// Refuses a store that is below `min_durability`.
pub(crate) async fn open(
    config: &Config,
    memory_bytes: usize,
    listening: SocketAddr,
) -> Result<Opened> {
    ensure!(
        config.advertise.is_none() || config.journal.is_some(),
        "advertise: is set without journal; give both, or neither"
    );
    let (options, mut sharer) = (embedded_options(config, memory_bytes), None);
    let store: Arc<dyn Store> = match (&config.store, &config.journal) {
        (Some(_), Some(_)) => {
            bail!(
                "store and journal: both are set, and a journal is for the embedded store; give one"
            )
        }
        (Some(SecretUrl(url)), None) => remote(config, url).await?,
        (None, Some(SecretUrl(url))) => {
            let node = set::join(config, url, options, listening).await?;
            sharer = Some(Arc::new(Links(node.clone())) as _);
            node
        }
        (None, None) => Arc::new(spawn_blocking(move || EmbeddedStore::open(options)).await??),
    };
    if let Err(refusal) = store.health().await.and_then(|it| it.require(config.min_durability)) {
        // It may have taken the lead of a set.
        _ = store.close().await;
        return Err(refusal.into());
    }
    Ok(Opened { store, sharer })
}

async fn remote(config: &Config, url: &str) -> Result<Arc<dyn Store>> {
    let scheme = url.split_once("://").map(|(scheme, _)| scheme.to_ascii_lowercase());
    // The scheme up to any `+`, such as `postgres` or `postgresql`.
    let family = scheme.as_deref().and_then(|scheme| scheme.split('+').next());
    let options = laterq_remote::Options { test_clock: config.test_clock, quotas: config.quotas };
    match family {
        Some("postgres" | "postgresql") => Ok(Arc::new(PostgresStore::open(url, options).await?)),
        _ if laterq_redis::is_url(url) => Ok(Arc::new(RedisStore::open(url, options).await?)),
        _ => bail!(
            "store: not a URL that laterq knows; start it with redis://, redis+cluster://, \
             redis+sentinel:// or postgres://, or give a folder with --data"
        ),
    }
}

fn embedded_options(config: &Config, memory_bytes: usize) -> laterq_embedded::Options {
    let mut options = laterq_embedded::Options::new(&config.data);
    options.test_clock = config.test_clock;
    options.memory_bytes = memory_bytes;
    options.quotas = config.quotas;
    options
}
