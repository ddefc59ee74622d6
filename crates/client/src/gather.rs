//! Letting concurrent calls share requests.
//!
//! Each kind of call has one request under way at a time for each topic or group. That keeps the
//! order of the calls, and lets a batch grow with the load without a timer.

use std::collections::{HashMap, HashSet, VecDeque};
use std::hash::{Hash, Hasher};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::runtime::{self, Handle};
use tokio::sync::oneshot;
use tokio::time::{Instant, timeout_at};

use crate::reply::origin;
use crate::retry::Backoff;
use crate::transport::Route;
use crate::{Error, Result};

const BATCH_ENTRIES: usize = 1000;
const BATCH_BYTES: usize = 1 << 20;

/// What calls must have in common to share a request.
pub(crate) trait Kind: Clone + Eq + Hash + Send + Sync + 'static {
    /// What each call adds to the request.
    type Entry: AsRef<[u8]> + Send + Sync;
    type Answer: Send;
    /// The last segment of the request's path.
    const ACTION: &str;
    /// Keeps equal entries apart, where the server would answer them as one.
    const DISTINCT: bool;

    /// Gives an answer for each entry, or `None` if only smaller requests can tell them apart.
    fn post(
        &self,
        route: &Route,
        entries: &[&Self::Entry],
    ) -> impl Future<Output = Result<Option<Vec<Self::Answer>>>> + Send;
}

/// One client's calls of one type.
pub(crate) struct Gatherer<K: Kind> {
    /// A line has an entry for as long as it has a [`Turn`].
    queues: Mutex<Queues<K>>,
    retry_for: Duration,
    /// How long a caller waits in all.
    patience: Duration,
}

type Queues<K> = HashMap<Line<K>, VecDeque<Waiting<K>>>;

impl<K: Kind> Gatherer<K> {
    pub fn new(retry_for: Duration, timeout: Duration) -> Arc<Self> {
        let patience = timeout.saturating_add(retry_for);
        Arc::new(Self { queues: Mutex::default(), retry_for, patience })
    }

    /// `owner` is the route of the topic or the group.
    pub async fn call(
        self: &Arc<Self>,
        owner: &Arc<Route>,
        kind: K,
        entry: K::Entry,
    ) -> Result<K::Answer> {
        let (url, since, (reply, answer)) = (owner.url()?, Instant::now(), oneshot::channel());
        let waiting = Waiting { entry, reply, since, runtime: Handle::current() };
        if let Some(line) = self.enqueue(Line { owner: owner.clone(), kind }, waiting) {
            let route = Arc::new(owner.join(K::ACTION).retried_for(self.retry_for));
            Turn::start(self.clone(), line, route, &Handle::current());
        }
        let lost = |source| Error::NoAnswer { url: origin(url), source };
        let answer = match since.checked_add(self.patience) {
            Some(end) => timeout_at(end, answer).await.map_err(|elapsed| lost(elapsed.into()))?,
            None => answer.await,
        };
        answer.map_err(|abandoned| lost(abandoned.into()))?
    }

    /// Gives the line back if it was idle, so that the caller must start a turn.
    fn enqueue(&self, line: Line<K>, waiting: Waiting<K>) -> Option<Line<K>> {
        let mut queues = self.queues();
        if let Some(queue) = queues.get_mut(&line) {
            // While the server is away, callers that gave up would pile up here.
            forget_those_who_left(queue);
            queue.push_back(waiting);
            return None;
        }
        queues.insert(line.clone(), [waiting].into());
        Some(line)
    }

    fn queues(&self) -> MutexGuard<'_, Queues<K>> {
        self.queues.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Equal for calls that can share a request.
#[derive(Clone)]
struct Line<K> {
    owner: Arc<Route>,
    kind: K,
}

impl<K> Line<K> {
    fn name(&self) -> (Option<&str>, &K) {
        (self.owner.url().ok().map(|url| url.path()), &self.kind)
    }
}

impl<K: Eq> PartialEq for Line<K> {
    fn eq(&self, other: &Self) -> bool {
        self.name() == other.name()
    }
}

impl<K: Eq> Eq for Line<K> {}

impl<K: Hash> Hash for Line<K> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name().hash(state);
    }
}

struct Waiting<K: Kind> {
    entry: K::Entry,
    reply: oneshot::Sender<Result<K::Answer>>,
    since: Instant,
    /// The caller's, which runs for as long as the caller waits. Another caller's may not.
    runtime: Handle,
}

