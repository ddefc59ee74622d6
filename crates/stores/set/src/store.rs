//! The [`Store`] of a node: each call goes to whichever node leads.

use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use async_trait::async_trait;
use laterq_core::journal::Journal;
use laterq_core::*;
use laterq_embedded::{Member, Options};
use laterq_remote::StoreClock;
use parking_lot::Mutex;
use rustls::ServerConfig;
use tokio::net::TcpStream;
use tokio::runtime::Handle;
use tokio::sync::watch;
use tokio::task::spawn_blocking;

use crate::address::Address;
use crate::handshake::{self, Credentials};
use crate::node::{Node, Route, Status, Way};
use crate::{copies, follower, membership};

const CATCH_UP_PAUSE: Duration = Duration::from_millis(20);

/// Dropping it without closing it is as safe as a crash.
pub struct SetStore {
    node: Arc<Node>,
    has_test_clock: bool,
    member: Mutex<Option<MemberThread>>,
}

struct MemberThread {
    stop: mpsc::Sender<()>,
    thread: JoinHandle<Result<()>>,
}

impl SetStore {
    /// Joins the journal's set, or founds it, and returns once there is a leader to call, and this
    /// node could take over from it. So a rolling restart never stops the only node with all the data.
    /// Connections to `address` that are [from a node](crate::is_from_node) must go to [`Self::accept`].
    pub async fn open(
        options: Options,
        journal: Arc<dyn Journal>,
        address: &Address,
    ) -> Result<Self> {
        let (url, has_test_clock) = (address.to_string(), options.test_clock);
        let (new_secret, own_url) = (handshake::random().map_err(failed)?, url.clone());
        let joined = spawn_blocking(move || Member::join(options, journal, own_url, new_secret));
        let member = joined.await.map_err(failed)?.map_err(failed)?;
        let node = Arc::new(Node {
            url,
            secret: member.secret(),
            route: watch::Sender::new(Route::leaderless()),
            clock: StoreClock::new(None),
            watcher: Arc::default(),
            status: Mutex::new(Status::of(&member)),
        });

        let ((followed, changes), (stop, stopped)) = (watch::channel(None), mpsc::channel());
        tokio::spawn(follower::follow(node.clone(), changes));
        let (shared, runtime) = (node.clone(), Handle::current());
        let run = move || membership::run(member, &shared, &followed, &runtime, &stopped);
        let thread =
            thread::Builder::new().name("laterq-member".into()).spawn(run).map_err(failed)?;
        let store =
            Self { node, has_test_clock, member: Mutex::new(Some(MemberThread { stop, thread })) };

        loop {
            match store.node.way(&mut None).await.map(drop) {
                Ok(()) if store.node.status.lock().has_caught_up => return Ok(store),
                Ok(()) => tokio::time::sleep(CATCH_UP_PAUSE).await,
                Err(cause) if matches!(*store.node.route.borrow(), Route::Ended(_)) => {
                    return Err(cause);
                }
                Err(cause) => tracing::warn!(%cause, "waiting for a leader"),
            }
        }
    }

    /// Returns after the handshake, and goes on serving the follower in a task of its own.
    pub async fn accept(&self, stream: TcpStream, tls: Option<Arc<ServerConfig>>) {
        let Route::Here(leader) = self.node.route.borrow().clone() else { return };
        let credentials = Credentials { secret: self.node.secret, epoch: leader.epoch };
        match handshake::accept(stream, tls, credentials).await {
            Ok(stream) => drop(tokio::spawn(leader.serve(stream))),
            Err(error) => tracing::debug!(%error, "a node's handshake failed"),
        }
    }

    fn status<T>(&self, read: impl FnOnce(&(SetInfo, Health)) -> T) -> Result<T> {
        if let Route::Ended(cause) = &*self.node.route.borrow() {
            return Err(cause.clone());
        }
        self.node.status.lock().journal.as_ref().map(read).map_err(Error::clone)
    }
}

impl Drop for SetStore {
    fn drop(&mut self) {
        self.node.reroute(Route::Ended(Error::closed()), |_| true);
    }
}

