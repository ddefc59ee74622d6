use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use laterq_api::{Clock, Liveness, MoveClock};

use crate::outbox::Outbox;
use crate::time::span_text;
use crate::transport::{InProcess, Route};
use crate::{Backup, Moment, NodeList, Pages, Readiness, Result, Span, Time, Topic, TopicInfo};

/// A laterq server. Clones are cheap, and share one pool of connections.
#[derive(Debug, Clone)]
pub struct Client {
    root: Route,
    outbox: Arc<Outbox>,
}

/// A [`Client`] with a token, a private certificate authority, another timeout or retries.
#[derive(Clone)]
#[must_use]
pub struct ClientBuilder {
    pub(crate) url: String,
    pub(crate) token: Option<String>,
    pub(crate) ca_cert: Option<Vec<u8>>,
    pub(crate) timeout: Duration,
    pub(crate) retry_for: Duration,
}

impl Client {
    /// A client for a URL such as `http://127.0.0.1:7460`. It connects at the first call.
    ///
    /// For nodes that share a store, give their URLs with commas between them.
    pub fn new(url: impl AsRef<str>) -> Result<Self> {
        Self::builder(url).build()
    }

    /// Starts a client with options.
    pub fn builder(url: impl AsRef<str>) -> ClientBuilder {
        let url = url.as_ref().to_owned();
        let timeout = Duration::from_secs(60);
        ClientBuilder { url, token: None, ca_cert: None, timeout, retry_for: Duration::ZERO }
    }

    /// For `laterq-broker`.
    #[doc(hidden)]
    pub fn in_process(broker: Arc<dyn InProcess>) -> Self {
        Self { root: Route::in_process(broker), outbox: Outbox::new(Duration::ZERO, Duration::MAX) }
    }

    /// A handle on a topic, which need not exist yet.
    pub fn topic(&self, name: impl AsRef<str>) -> Topic {
        Topic::new(self.v1("topics").join_name("topic", name.as_ref()), self.outbox.clone())
    }

    /// All topics, by name.
    pub fn topics(&self) -> Pages<TopicInfo> {
        Pages::new(self.v1("topics"))
    }

    /// The server's time.
    pub async fn now(&self) -> Result<Time> {
        Ok(self.v1("clock").get::<Clock>().await?.now)
    }

    /// Moves the clock of a server started with `--test-clock` forward, and gives its new time.
    pub async fn advance_clock(&self, by: impl Into<Span>) -> Result<Time> {
        self.move_clock(MoveClock { advance: Some(span_text(by)), set: None }).await
    }

    /// Sets the clock of a server started with `--test-clock`, and gives its new time.
    pub async fn set_clock(&self, to: impl Into<Moment>) -> Result<Time> {
        self.move_clock(MoveClock { advance: None, set: Some(to.into().into()) }).await
    }

    /// Succeeds if the server's process answers.
    pub async fn alive(&self) -> Result<()> {
        self.root.join("healthz").get::<Liveness>().await.map(drop)
    }

    /// Succeeds if the server can serve, and says on which store.
    pub async fn ready(&self) -> Result<Readiness> {
        self.root.join("readyz").get().await
    }

    /// The running nodes of a replicated set, and the size of its journal. Any other server has none.
    pub async fn nodes(&self) -> Result<NodeList> {
        self.v1("nodes").get().await
    }

    /// Starts downloading a copy of all that the server has confirmed so far.
    pub async fn backup(&self) -> Result<Backup> {
        self.v1("backup").download().await
    }

    async fn move_clock(&self, change: MoveClock) -> Result<Time> {
        Ok(self.v1("clock").post::<Clock>(&change).await?.now)
    }

    fn v1(&self, segment: &str) -> Route {
        self.root.join("v1").join(segment)
    }
}

impl ClientBuilder {
    /// Sent as `Authorization: Bearer TOKEN`.
    pub fn token(mut self, token: impl Into<String>) -> Self {
        self.token = Some(token.into());
        self
    }

    /// Trusts the certificates in this PEM text, instead of the system's.
    pub fn ca_cert(mut self, pem: impl Into<Vec<u8>>) -> Self {
        self.ca_cert = Some(pem.into());
        self
    }

    /// How long a call may take, beyond the `wait` of a receive. 60 seconds by default.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = timeout;
        self
    }

    /// For how long a send or a [`cancel_key`](Topic::cancel_key) is repeated after a
    /// [retryable](crate::Error::is_retryable) failure. By default it is not.
    ///
    /// Each message without a `dedup_id` then gets one of the client's, so that it is stored once.
    /// Keep the time below the topic's `dedup_window`.
    pub fn retry_for(mut self, retry_for: Duration) -> Self {
        self.retry_for = retry_for;
        self
    }

    /// Fails on a URL, token or certificate that cannot be used.
    pub fn build(self) -> Result<Client> {
        Ok(Client { outbox: Outbox::new(self.retry_for, self.timeout), root: Route::root(self)? })
    }
}

/// Leaves out the token.
impl fmt::Debug for ClientBuilder {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("ClientBuilder").field("url", &self.url).finish_non_exhaustive()
    }
}
