//! Sending commands to the right primary.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use redis::aio::PubSub;
use redis::{Cmd, FromRedisValue, Value, cmd};
use tokio::sync::OnceCell;

use crate::dial::{Connection, Deadline, Dialer, read};
use crate::pool::{Pool, Pooled};
use crate::routes::Routes;
use crate::script::command_bytes;
use crate::{Address, Call, Error, Node, Result, Script, slot};

/// Before a command that a migrating slot turned away is sent again.
const RETRY_PAUSE: Duration = Duration::from_millis(10);

/// One connection to each primary, made when it is first needed. Clones share them.
#[derive(Clone)]
pub struct Link {
    servers: Arc<Servers>,
    connections: Arc<Mutex<HashMap<Node, Pending<Connection>>>>,
    pool: Option<Arc<Pool>>,
    timeout: Duration,
}

impl Link {
    /// Reads the TLS files, but does not connect yet.
    pub fn new(address: Address) -> Result<Self> {
        let timeout = address.timeout();
        let servers = Servers {
            dialer: Arc::new(Dialer::new(&address)?),
            address: Arc::new(address),
            routes: Mutex::default(),
            known: Mutex::default(),
            connections_made: AtomicU64::new(0),
        };
        Ok(Self { servers: Arc::new(servers), connections: Arc::default(), pool: None, timeout })
    }

    pub fn address(&self) -> &Address {
        &self.servers.address
    }

    /// A link with connections of its own, for commands that block for up to `blocking`.
    pub fn dedicated(&self, blocking: Duration) -> Self {
        let timeout = self.address().timeout() + blocking;
        Self { servers: self.servers.clone(), connections: Arc::default(), pool: None, timeout }
    }

    /// A link on which each command has a connection to itself, of up to `size` to each primary.
    pub fn pooled(&self, size: usize) -> Self {
        Self { pool: Some(Arc::new(Pool::new(size))), ..self.clone() }
    }

    /// It has grown by the time that a command reaches a server that is new, or was restarted.
    pub fn connections_made(&self) -> u64 {
        self.servers.connections_made.load(Ordering::SeqCst)
    }

    /// Sends a command to the primary that holds `key`.
    pub async fn query<T: FromRedisValue>(
        &self,
        key: impl AsRef<[u8]>,
        command: &Cmd,
    ) -> Result<T> {
        read(self.send(slot(key), Request { command, script: None, then: None }).await?.0)
    }

    pub async fn run<T: FromRedisValue>(&self, call: &Call<'_>) -> Result<T> {
        read(self.send(call.slot, Request::of(call, None)).await?.0)
    }

    /// Runs a script and then a command on the same connection, as `WAIT` needs.
    pub async fn run_then<T: FromRedisValue, U: FromRedisValue>(
        &self,
        call: &Call<'_>,
        then: &Cmd,
    ) -> Result<(T, U)> {
        let (first, second) = self.send(call.slot, Request::of(call, Some(then))).await?;
        Ok((read(first)?, read(second)?))
    }

    pub async fn primaries(&self) -> Result<Vec<Node>> {
        Ok(self.servers.routes(Deadline::after(self.timeout)).await?.primaries())
    }

    /// The primary that holds `key`, as far as is known.
    pub async fn primary(&self, key: impl AsRef<[u8]>) -> Result<Node> {
        self.servers.primary(slot(key), Deadline::after(self.timeout)).await
    }

    /// Sends a command without keys, such as `INFO`, to one node.
    pub async fn query_at<T: FromRedisValue>(&self, node: &Node, command: &Cmd) -> Result<T> {
        let request = Request { command, script: None, then: None };
        read(self.send_to(node, request, false, Deadline::after(self.timeout)).await?.0)
    }

    /// A new connection that listens on a channel. It does not connect again by itself.
    pub async fn subscribe(&self, node: &Node, channel: &str) -> Result<PubSub> {
        let subscribing = self.servers.dialer.subscribe(node, &self.address().login, channel);
        Deadline::after(self.timeout).bound(node, subscribing).await
    }

    /// Asks again who the primaries are, since one that was cut off does not know of its successor.
    pub async fn refresh(&self) -> Result<()> {
        let routes = self.servers.discover(Deadline::after(self.timeout)).await?;
        *self.servers.routes.lock() = Arc::new(OnceCell::from(Ok(routes)));
        Ok(())
    }