/// The right to send a line's next batch. It is passed on when dropped, also by a runtime that ends.
struct Turn<K: Kind> {
    gatherer: Arc<Gatherer<K>>,
    line: Line<K>,
    route: Arc<Route>,
    /// The runtime that this turn was given to, until it has been seen to work.
    untried: Option<runtime::Id>,
}

impl<K: Kind> Turn<K> {
    fn start(gatherer: Arc<Gatherer<K>>, line: Line<K>, route: Arc<Route>, runtime: &Handle) {
        runtime.spawn(Self { gatherer, line, route, untried: Some(runtime.id()) }.take());
    }

    async fn take(mut self) {
        self.untried = None;
        // The callers that the last batch answered get to join this one.
        tokio::task::yield_now().await;
        let (mut parts, mut backoff) = (vec![self.next_batch()], Backoff::new());
        while let Some(mut part) = parts.pop() {
            part.retain(|waiting| !waiting.reply.is_closed());
            match self.post(&mut part).await {
                None => {}
                Some(Ok(Some(answers))) => {
                    for (waiting, answer) in part.into_iter().zip(answers) {
                        _ = waiting.reply.send(Ok(answer));
                    }
                }
                // After these two, nothing was changed, and the fault may be one entry's.
                Some(Err(error))
                    if part.len() == 1 || !matches!(error.status(), Some(400 | 413)) =>
                {
                    let patience =
                        if error.is_retryable() { self.gatherer.retry_for } else { Duration::ZERO };
                    let left = |it: &Waiting<K>| patience.saturating_sub(it.since.elapsed());
                    let retry_after = error.retry_after();
                    let (failed, again): (Vec<_>, Vec<_>) =
                        part.into_iter().partition(|waiting| left(waiting) <= retry_after);
                    fail(failed, error);
                    if let Some(oldest) = again.first() {
                        backoff.pause(retry_after, left(oldest)).await;
                        parts.push(again);
                    }
                }
                Some(Ok(None) | Err(_)) => {
                    parts.push(part.split_off(part.len() / 2));
                    parts.push(part);
                }
            }
        }
    }

    fn next_batch(&self) -> Vec<Waiting<K>> {
        let mut queues = self.gatherer.queues();
        let Some(queue) = queues.get_mut(&self.line) else { return Vec::new() };
        let (mut bytes, mut seen) = (0, HashSet::new());
        let entries = queue.iter().take(BATCH_ENTRIES).map(|waiting| waiting.entry.as_ref());
        let fitting = entries.take_while(|&entry| {
            bytes += entry.len() + 1;
            bytes < BATCH_BYTES && (!K::DISTINCT || seen.insert(entry))
        });
        let count = fitting.count().max(1).min(queue.len());
        queue.drain(..count).collect()
    }

    /// `None` once nobody waits for the answer: a dead connection must not hold up later calls.
    async fn post(&self, part: &mut [Waiting<K>]) -> Option<Result<Option<Vec<K::Answer>>>> {
        let (since, node) = (part.first()?.since, self.route.node());
        let (entries, replies): (Vec<_>, Vec<_>) =
            part.iter_mut().map(|waiting| (&waiting.entry, &mut waiting.reply)).unzip();
        let all_left = async {
            for reply in replies {
                reply.closed().await;
            }
        };
        tokio::select! {
            biased;
            () = all_left => {}
            result = self.line.kind.post(&self.route, &entries) => return Some(result),
        }
        // The callers' time can end before the request's own, which would have left a node that hangs.
        if since.elapsed() >= self.gatherer.patience {
            self.route.leave(node);
        }
        None
    }
}

impl<K: Kind> Drop for Turn<K> {
    fn drop(&mut self) {
        let mut queues = self.gatherer.queues();
        let Some(queue) = queues.get_mut(&self.line) else { return };
        // A runtime that is ending drops each new turn unstarted, so its callers cannot have one.
        if let Some(ending) = self.untried {
            queue.retain(|waiting| waiting.runtime.id() != ending);
        }
        forget_those_who_left(queue);
        let Some(runtime) = queue.front().map(|next| next.runtime.clone()) else {
            queues.remove(&self.line);
            return;
        };
        drop(queues);
        Self::start(self.gatherer.clone(), self.line.clone(), self.route.clone(), &runtime);
    }
}

fn forget_those_who_left<K: Kind>(queue: &mut VecDeque<Waiting<K>>) {
    while queue.pop_front_if(|first| first.reply.is_closed()).is_some() {}
}

fn fail<K: Kind>(mut failed: Vec<Waiting<K>>, error: Error) {
    let Some(last) = failed.pop() else { return };
    for waiting in failed {
        _ = waiting.reply.send(Err(error.copy()));
    }
    _ = last.reply.send(Err(error));
}
