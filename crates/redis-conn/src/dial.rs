//! Opening connections.

use std::sync::Arc;
use std::time::Duration;

use redis::aio::{MultiplexedConnection, PubSub};
use redis::{AsyncConnectionConfig, Cmd, FromRedisValue, Pipeline, RedisConnectionInfo, Value};
use rustls::pki_types::ServerName;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::task::JoinHandle;
use tokio::time::{Instant, timeout_at};
use tokio_rustls::TlsConnector;

use crate::address::Login;
use crate::{Address, Error, Node, Result};

pub struct Dialer {
    tls: Option<TlsConnector>,
}

/// One connection, which many callers may use at once. Dropping it closes it.
pub struct Connection {
    pub node: Node,
    inner: MultiplexedConnection,
    driver: JoinHandle<()>,
}

impl Dialer {
    pub fn new(address: &Address) -> Result<Self> {
        let configure = |trust| laterq_net::client_config_with(trust, address.check);
        let config = address.trust.as_ref().map(configure).transpose();
        let config = config.map_err(|error| Error::Address(error.to_string()))?;
        Ok(Self { tls: config.map(|config| TlsConnector::from(Arc::new(config))) })
    }

    pub async fn connect(&self, node: &Node, login: &Login) -> Result<Connection> {
        let stream = self.stream(node).await?;
        let config = AsyncConnectionConfig::new().set_response_timeout(None);
        let opened = MultiplexedConnection::new_with_config(&info(login), stream, config).await;
        let (inner, driver) = opened.map_err(|error| Error::of(node, &error))?;
        Ok(Connection { node: node.clone(), inner, driver: tokio::spawn(driver) })
    }

    pub async fn subscribe(&self, node: &Node, login: &Login, channel: &str) -> Result<PubSub> {
        let failed = |error| Error::of(node, &error);
        let stream = self.stream(node).await?;
        let mut subscriber = PubSub::new(&info(login), stream).await.map_err(failed)?;
        subscriber.subscribe(channel).await.map_err(failed)?;
        Ok(subscriber)
    }

    async fn stream(&self, node: &Node) -> Result<Box<dyn Stream>> {
        let failed = |error| Error::unreachable(node, error);
        let stream = TcpStream::connect((node.host.as_str(), node.port)).await.map_err(failed)?;
        stream.set_nodelay(true).map_err(failed)?;
        let Some(tls) = &self.tls else { return Ok(Box::new(stream)) };
        let name = ServerName::try_from(node.host.clone());
        let name = name.map_err(|error| Error::unreachable(node, error))?;
        let stream = tls.connect(name, stream).await.map_err(|error| {
            let cause = error.get_ref().and_then(|cause| cause.downcast_ref());
            let Some(rustls::Error::InvalidCertificate(_)) = cause else { return failed(error) };
            let advice =
                "name its authority with ca_file, or go unverified with ssl_cert_reqs=none";
            Error::unreachable(node, format!("{error}; {advice}"))
        })?;
        Ok(Box::new(stream))
    }
}

impl Connection {
    pub fn is_open(&self) -> bool {
        !self.driver.is_finished()
    }

    pub async fn query<T: FromRedisValue>(&self, command: &Cmd) -> Result<T> {
        let reply = self.inner.clone().send_packed_command(command).await;
        let reply = reply.and_then(Value::extract_error);
        read(reply.map_err(|error| Error::of(&self.node, &error))?)
    }

    /// Sends commands with nothing between them. The first error among the replies is the result.
    pub async fn query_all(&self, commands: &Pipeline) -> Result<Vec<Value>> {
        let replies = self.inner.clone().send_packed_commands(commands, 0, commands.len()).await;
        let replies = replies.and_then(|all| all.into_iter().map(Value::extract_error).collect());
        replies.map_err(|error| Error::of(&self.node, &error))
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        // The driver would wait for ever for the replies of a server that has gone silent.
        self.driver.abort();
    }
}

pub fn read<T: FromRedisValue>(reply: Value) -> Result<T> {
    T::from_redis_value(reply).map_err(|error| Error::Unreadable(error.to_string()))
}

/// The end of the time that one call has.
#[derive(Clone, Copy)]
pub struct Deadline {
    at: Instant,
    allowed: Duration,
}

impl Deadline {
    pub fn after(allowed: Duration) -> Self {
        Self { at: Instant::now() + allowed, allowed }
    }

    pub fn allows(self, pause: Duration) -> bool {
        Instant::now() + pause < self.at
    }

    pub async fn bound<T>(self, node: &Node, work: impl Future<Output = Result<T>>) -> Result<T> {
        timeout_at(self.at, work).await.unwrap_or_else(|_| {
            Err(Error::unreachable(node, format!("no answer within {:?}", self.allowed)))
        })
    }
}

trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

fn info(login: &Login) -> RedisConnectionInfo {
    let mut info = RedisConnectionInfo::default().set_db(login.database.into());
    if let Some(user) = &login.user {
        info = info.set_username(user);
    }
    if let Some(password) = &login.password {
        info = info.set_password(password);
    }
    info.set_lib_name("laterq", env!("CARGO_PKG_VERSION"))
}