    async fn send(&self, slot: u16, request: Request<'_>) -> Result<(Value, Value)> {
        let deadline = Deadline::after(self.timeout);
        let mut node = self.servers.primary(slot, deadline).await?;
        let (mut asking, mut turned_away) = (false, false);
        loop {
            let error = match self.send_to(&node, request, asking, deadline).await {
                Err(error) => error,
                replies => return replies,
            };
            let Error::Refused { code, detail } = &error else { return Err(error) };
            let named = detail.rsplit(' ').next().and_then(Node::parse);
            let next = match (code.as_str(), named) {
                ("MOVED" | "ASK", Some(mut named)) if self.address().is_cluster() => {
                    if code == "MOVED" {
                        self.servers.forget_routes();
                    }
                    if named.host.is_empty() {
                        named.host = node.host;
                    }
                    named
                }
                ("TRYAGAIN", _) => self.servers.primary(slot, deadline).await?,
                // A primary that became a replica; a script fails at its first write.
                ("READONLY", _) if !turned_away => self.servers.primary(slot, deadline).await?,
                _ => return Err(error),
            };
            if !deadline.allows(2 * RETRY_PAUSE) {
                return Err(error);
            }
            if std::mem::replace(&mut turned_away, true) {
                tokio::time::sleep(RETRY_PAUSE).await;
            }
            (node, asking) = (next, code == "ASK");
        }
    }

    async fn send_to(
        &self,
        node: &Node,
        request: Request<'_>,
        asking: bool,
        deadline: Deadline,
    ) -> Result<(Value, Value)> {
        let pending = self.connection_to(node);
        let exchange = async {
            match &self.pool {
                Some(pool) => {
                    Box::pin(self.send_alone(pool, &pending, node, request, asking)).await
                }
                None => request.send(self.connect(&pending, node).await?, asking).await,
            }
        };
        let replies = deadline.bound(node, exchange).await;
        if let Err(error) = &replies
            && matches!(error.code(), None | Some("READONLY" | "MASTERDOWN" | "CLUSTERDOWN"))
        {
            match &self.pool {
                Some(pool) => pool.close_idle(node),
                None => self.connections.lock().retain(|_, other| !Arc::ptr_eq(other, &pending)),
            }
            self.servers.forget_routes();
        }
        replies
    }

    async fn send_alone(
        &self,
        pool: &Pool,
        shared: &Pending<Connection>,
        node: &Node,
        request: Request<'_>,
        asking: bool,
    ) -> Result<(Value, Value)> {
        let _place = pool.enter(node).await;
        let mut pooled = match pool.take(node) {
            Some(pooled) => pooled,
            None => {
                // A server that hangs would otherwise get a new connection from every retry.
                self.connect(shared, node).await?.query::<Value>(&cmd("PING")).await?;
                let connection = self.servers.dialer.connect(node, &self.address().login).await?;
                Pooled { connection, peak_bytes: 0 }
            }
        };
        let replies = request.send(&pooled.connection, asking).await;
        let replied_bytes = replies.as_ref().map_or(0, |(reply, _)| reply_bytes(reply));
        pooled.peak_bytes = pooled.peak_bytes.max(command_bytes(request.command) + replied_bytes);
        pool.put_back(pooled);
        replies
    }

    async fn connect<'a>(
        &self,
        pending: &'a Pending<Connection>,
        node: &Node,
    ) -> Result<&'a Connection> {
        if let Some(Ok(connection)) = pending.get() {
            return Ok(connection);
        }
        let (servers, node) = (self.servers.clone(), node.clone());
        let deadline = Deadline::after(self.timeout);
        let dial = async move {
            let dialing = servers.dialer.connect(&node, &servers.address.login);
            let connection = deadline.bound(&node, dialing).await?;
            servers.connections_made.fetch_add(1, Ordering::SeqCst);
            Ok(connection)
        };
        Box::pin(attempt(pending, dial)).await
    }

    fn connection_to(&self, node: &Node) -> Pending<Connection> {
        let mut connections = self.connections.lock();
        let is_usable = |pending: &&Pending<Connection>| {
            pending.get().is_none_or(|made| made.as_ref().is_ok_and(Connection::is_open))
        };
        if let Some(pending) = connections.get(node).filter(is_usable) {
            return pending.clone();
        }
        connections.retain(|_, pending| is_usable(&&*pending));
        connections.entry(node.clone()).or_default().clone()
    }
}

