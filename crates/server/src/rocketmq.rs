//! The RocketMQ port's settings, and its life.

use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use laterq_core::excerpt;
use laterq_engine::{Engine, Reloadable, Tokens};
use laterq_rocketmq::Port;
use rustls::ServerConfig;
use tokio::net::TcpListener;
use tokio::sync::oneshot;
use tokio::task::JoinHandle;

use crate::Config;
use crate::listen::{bind, check_reach};

/// Checks the settings, and opens the port if there is to be one.
pub(crate) fn listen(config: &Config) -> Result<Option<TcpListener>> {
    if let Some(advertised) = &config.rocketmq_advertise {
        ensure!(
            config.rocketmq_listen.is_some(),
            "rocketmq_advertise: is set without rocketmq_listen; give both, or neither"
        );
        ensure!(
            is_host_and_port(advertised),
            "rocketmq_advertise: {} is not a host and port; write it like mq.example.com:9876",
            excerpt(advertised)
        );
    }
    let Some(address) = config.rocketmq_listen else { return Ok(None) };
    check_reach(config, "rocketmq_listen", address)?;
    bind(address).map(Some).with_context(|| format!("rocketmq_listen: cannot listen on {address}"))
}

/// Dropping it begins a shutdown without waiting for it.
pub(crate) struct RocketMq {
    pub address: SocketAddr,
    stop: oneshot::Sender<()>,
    running: JoinHandle<()>,
}

impl RocketMq {
    pub fn start(
        listener: TcpListener,
        config: &Config,
        engine: &Engine,
        tokens: Reloadable<Option<Tokens>>,
        tls: Option<Arc<ServerConfig>>,
    ) -> Result<Self> {
        let port = Port {
            engine: engine.clone(),
            tokens,
            tls,
            advertised: config.rocketmq_advertise.clone(),
        };
        let (address, (stop, stopped)) = (listener.local_addr()?, oneshot::channel());
        let running = tokio::spawn(port.serve(listener, async { _ = stopped.await }));
        Ok(Self { address, stop, running })
    }

    /// Its consumers' leases are given back, so the store must still be open.
    pub async fn shutdown(self) {
        drop(self.stop);
        _ = self.running.await;
    }
}

fn is_host_and_port(text: &str) -> bool {
    let is_name = |host: &str| {
        let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b".-_".contains(&byte);
        !host.is_empty() && host.bytes().all(is_allowed)
    };
    match text.parse::<SocketAddr>() {
        Ok(address) => address.port() != 0 && !address.ip().is_unspecified(),
        Err(_) => text
            .rsplit_once(':')
            .is_some_and(|(host, port)| is_name(host) && matches!(port.parse::<u16>(), Ok(1..))),
    }
}
