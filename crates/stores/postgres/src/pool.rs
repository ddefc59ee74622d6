//! The connections for calls: how many there are, whose turn it is, and the memory that they keep.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, watch};
use tokio::time::timeout;
use tokio_postgres::Row;

use crate::arguments::Argument;
use crate::connection::{Connection, Failure, Route};

pub(crate) struct Pool {
    size: usize,
    slots: Arc<Semaphore>,
    /// A topic's first call needs only a slot. Its further ones need one of these permits too, so
    /// blocked topics leave a quarter of the slots, less one for each further topic, to the others.
    further_calls: Arc<Semaphore>,
    first_calls: Mutex<HashMap<String, Weak<Semaphore>>>,
    idle: Mutex<Vec<Pooled>>,
    /// The bytes that large buffers may still take.
    buffers: Arc<Semaphore>,
    /// Where the node has last found the primary.
    route: watch::Sender<Option<Arc<Route>>>,
}

impl Pool {
    pub fn new(size: usize) -> Self {
        Self {
            size,
            slots: Semaphore::new(size).into(),
            further_calls: Semaphore::new((size * 3 / 4).saturating_sub(1)).into(),
            first_calls: Mutex::default(),
            idle: Mutex::default(),
            buffers: Semaphore::new(LARGE_BUFFER_BYTES).into(),
            route: watch::Sender::new(None),
        }
    }

    /// Waits for the topic's turn.
    pub async fn lend(&self, topic: &str) -> Result<Loan<'_>, Failure> {
        let closed = |_| Failure::Closed;
        let turn = tokio::select! {
            biased;
            turn = self.first_call_of(topic).acquire_owned() => turn,
            turn = self.further_calls.clone().acquire_owned() => turn,
        };
        let permits =
            [turn.map_err(closed)?, self.slots.clone().acquire_owned().await.map_err(closed)?];
        let mut renewal = self.route.subscribe();
        let route = renewal.borrow_and_update().clone().ok_or(Failure::Closed)?;
        let is_open = |it: &Pooled| !it.connection.client.is_closed();
        let idle = std::iter::from_fn(|| self.idle.lock().pop()).find(is_open);
        let pooled = match idle {
            Some(pooled) => pooled,
            None => Pooled::new(Connection::open(&route).await?),
        };
        Ok(Loan { pool: self, held: Some((pooled, permits)), renewal, is_sound: false })
    }

    /// Has all further calls use new connections, on this route.
    pub fn renew(&self, route: Arc<Route>) {
        let mut idle = self.idle.lock();
        self.route.send_replace(Some(route));
        idle.clear();
    }

    /// Gives back large buffers that nothing has needed for a while.
    pub fn trim(&self) {
        self.idle.lock().retain(|it| it.large.is_none() || it.filled_at.elapsed() < UNNEEDED_AFTER);
    }

    /// Calls under way are finished.
    pub fn close(&self) {
        self.slots.close();
        self.idle.lock().clear();
    }

    pub fn is_closed(&self) -> bool {
        self.slots.is_closed()
    }

    fn first_call_of(&self, topic: &str) -> Arc<Semaphore> {
        let mut first_calls = self.first_calls.lock();
        if let Some(turn) = first_calls.get(topic).and_then(Weak::upgrade) {
            return turn;
        }
        if first_calls.len() == first_calls.capacity() {
            first_calls.retain(|_, turn| turn.strong_count() > 0);
        }
        let turn = Arc::new(Semaphore::new(1));
        first_calls.insert(topic.to_owned(), Arc::downgrade(&turn));
        turn
    }

    /// Only closing a connection frees its buffers. So one is kept if they are small, or fit.
    fn may_keep(&self, pooled: &mut Pooled) -> bool {
        let bytes = buffer_bytes(pooled.most_sent, pooled.most_received);
        let charged = pooled.large.as_ref().map_or(0, OwnedSemaphorePermit::num_permits);
        if bytes <= charged.max(SMALL_BUFFER_BYTES / self.size) {
            return true;
        }
        pooled.large = None;
        let bytes = bytes.try_into().unwrap_or(u32::MAX);
        pooled.large = self.buffers.clone().try_acquire_many_owned(bytes).ok();
        pooled.large.is_some()
    }
}

