//! Being one node of a replicated set.

use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, ensure};
use async_trait::async_trait;
use laterq_http::Sharer;
use laterq_postgres::PostgresJournal;
use laterq_set::{Address, SetStore};
use rustls::ServerConfig;
use tokio::net::TcpStream;

use crate::Config;

pub(crate) async fn join(
    config: &Config,
    journal: &str,
    options: laterq_embedded::Options,
    listening: SocketAddr,
) -> Result<Arc<SetStore>> {
    let (address, journal) = (address(config, listening)?, PostgresJournal::new(journal)?);
    Ok(Arc::new(SetStore::open(options, Arc::new(journal), &address).await?))
}

/// Ends the set of the `journal`, and makes the `folder` a single server's, with all the set's data. It blocks.
pub fn leave_set(folder: &Path, journal: &str) -> Result<()> {
    Ok(laterq_embedded::leave(folder, Arc::new(PostgresJournal::new(journal)?))?)
}

/// Takes the other nodes' connections to the HTTP port.
pub(crate) struct Links(pub Arc<SetStore>);

#[async_trait]
impl Sharer for Links {
    async fn claims(&self, stream: &TcpStream) -> bool {
        laterq_set::is_from_node(stream).await
    }

    async fn accept(&self, stream: TcpStream, tls: Option<Arc<ServerConfig>>) {
        self.0.accept(stream, tls).await;
    }
}

fn address(config: &Config, listening: SocketAddr) -> Result<Address> {
    let scheme = if config.tls.is_some() { "https" } else { "http" };
    ensure!(
        config.advertise.is_some() || !listening.ip().is_unspecified(),
        "advertise: is needed, as {listening} names no machine; give the URL at which the other \
         nodes reach this one, like {scheme}://10.0.0.5:{}",
        listening.port()
    );
    let own = format!("{scheme}://{listening}");
    let address: Address = config.advertise.as_ref().unwrap_or(&own).parse()?;
    ensure!(
        address.has_tls == config.tls.is_some(),
        "advertise: this node serves {scheme}, and the other nodes must reach it without an HTTP \
         proxy; start the URL with {scheme}://"
    );
    Ok(address)
}
