//! Wiring the store, the engine, the HTTP door and webhooks together.

use std::net::SocketAddr;

use anyhow::{Context, Result, ensure};
use laterq_alerts::Alerts;
use laterq_engine::{Engine, Settings, Tokens};
use laterq_http::{Access, Door};
use laterq_relay::Bridges;
use laterq_webhook::Webhooks;
use tokio::net::{TcpListener, TcpSocket};
use tokio::sync::oneshot;
use tokio::task::JoinHandle;

use crate::rocketmq::{self, RocketMq};
use crate::{Config, TlsFiles, open_files};

/// Room for a fleet of consumers that all reconnect after a restart.
const BACKLOG: u32 = 4096;

/// A running broker. Dropping it begins a shutdown without waiting for it.
pub struct Server {
    scheme: &'static str,
    address: SocketAddr,
    rocketmq_address: Option<SocketAddr>,
    engine: Engine,
    alerts: Option<Alerts>,
    stop: oneshot::Sender<()>,
    running: JoinHandle<laterq_core::Result<()>>,
}

impl Server {
    /// Opens the data and starts to serve, on the current tokio runtime.
    pub async fn start(config: Config) -> Result<Self> {
        let access = access(&config)?;
        let Config { listen, auto_create, .. } = config;
        let tls = config.tls.as_ref().map(TlsFiles::load).transpose()?;
        let webhook_hosts =
            config.webhook_hosts.iter().map(|host| host.parse()).collect::<Result<_, _>>()?;
        let bridges = crate::bridges::build(&config.bridges)?;
        let ports = 1 + usize::from(config.rocketmq_listen.is_some());
        let capacity = open_files::make_room(config.capacity, ports)?;
        let listener = bind(listen).with_context(|| format!("cannot listen on {listen}"))?;
        let address = listener.local_addr()?;
        let rocketmq = rocketmq::listen(&config)?;

        let store = crate::store::open(&config).await?;
        let limits = config.limits.clone();
        let settings = Settings { limits, capacity, auto_create, webhook_hosts };
        let engine = Engine::start(store, settings)?;
        let alerts =
            config.alerts.clone().map(|it| Alerts::start(engine.clone(), it)).transpose()?;

        let rocketmq = rocketmq.map(|it| RocketMq::start(it, &config, &engine, tls.clone()));
        let rocketmq = rocketmq.transpose()?;
        let rocketmq_address = rocketmq.as_ref().map(|it| it.address);

        let bridges = Bridges::start(&engine, bridges);

        let scheme = if tls.is_some() { "https" } else { "http" };
        let (stop, stopped) = oneshot::channel();
        let door = Door { engine: engine.clone(), access, tls };
        let running = tokio::spawn(run(door, listener, rocketmq, bridges, stopped));
        Ok(Self { scheme, address, rocketmq_address, engine, alerts, stop, running })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Where RocketMQ clients are served, if anywhere.
    pub fn rocketmq_address(&self) -> Option<SocketAddr> {
        self.rocketmq_address
    }

    /// Such as `http://127.0.0.1:7460`.
    pub fn url(&self) -> String {
        format!("{}://{}", self.scheme, self.address)
    }

    #[doc(hidden)]
    pub fn engine(&self) -> &Engine {
        &self.engine
    }

    /// Answers waiting polls, lets requests in flight finish, and closes the data.
    pub async fn shutdown(self) -> Result<()> {
        drop((self.alerts, self.stop));
        self.running.await?.context("cannot close the store")
    }
}

fn access(config: &Config) -> Result<Access> {
    if !config.tokens.is_empty() {
        return Ok(Access::Tokens(Tokens::new(config.tokens.clone())));
    }
    check_reach(config, "listen", config.listen)?;
    Ok(if config.no_auth { Access::Open } else { Access::Loopback })
}

pub(crate) fn check_reach(config: &Config, key: &str, address: SocketAddr) -> Result<()> {
    ensure!(
        !config.tokens.is_empty() || config.no_auth || address.ip().to_canonical().is_loopback(),
        "{key}: {address} is beyond loopback, where anyone who reaches it could read and change \
         everything; set LATERQ_TOKEN, or pass --no-auth if the network is trusted"
    );
    Ok(())
}

async fn run(
    door: Door,
    listener: TcpListener,
    rocketmq: Option<RocketMq>,
    bridges: Bridges,
    stopped: oneshot::Receiver<()>,
) -> laterq_core::Result<()> {
    let engine = door.engine.clone();
    let webhooks = Webhooks::start(engine.clone());
    let shutdown = async {
        _ = stopped.await;
        // First, since its clients would answer each empty poll of a stopping engine with another.
        if let Some(rocketmq) = rocketmq {
            rocketmq.shutdown().await;
        }
        engine.stop();
    };
    door.serve(listener, shutdown).await;
    tokio::join!(webhooks.shutdown(), bridges.shutdown());
    engine.close().await
}

pub(crate) fn bind(address: SocketAddr) -> std::io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    // A restart must not wait for the old connections to time out. On Windows this option would
    // share the port instead.
    socket.set_reuseaddr(cfg!(unix))?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}
