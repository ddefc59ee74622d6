//! Opening a port.

use std::net::SocketAddr;

use anyhow::{Result, ensure};
use tokio::net::{TcpListener, TcpSocket};

use crate::Config;

/// Room for a fleet of consumers that all reconnect after a restart.
const BACKLOG: u32 = 4096;

pub(crate) fn check_reach(config: &Config, key: &str, address: SocketAddr) -> Result<()> {
    ensure!(
        !config.tokens.is_empty() || config.no_auth || address.ip().to_canonical().is_loopback(),
        "{key}: {address} is beyond loopback, where anyone who reaches it could read and change \
         everything; set LATERQ_TOKEN, or pass --no-auth if the network is trusted"
    );
    Ok(())
}

pub(crate) fn bind(address: SocketAddr) -> std::io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    // A restart must not wait for the old connections to time out. On Windows this option would
    // share the port instead.
    socket.set_reuseaddr(cfg!(unix))?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}
