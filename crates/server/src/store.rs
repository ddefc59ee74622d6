//! Opening the store that the settings name.

use std::sync::Arc;

use anyhow::{Result, bail};
use laterq_core::Store;
use laterq_embedded::EmbeddedStore;
use laterq_postgres::PostgresStore;
use laterq_redis::RedisStore;

use crate::{Config, SecretUrl};

/// Refuses a store that is below `min_durability`.
pub(crate) async fn open(config: &Config, memory_bytes: usize) -> Result<Arc<dyn Store>> {
    let store = match &config.store {
        Some(SecretUrl(url)) => remote(config, url).await?,
        None => embedded(config, memory_bytes).await?,
    };
    store.health().await?.require(config.min_durability)?;
    Ok(store)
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

async fn embedded(config: &Config, memory_bytes: usize) -> Result<Arc<dyn Store>> {
    let mut options = laterq_embedded::Options::new(&config.data);
    options.test_clock = config.test_clock;
    options.memory_bytes = memory_bytes;
    options.quotas = config.quotas;
    Ok(Arc::new(tokio::task::spawn_blocking(move || EmbeddedStore::open(options)).await??))
}