/// A call that a leader has not begun is made again, on the next.
macro_rules! on_leader {
    ($set:ident.$method:ident($($argument:ident),*)) => {{
        let mut deadline = None;
        loop {
            match $set.node.way(&mut deadline).await? {
                Way::Here(turn) => break turn.store.$method($($argument),*).await,
                Way::Linked(link) => {
                    if let Some(reply) = link.call(stringify!($method), &($(&$argument,)*)).await? {
                        break Ok(reply);
                    }
                }
            }
        }
    }};
}

#[async_trait]
impl Store for SetStore {
    fn now(&self) -> Now {
        self.node.now()
    }

    async fn move_clock(&self, change: ClockMove) -> Result<Now> {
        if !self.has_test_clock {
            return Err(Error::no_test_clock());
        }
        on_leader!(self.move_clock(change))
    }

    fn watch(&self, listener: Listener) {
        self.node.watcher.set(listener);
    }

    /// A takeover is no outage, so this waits for one as a call does.
    async fn health(&self) -> Result<Health> {
        self.status(|_| ())?;
        self.node.way(&mut None).await?;
        self.status(|(_, health)| health.clone())
    }

    async fn measures(&self) -> Result<Vec<Measure>> {
        let SetInfo { nodes, journal_bytes } = self.status(|(set, _)| set.clone())?;
        let own = nodes.iter().find(|node| node.url == self.node.url);
        let (leads, lag_ms) = own.map_or((false, 0), |own| (own.is_leader, own.lag_ms));
        let folder = self.node.status.lock().folder.clone();
        let mut measures = folder.measures().await?;
        measures.extend([
            Measure::gauge("leader", "Whether this node leads its set.", u8::from(leads).into()),
            Measure::gauge("nodes", "The running nodes of the set.", nodes.len() as f64),
            Measure::gauge("lag_seconds", "How far this node is behind.", lag_ms as f64 / 1e3),
            Measure::gauge("journal_bytes", "The size of the journal.", journal_bytes as f64),
        ]);
        Ok(measures)
    }

    async fn set_info(&self) -> Result<Option<SetInfo>> {
        self.status(|(set, _)| Some(set.clone()))
    }

    async fn publish(
        &self,
        topic: &str,
        messages: Vec<NewMessage>,
        create: bool,
    ) -> Result<Vec<Published>> {
        on_leader!(self.publish(topic, messages, create))
    }

    async fn message(&self, topic: &str, id: &str) -> Result<Traced> {
        on_leader!(self.message(topic, id))
    }

    async fn messages(
        &self,
        topic: &str,
        filter: &MessageFilter,
        page: &PageRequest,
    ) -> Result<Page<Listed>> {
        on_leader!(self.messages(topic, filter, page))
    }

    async fn change(
        &self,
        topic: &str,
        selection: &Selection,
        action: ChangeAction,
        by: Option<&str>,
    ) -> Result<ChangeReport> {
        on_leader!(self.change(topic, selection, action, by))
    }

    async fn receive(&self, topic: &str, group: &str, request: Receive) -> Result<Received> {
        on_leader!(self.receive(topic, group, request))
    }

    async fn settle_by(
        &self,
        topic: &str,
        group: &str,
        receipts: Vec<String>,
        settlement: &Settlement,
        by: Option<&str>,
    ) -> Result<Settled> {
        on_leader!(self.settle_by(topic, group, receipts, settlement, by))
    }

    async fn tenants(
        &self,
        topic: &str,
        group: &str,
        page: &PageRequest,
    ) -> Result<Page<TenantCounts>> {
        on_leader!(self.tenants(topic, group, page))
    }

    async fn dead_letters(
        &self,
        topic: &str,
        group: &str,
        filter: &DeadFilter,
        page: &PageRequest,
    ) -> Result<Page<DeadLetter>> {
        on_leader!(self.dead_letters(topic, group, filter, page))
    }

    async fn resolve_dead_by(
        &self,
        topic: &str,
        group: &str,
        selection: &DeadSelection,
        action: DeadAction,
        by: Option<&str>,
    ) -> Result<u64> {
        on_leader!(self.resolve_dead_by(topic, group, selection, action, by))
    }

    async fn put_group_if(
        &self,
        topic: &str,
        group: &str,
        expected: &Expected<GroupSettings>,
        settings: GroupSettings,
    ) -> Result<GroupInfo> {
        on_leader!(self.put_group_if(topic, group, expected, settings))
    }

