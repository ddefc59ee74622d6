//! One epoch of this node's lead: its turns, and its side of the followers' links.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use bytes::Bytes;
use laterq_core::{Result, Store, Wake};
use laterq_embedded::EmbeddedStore;
use laterq_remote::{UnsentWakes, Watcher};
use parking_lot::Mutex;
use tokio::sync::{Notify, OwnedRwLockReadGuard, RwLock, mpsc, watch};
use tokio::task::JoinSet;
use tokio::time::timeout;

use crate::answer::answer;
use crate::copies::Copies;
use crate::handshake::Stream;
use crate::link::{PING_EVERY, SILENCE};
use crate::wire::{self, Reader, ToFollower, ToLeader, Writer};

/// How long a handover waits for the calls under way, and then for their replies to be sent.
const HANDOVER_PATIENCE: Duration = Duration::from_millis(300);

pub(crate) struct Leader {
    pub epoch: u64,
    pub store: Arc<EmbeddedStore>,
    /// Each call holds it to read. A handover takes it to write, for good.
    turns: Arc<RwLock<()>>,
    followers: Mutex<Vec<Weak<Outbox>>>,
    /// Each link holds a receiver.
    has_ended: watch::Sender<bool>,
}

/// The right to make one call.
pub(crate) struct Turn {
    pub store: Arc<EmbeddedStore>,
    _held: OwnedRwLockReadGuard<()>,
}

/// What a follower has not been sent yet, beside its replies.
#[derive(Default)]
struct Outbox {
    wakes: UnsentWakes,
    is_urgent: Notify,
}

type Reply = (u64, Option<Result<Bytes>>);

impl Leader {
    pub fn new(epoch: u64, store: Arc<EmbeddedStore>, watcher: Arc<Watcher>) -> Arc<Self> {
        let (turns, followers, has_ended) = Default::default();
        let leader = Arc::new(Self { epoch, store, turns, followers, has_ended });
        let weak = Arc::downgrade(&leader);
        leader.store.watch(Arc::new(move |wake| {
            watcher.wake(wake);
            weak.upgrade().inspect(|leader| leader.pass_on(wake));
        }));
        leader
    }

    pub fn turn(&self) -> Option<Turn> {
        let held = self.turns.clone().try_read_owned().ok().filter(|_| self.store.is_serving())?;
        Some(Turn { store: self.store.clone(), _held: held })
    }

    /// Gives no more turns, so that later calls wait for the successor.
    pub async fn finish_calls(&self) {
        let all = tokio::spawn({
            let turns = self.turns.clone();
            async move { std::mem::forget(turns.write_owned().await) }
        });
        _ = timeout(HANDOVER_PATIENCE, all).await;
    }

    pub fn end_links(&self) {
        self.has_ended.send_replace(true);
    }

    pub async fn links_ended(&self) {
        _ = timeout(HANDOVER_PATIENCE, self.has_ended.closed()).await;
    }

    /// Answers a follower until either side ends the link.
    pub async fn serve(self: Arc<Self>, stream: Stream) {
        let (outbox, mut has_ended) = (Arc::<Outbox>::default(), self.has_ended.subscribe());
        self.followers.lock().push(Arc::downgrade(&outbox));
        let ((reader, writer), (replies, unsent)) =
            (wire::split(stream), mpsc::unbounded_channel());
        let mut sending = std::pin::pin!(self.send(writer, unsent, &outbox));
        tokio::select! {
            () = &mut sending => return,
            () = self.take_calls(reader, replies) => return,
            _ = has_ended.wait_for(|it| *it) => {}
        }
        _ = timeout(SILENCE, sending).await;
    }

    async fn take_calls(
        self: &Arc<Self>,
        mut reader: Reader,
        replies: mpsc::UnboundedSender<Reply>,
    ) {
        let (copies, mut tasks, mut running) =
            (Arc::<Copies>::default(), JoinSet::new(), HashMap::new());
        // A follower pings, so a long silence means that it is gone or frozen.
        while let Ok(Some(request)) = timeout(6 * SILENCE, reader.next()).await {
            while let Some(ended) = tasks.try_join_next() {
                ended.ok().inspect(|id| drop(running.remove(id)));
            }
            match request {
                ToLeader::Abandon { id } => {
                    running.remove(&id).inspect(tokio::task::AbortHandle::abort);
                }
                ToLeader::Call { id, method, arguments } => {
                    let (turn, copies, replies) = (self.turn(), copies.clone(), replies.clone());
                    let call = async move {
                        let reply = answer(turn.as_ref(), &copies, &method, &arguments).await;
                        _ = replies.send((id, reply.transpose()));
                        drop(turn);
                        id
                    };
                    running.insert(id, tasks.spawn(call));
                }
            }
        }
    }

    /// Wakes go first, so that a caller who has a reply has had the wakes of its change.
    async fn send(
        &self,
        mut writer: Writer,
        mut unsent: mpsc::UnboundedReceiver<Reply>,
        outbox: &Outbox,
    ) {
        let mut replies = Vec::new();
        loop {
            tokio::select! {
                biased;
                count = unsent.recv_many(&mut replies, 1024) => if count == 0 { return },
                () = outbox.is_urgent.notified() => {}
            }
            let lines: String = outbox.wakes.take().iter().map(|it| format!("{it}\n")).collect();
            let (wakes, now) =
                ((!lines.is_empty()).then_some(ToFollower::Wakes(lines)), self.store.now());
            let replies = replies.drain(..).map(|(id, reply)| ToFollower::Reply { id, now, reply });
            if !writer.send(wakes.into_iter().chain(replies)).await {
                return;
            }
        }
    }

    fn pass_on(&self, wake: Wake) {
        // Most are far off, and can go with the reply to the next ping.
        let soon = self.store.now().after(4 * PING_EVERY.as_millis() as i64);
        self.followers.lock().retain(|outbox| {
            let Some(outbox) = outbox.upgrade() else { return false };
            if outbox.wakes.add(wake) < soon {
                outbox.is_urgent.notify_one();
            }
            true
        });
    }
}
