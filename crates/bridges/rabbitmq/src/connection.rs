//! Connecting, with TLS and a login.

use async_rs::util::RuntimeParts;
use async_rs::{Runtime, Tokio};
use lapin::tcp::RustlsConnector;
use lapin::uri::{AMQPScheme, AMQPUri};
use lapin::{AsyncTcpStream, Connection, ConnectionProperties};
use laterq_core::{Error, Result};
use laterq_relay::{BridgeSettings, Outage};

use crate::valve::Sockets;

/// A silent connection counts as dead after two or three of these, and until then a frozen reader
/// keeps the intake. The broker's own default is a minute.
const HEARTBEAT_SECONDS: u16 = 5;

pub(crate) struct Dialer {
    uri: AMQPUri,
    tls: Option<RustlsConnector>,
    bridge: String,
}

impl Dialer {
    pub fn new(settings: &BridgeSettings) -> Result<Self> {
        let mut uri: AMQPUri = settings.url.parse().map_err(|cause| {
            Error::invalid(format!("url: {cause}; write amqp://USER:PASSWORD@HOST:5672/VHOST"))
        })?;
        // By the specification a trailing slash names the empty virtual host, which nobody has.
        if uri.vhost.is_empty() {
            uri.vhost = "/".into();
        }
        uri.query.heartbeat.get_or_insert(HEARTBEAT_SECONDS);
        let login = &mut uri.authority.userinfo;
        login.username = settings.username.as_ref().unwrap_or(&login.username).clone();
        login.password = settings.password.as_ref().unwrap_or(&login.password).clone();

        let tls = settings.tls("amqp", uri.scheme == AMQPScheme::AMQPS)?.map(Into::into);
        Ok(Self { uri, tls, bridge: settings.name.clone() })
    }

    pub fn username(&self) -> &str {
        &self.uri.authority.userinfo.username
    }

    /// Each `purpose` has its own connection: the broker stops reading one that publishes while it
    /// is short of memory, and that must not hold up acknowledgements.
    pub async fn connect(&self, purpose: &str) -> Result<Connection, Outage> {
        self.connect_through(purpose, Sockets::unlimited()).await
    }

    pub async fn connect_through(
        &self,
        purpose: &str,
        sockets: Sockets,
    ) -> Result<Connection, Outage> {
        let name = format!("laterq {} {purpose}", self.bridge);
        let properties = ConnectionProperties::default().with_connection_name(name.into());
        let tls = self.tls.clone();
        let dial = async move |uri: AMQPUri, runtime: Runtime<RuntimeParts<Tokio, Sockets>>| {
            let (host, port) = (uri.authority.host, uri.authority.port);
            let address = runtime.to_socket_addrs((host.clone(), port));
            let stream = AsyncTcpStream::connect(&runtime, address).await?;
            match &tls {
                Some(tls) => Ok(stream.into_rustls(tls, &host).await?),
                None => Ok(stream),
            }
        };
        let runtime = Runtime::new(RuntimeParts::new(Tokio::current(), sockets));
        let connected = Connection::connector(self.uri.clone(), runtime, dial, properties).await;
        connected.map_err(|cause| {
            let (host, port) = (&self.uri.authority.host, self.uri.authority.port);
            Outage(format!("cannot connect to RabbitMQ at {host}:{port}: {cause}"))
        })
    }
}