    async fn group(&self, topic: &str, group: &str) -> Result<GroupInfo> {
        on_leader!(self.group(topic, group))
    }

    async fn steer_group(&self, topic: &str, group: &str, steer: Steer) -> Result<GroupInfo> {
        on_leader!(self.steer_group(topic, group, steer))
    }

    async fn delete_group_if(
        &self,
        topic: &str,
        group: &str,
        expected: &Expected<GroupSettings>,
    ) -> Result<()> {
        on_leader!(self.delete_group_if(topic, group, expected))
    }

    async fn put_topic_if(
        &self,
        topic: &str,
        expected: &Expected<TopicSettings>,
        settings: TopicSettings,
    ) -> Result<TopicInfo> {
        on_leader!(self.put_topic_if(topic, expected, settings))
    }

    async fn topic(&self, topic: &str) -> Result<TopicInfo> {
        on_leader!(self.topic(topic))
    }

    async fn topics(&self, page: &PageRequest) -> Result<Page<TopicInfo>> {
        on_leader!(self.topics(page))
    }

    async fn delete_topic_if(&self, topic: &str, expected: &Expected<TopicSettings>) -> Result<()> {
        on_leader!(self.delete_topic_if(topic, expected))
    }

    async fn forecast(&self, topic: &str, buckets: Buckets) -> Result<Vec<u64>> {
        on_leader!(self.forecast(topic, buckets))
    }

    async fn save_schedule(
        &self,
        schedule: StoredSchedule,
        ticks: Vec<NewMessage>,
    ) -> Result<bool> {
        on_leader!(self.save_schedule(schedule, ticks))
    }

    async fn schedule(&self, topic: &str, name: &str) -> Result<StoredSchedule> {
        on_leader!(self.schedule(topic, name))
    }

    async fn schedules(&self, topic: &str, page: &PageRequest) -> Result<Page<StoredSchedule>> {
        on_leader!(self.schedules(topic, page))
    }

    async fn delete_schedule_if(
        &self,
        topic: &str,
        name: &str,
        revision: &Expected<u64>,
    ) -> Result<()> {
        on_leader!(self.delete_schedule_if(topic, name, revision))
    }

    async fn due_schedules(&self, limit: usize) -> Result<DueSchedules> {
        on_leader!(self.due_schedules(limit))
    }

    async fn checkpoint(&self, topic: &str, name: &str) -> Result<Checkpoint> {
        on_leader!(self.checkpoint(topic, name))
    }

    async fn save_checkpoint(
        &self,
        topic: &str,
        name: &str,
        checkpoint: Checkpoint,
        steps: Vec<Step>,
    ) -> Result<Applied> {
        on_leader!(self.save_checkpoint(topic, name, checkpoint, steps))
    }

    async fn dump(&self, topic: &str, page: &PageRequest) -> Result<Page<Dumped>> {
        on_leader!(self.dump(topic, page))
    }

    async fn restore(&self, topic: &str, items: Vec<Dumped>) -> Result<()> {
        on_leader!(self.restore(topic, items))
    }

    async fn upkeep(&self) -> Result<Option<Millis>> {
        on_leader!(self.upkeep())
    }

    async fn backup(&self) -> Result<Vec<BackupFile>> {
        match self.node.way(&mut None).await? {
            Way::Here(turn) => turn.store.backup().await,
            Way::Linked(link) => {
                Ok(copies::begin(link).await?.ok_or_else(|| self.node.why_not())?.files)
            }
        }
    }

    /// A leader hands over.
    async fn close(&self) -> Result<()> {
        let Some(MemberThread { stop, thread }) = self.member.lock().take() else {
            return Err(Error::closed());
        };
        let route = self.node.route.send_replace(Route::Ended(Error::closed()));
        let leader = if let Route::Here(leader) = route { Some(leader) } else { None };
        if let Some(leader) = &leader {
            leader.finish_calls().await;
        }
        _ = stop.send(());
        let stopped =
            spawn_blocking(move || thread.join().unwrap_or_else(|_| Err(Error::closed())));
        let stopped = stopped.await.map_err(failed)?;
        if let Some(leader) = &leader {
            leader.links_ended().await;
        }
        stopped
    }
}

fn failed(cause: impl std::fmt::Display) -> Error {
    Error::unavailable(cause.to_string())
}
