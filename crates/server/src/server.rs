//! Wiring the store, the engine, the HTTP door and webhooks together.

use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use laterq_embedded::{EmbeddedStore, Options};
use laterq_engine::{Engine, Settings};
use laterq_http::Access;
use laterq_webhook::Webhooks;
use tokio::net::{TcpListener, TcpSocket};
use tokio::sync::oneshot;
use tokio::task::JoinHandle;

use crate::Config;

/// Room for a fleet of consumers that all reconnect after a restart.
const BACKLOG: u32 = 4096;

/// A running broker. Dropping it begins a shutdown without waiting for it.
pub struct Server {
    address: SocketAddr,
    engine: Engine,
    stop: oneshot::Sender<()>,
    running: JoinHandle<laterq_core::Result<()>>,
}

impl Server {
    /// Opens the data and starts to serve, on the current tokio runtime.
    pub async fn start(config: Config) -> Result<Self> {
        let Config { listen, data, test_clock, no_auth, auto_create, webhook_hosts, limits } =
            config;
        ensure!(
            no_auth || listen.ip().to_canonical().is_loopback(),
            "listen: {listen} is beyond loopback, where anyone who reaches it could read and change \
             everything; listen on 127.0.0.1, or pass --no-auth if the network is trusted"
        );
        let webhook_hosts =
            webhook_hosts.iter().map(|host| host.parse()).collect::<Result<_, _>>()?;
        let listener = bind(listen).with_context(|| format!("cannot listen on {listen}"))?;
        let address = listener.local_addr()?;

        let mut options = Options::new(&data);
        options.test_clock = test_clock;
        let store = tokio::task::spawn_blocking(move || EmbeddedStore::open(options)).await??;
        let engine =
            Engine::start(Arc::new(store), Settings { limits, auto_create, webhook_hosts })?;

        let access = if no_auth { Access::Open } else { Access::Loopback };
        let (stop, stopped) = oneshot::channel();
        let running = tokio::spawn(run(listener, engine.clone(), access, stopped));
        Ok(Self { address, engine, stop, running })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Such as `http://127.0.0.1:7460`.
    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    #[doc(hidden)]
    pub fn engine(&self) -> &Engine {
        &self.engine
    }

    /// Answers waiting polls, lets requests in flight finish, and closes the data.
    pub async fn shutdown(self) -> Result<()> {
        drop(self.stop);
        self.running.await?.context("cannot close the store")
    }
}

async fn run(
    listener: TcpListener,
    engine: Engine,
    access: Access,
    stopped: oneshot::Receiver<()>,
) -> laterq_core::Result<()> {
    let webhooks = Webhooks::start(engine.clone());
    let shutdown = async {
        _ = stopped.await;
        engine.stop();
    };
    laterq_http::serve(listener, engine.clone(), access, shutdown).await;
    webhooks.shutdown().await;
    engine.close().await
}

fn bind(address: SocketAddr) -> std::io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    // A restart must not wait for the old connections to time out. On Windows this option would
    // share the port instead.
    socket.set_reuseaddr(cfg!(unix))?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}