/// A connection whose call has failed or was dropped is not lent again: it may be dead, still busy,
/// or lead to a server that has stopped being the primary. It keeps its slot until the server lets go.
pub(crate) struct Loan<'a> {
    pool: &'a Pool,
    held: Option<(Pooled, [OwnedSemaphorePermit; 2])>,
    renewal: watch::Receiver<Option<Arc<Route>>>,
    is_sound: bool,
}

impl Loan<'_> {
    pub async fn query(
        mut self,
        sql: &str,
        arguments: &[&dyn Argument],
    ) -> Result<Vec<Row>, Failure> {
        let (pooled, _) = self.held.as_mut().expect("it is held until the loan is dropped");
        let reply = pooled.connection.query(sql, arguments).await;
        let sent = arguments.iter().map(|it| it.bytes()).sum();
        pooled.note(sent, reply.iter().flatten().map(Row::raw_size_bytes).sum());
        let is_refusal = |code: &str| code.starts_with("LQ") || code == LOCK_TIMEOUT;
        self.is_sound = reply.as_ref().err().is_none_or(|it| it.code().is_some_and(is_refusal));
        reply
    }
}

impl Drop for Loan<'_> {
    fn drop(&mut self) {
        let Some((mut pooled, permits)) = self.held.take() else { return };
        if self.is_sound {
            let mut idle = self.pool.idle.lock();
            let is_current = self.renewal.has_changed().is_ok_and(|is_renewed| !is_renewed);
            if is_current && !self.pool.is_closed() && self.pool.may_keep(&mut pooled) {
                idle.push(pooled);
            }
        } else if let Ok(runtime) = Handle::try_current() {
            runtime.spawn(abandon(pooled, permits, self.renewal.clone()));
        }
    }
}

/// What all connections together keep without being counted, and what they may keep beyond that.
const SMALL_BUFFER_BYTES: usize = 24 << 20;
const LARGE_BUFFER_BYTES: usize = 56 << 20;
const UNNEEDED_AFTER: Duration = Duration::from_secs(10);
const LOCK_TIMEOUT: &str = "55P03";
const LAST_CHANCE: Duration = Duration::from_secs(5);

struct Pooled {
    connection: Connection,
    most_sent: usize,
    most_received: usize,
    large: Option<OwnedSemaphorePermit>,
    /// When a call last used a good part of its buffers.
    filled_at: Instant,
}

impl Pooled {
    fn new(connection: Connection) -> Self {
        Self { connection, most_sent: 0, most_received: 0, large: None, filled_at: Instant::now() }
    }

    fn note(&mut self, sent: usize, received: usize) {
        self.most_sent = self.most_sent.max(sent);
        self.most_received = self.most_received.max(received);
        if buffer_bytes(sent, received) * 4 >= buffer_bytes(self.most_sent, self.most_received) {
            self.filled_at = Instant::now();
        }
    }
}

/// A request is built in a buffer that doubles, and copied to another. A reply's buffer doubles.
fn buffer_bytes(sent: usize, received: usize) -> usize {
    3 * sent + 2 * received
}

async fn abandon(
    pooled: Pooled,
    permits: [OwnedSemaphorePermit; 2],
    mut renewal: watch::Receiver<Option<Arc<Route>>>,
) {
    let mut ending = std::pin::pin!(pooled.connection.abandon());
    tokio::select! {
        () = &mut ending => return,
        _ = renewal.changed() => drop(permits),
    }
    // The server that it leads to may be gone for good, so the next one does not wait for it.
    _ = timeout(LAST_CHANCE, ending).await;
}