/// Callers that need the same thing at once share one attempt to make it, and its failure.
type Pending<T> = Arc<OnceCell<Result<T>>>;

/// The attempt outlives its callers, so that those who give up and come again start no new one.
async fn attempt<T: Send + Sync + 'static>(
    pending: &Pending<T>,
    make: impl Future<Output = Result<T>> + Send + 'static,
) -> Result<&T> {
    if !pending.initialized() {
        let pending = pending.clone();
        _ = tokio::spawn(async move { _ = pending.get_or_init(|| make).await }).await;
    }
    let made = pending.get().ok_or_else(|| Error::Unreadable("none, as laterq stops".into()))?;
    made.as_ref().map_err(Error::clone)
}

/// What the links to one address share.
struct Servers {
    address: Arc<Address>,
    dialer: Arc<Dialer>,
    routes: Mutex<Pending<Arc<Routes>>>,
    /// The primaries last heard of, to ask when those of the URL are gone.
    known: Mutex<Vec<Node>>,
    connections_made: AtomicU64,
}

impl Servers {
    async fn primary(self: &Arc<Self>, slot: u16, deadline: Deadline) -> Result<Node> {
        let primary = self.routes(deadline).await?.primary(slot).cloned();
        primary.ok_or_else(|| Error::Unreadable("a list of slots without a primary".into()))
    }

    async fn routes(self: &Arc<Self>, deadline: Deadline) -> Result<Arc<Routes>> {
        let pending = {
            let mut routes = self.routes.lock();
            match routes.get() {
                Some(Ok(routes)) => return Ok(routes.clone()),
                Some(Err(_)) => *routes = Pending::default(),
                None => {}
            }
            routes.clone()
        };
        let servers = self.clone();
        Box::pin(attempt(&pending, async move { servers.discover(deadline).await })).await.cloned()
    }

    async fn discover(&self, deadline: Deadline) -> Result<Arc<Routes>> {
        let known = self.known.lock().clone();
        let routes = Routes::discover(&self.address, &self.dialer, known, deadline).await?;
        *self.known.lock() = routes.primaries();
        Ok(Arc::new(routes))
    }

    fn forget_routes(&self) {
        let mut routes = self.routes.lock();
        if routes.initialized() {
            *routes = Pending::default();
        }
    }
}

#[derive(Clone, Copy)]
struct Request<'a> {
    command: &'a Cmd,
    script: Option<&'a Script>,
    then: Option<&'a Cmd>,
}

impl<'a> Request<'a> {
    fn of(call: &'a Call<'_>, then: Option<&'a Cmd>) -> Self {
        Self { command: &call.command, script: Some(call.script), then }
    }

    async fn send(self, connection: &Connection, asking: bool) -> Result<(Value, Value)> {
        loop {
            match (self.send_once(connection, asking).await, self.script) {
                (Err(error), Some(script)) if error.code() == Some("NOSCRIPT") => {
                    let mut load = cmd("SCRIPT");
                    connection.query::<Value>(load.arg("LOAD").arg(&script.source)).await?;
                }
                (replies, _) => return replies,
            }
        }
    }

    async fn send_once(self, connection: &Connection, asking: bool) -> Result<(Value, Value)> {
        if !asking && self.then.is_none() {
            return Ok((connection.query(self.command).await?, Value::Nil));
        }
        let mut commands = redis::pipe();
        if asking {
            commands.cmd("ASKING");
        }
        for command in [self.command].into_iter().chain(self.then) {
            commands.add_command(command.clone());
        }
        let mut replies = connection.query_all(&commands).await?.into_iter().skip(asking.into());
        Ok((replies.next().unwrap_or_default(), replies.next().unwrap_or_default()))
    }
}

fn reply_bytes(reply: &Value) -> usize {
    match reply {
        Value::BulkString(bytes) => bytes.len(),
        Value::Array(items) => items.iter().map(reply_bytes).sum(),
        _ => 0,
    }
}
