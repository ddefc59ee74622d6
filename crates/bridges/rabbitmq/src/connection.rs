//! Connecting, with TLS and a login.

use lapin::tcp::RustlsConnector;
use lapin::uri::{AMQPScheme, AMQPUri};
use lapin::{AsyncTcpStream, Connection, ConnectionProperties};
use laterq_core::{Error, Result};
use laterq_relay::{BridgeSettings, Outage};
use laterq_tls::Trust;

/// A silent connection counts as dead after two of these. The broker's own default is a minute.
const HEARTBEAT_SECONDS: u16 = 15;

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

        let tls = match uri.scheme {
            AMQPScheme::AMQPS => {
                let config = laterq_tls::client_config(&settings.trust);
                Some(config.map_err(|cause| Error::invalid(cause.to_string()))?.into())
            }
            AMQPScheme::AMQP if settings.trust == Trust::default() => None,
            AMQPScheme::AMQP => {
                let detail = "url: uses no TLS, but TLS files are set; begin it with amqps://";
                return Err(Error::invalid(detail));
            }
        };
        Ok(Self { uri, tls, bridge: settings.name.clone() })
    }

    pub fn username(&self) -> &str {
        &self.uri.authority.userinfo.username
    }

    /// Each `purpose` has its own connection: the broker stops reading one that publishes while it
    /// is short of memory, and that must not hold up acknowledgements.
    pub async fn connect(&self, purpose: &str) -> Result<Connection, Outage> {
        let name = format!("laterq {} {purpose}", self.bridge);
        let properties = ConnectionProperties::default().with_connection_name(name.into());
        let tls = self.tls.clone();
        let dial = async move |uri: AMQPUri, runtime: async_rs::TokioRuntime| {
            let (host, port) = (uri.authority.host, uri.authority.port);
            let address = runtime.to_socket_addrs((host.clone(), port));
            let stream = AsyncTcpStream::connect(&runtime, address).await?;
            match &tls {
                Some(tls) => Ok(stream.into_rustls(tls, &host).await?),
                None => Ok(stream),
            }
        };
        let runtime = lapin::runtime::default_runtime()?;
        let connected = Connection::connector(self.uri.clone(), runtime, dial, properties).await;
        connected.map_err(|cause| {
            let (host, port) = (&self.uri.authority.host, self.uri.authority.port);
            Outage(format!("cannot connect to RabbitMQ at {host}:{port}: {cause}"))
        })
    }
}
