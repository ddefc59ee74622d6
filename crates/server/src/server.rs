//! Wiring the store, the engine, the HTTP port and webhooks together.

use std::net::SocketAddr;

use anyhow::{Context, Result};
use laterq_engine::{Engine, Settings};
use laterq_http::Port;
use laterq_relay::Bridges;
use laterq_webhook::Webhooks;
use tokio::net::TcpListener;
use tokio::sync::oneshot;
use tokio::task::JoinHandle;

use crate::alerts::Alerts;
use crate::listen::{bind, check_reach};
use crate::memory::{self, Shares};
use crate::reload::LiveSettings;
use crate::rocketmq::{self, RocketMq};
use crate::store::{self, Opened};
use crate::{Config, open_files};

/// A running broker. Dropping it begins a shutdown without waiting for it.
pub struct Server {
    scheme: &'static str,
    address: SocketAddr,
    rocketmq_address: Option<SocketAddr>,
    engine: Engine,
    live: LiveSettings,
    alerts: Option<Alerts>,
    stop: oneshot::Sender<()>,
    running: JoinHandle<laterq_core::Result<()>>,
}

impl Server {
    /// Opens the data and starts to serve, on the current tokio runtime.
    pub async fn start(config: Config) -> Result<Self> {
        let Config { listen, auto_create, min_durability, .. } = config;
        check_reach(&config, "listen", listen)?;
        let live = LiveSettings::new(&config)?;
        let tls = live.tls()?;
        let bridges = crate::bridges::build(&config.bridges)?;
        let ports = 1 + usize::from(config.rocketmq_listen.is_some());
        let Shares { store_bytes, capacity } = memory::share_out(&config, ports)?;
        let capacity = open_files::make_room(capacity, ports)?;
        let listener = bind(listen).with_context(|| format!("cannot listen on {listen}"))?;
        let address = listener.local_addr()?;
        let rocketmq = rocketmq::listen(&config)?;

        let Opened { store, sharer } = store::open(&config, store_bytes, address).await?;
        let (limits, webhook_hosts) = (config.limits.clone(), live.webhook_hosts.clone());
        let quotas = config.quotas;
        let settings =
            Settings { limits, quotas, capacity, auto_create, webhook_hosts, min_durability };
        let engine = Engine::start(store, settings)?;
        let alerts =
            config.alerts.clone().map(|it| Alerts::start(engine.clone(), it)).transpose()?;

        let rocketmq = rocketmq
            .map(|it| RocketMq::start(it, &config, &engine, live.tokens.clone(), tls.clone()));
        let rocketmq = rocketmq.transpose()?;
        let rocketmq_address = rocketmq.as_ref().map(|it| it.address);

        let bridges = Bridges::start(&engine, bridges);

        let scheme = if tls.is_some() { "https" } else { "http" };
        let (stop, stopped) = oneshot::channel();
        let port = Port { engine: engine.clone(), access: live.access.clone(), tls, sharer };
        let running = tokio::spawn(run(port, listener, rocketmq, bridges, stopped));
        Ok(Self { scheme, address, rocketmq_address, engine, live, alerts, stop, running })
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

    /// Takes the tokens, the certificate and `webhook_hosts` from `config`. On an error, nothing
    /// has changed.
    pub fn reload(&self, config: &Config) -> Result<()> {
        if self.live.reload(config)? {
            tracing::warn!(
                "settings other than those that reload have changed; they need a restart"
            );
        }
        Ok(())
    }

    /// Answers waiting polls, lets requests in flight finish, and closes the data.
    pub async fn shutdown(self) -> Result<()> {
        drop((self.alerts, self.stop));
        self.running.await?.context("cannot close the store")
    }
}

async fn run(
    port: Port,
    listener: TcpListener,
    rocketmq: Option<RocketMq>,
    bridges: Bridges,
    stopped: oneshot::Receiver<()>,
) -> laterq_core::Result<()> {
    let engine = port.engine.clone();
    let webhooks = Webhooks::start(engine.clone());
    let shutdown = async {
        _ = stopped.await;
        // First, since its clients would answer each empty poll of a stopping engine with another.
        if let Some(rocketmq) = rocketmq {
            rocketmq.shutdown().await;
        }
        engine.stop();
    };
    port.serve(listener, Box::pin(shutdown)).await;
    tokio::join!(webhooks.shutdown(), bridges.shutdown());
    engine.close().await
}
