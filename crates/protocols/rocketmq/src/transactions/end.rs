//! Commits and rollbacks.
//!
//! A commit publishes in one write with a checkpoint of the target topic, which lists the tokens of
//! that write. Then it removes the halves. Whoever saves the next revision first removes the listed
//! halves too, and only then looks for their own. So no half is published twice, however long ago a
//! node died between the two steps.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use laterq_core::{
    Checkpoint, Error, ErrorKind, MessageFilter, MessageState, NewMessage, PageRequest, Result,
    SelectBy, Selection, Step,
};
use laterq_engine::{Changes, Role, Topic, if_found};
use tokio::sync::oneshot;

use super::{Half, ProducerGroup, Token};
use crate::identity::Identity;
use crate::names;

const MOST_AT_ONCE: usize = 100;
const BYTES_AT_ONCE: usize = 1 << 20;
const MOST_TRIES: usize = 50;
const MAX_REVISIONS: usize = 16;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Decision {
    Commit,
    RollBack,
}

pub(super) struct Ending {
    token: Token,
    decision: Decision,
    identity: Identity,
    done: oneshot::Sender<Result<()>>,
}

/// A topic and a stripe.
type Target = (String, u8);
/// Of the checkpoints whose listed halves are known to be gone.
pub(super) type Revisions = HashMap<Target, u64>;

impl ProducerGroup {
    /// Ends take effect in the order of the calls. One for a half that is gone does nothing.
    pub fn end(
        self: &Arc<Self>,
        token: Token,
        decision: Decision,
        identity: Identity,
    ) -> impl Future<Output = Result<()>> + Send + use<> {
        let ((done, mut outcome), this) = (oneshot::channel(), self.clone());
        self.endings.lock().push_back(Ending { token, decision, identity, done });
        async move {
            loop {
                tokio::select! {
                    biased;
                    outcome = &mut outcome => return outcome.unwrap_or_else(|_| Err(Error::closed())),
                    mut revisions = this.ending.lock() => this.end_some(&mut revisions).await,
                }
            }
        }
    }

    /// What has queued up while the store synced makes one round.
    async fn end_some(&self, revisions: &mut Revisions) {
        // Rollbacks have no target.
        let mut rounds = BTreeMap::<Option<Target>, (Vec<_>, Vec<_>)>::new();
        let (mut tokens, mut bytes) = (HashSet::new(), 0);
        while tokens.len() < MOST_AT_ONCE && bytes < BYTES_AT_ONCE {
            let next = self.endings.lock().pop_front_if(|it| tokens.insert(it.token));
            let Some(Ending { token, decision, identity, done }) = next else { break };
            match self.find_for(token, &identity).await {
                Ok(Some((topic, message))) => {
                    bytes += message.content.size();
                    let target = (decision == Decision::Commit).then(|| (topic, token.stripe()));
                    let (halves, waiting) = rounds.entry(target).or_default();
                    halves.push((token, message));
                    waiting.push(done);
                }
                other => _ = done.send(other.map(drop)),
            }
        }
        for (target, (halves, waiting)) in rounds {
            let outcome = match target {
                Some(target) => self.commit(target, halves, revisions).await,
                None => self.remove(halves.iter().map(|(token, _)| *token).collect()).await,
            };
            waiting.into_iter().for_each(|done| _ = done.send(outcome.clone()));
        }
    }

    async fn commit(
        &self,
        target: Target,
        mut halves: Vec<(Token, NewMessage)>,
        revisions: &mut Revisions,
    ) -> Result<()> {
        let mut known = revisions.remove(&target);
        let (topic, name) = (self.engine.own_topic(&target.0)?, self.checkpoint_name(target.1));
        for _ in 0..MOST_TRIES {
            let revision = match known.take() {
                Some(revision) => revision,
                None => self.catch_up(&topic, &name, &mut halves).await?,
            };
            if halves.is_empty() {
                return Ok(());
            }
            match self.publish(&topic, &name, revision, &halves).await {
                Err(error) if matches!(error.kind, ErrorKind::Stale | ErrorKind::NotFound) => {
                    continue;
                }
                published => published?,
            }
            self.remove(halves.iter().map(|(token, _)| *token).collect()).await?;
            if revisions.len() >= MAX_REVISIONS {
                revisions.clear();
            }
            revisions.insert(target.clone(), revision + 1);
            return Ok(());
        }
        Err(Error::new(
            ErrorKind::Overloaded,
            "transaction: other nodes keep committing; try again",
        ))
    }

    pub(super) fn checkpoint_name(&self, stripe: u8) -> String {
        format!("{}.{stripe}", self.topic)
    }

    /// `Stale` if another has saved since `revision`.
    pub(super) async fn publish(
        &self,
        topic: &Topic<'_>,
        checkpoint: &str,
        revision: u64,
        halves: &[(Token, NewMessage)],
    ) -> Result<()> {
        let now = self.engine.now().millis();
        // A delay counts from the send.
        let committed = |(_, sent): &(Token, NewMessage)| NewMessage {
            created_at: now,
            due_at: sent.due_at.max(now),
            ..sent.clone()
        };
        let steps = vec![Step::Publish(halves.iter().map(committed).collect())];
        let state = halves.iter().flat_map(|(token, _)| token.0.to_be_bytes()).collect();
        let changes = Changes { steps, ..Changes::default() };
        topic.save_checkpoint(checkpoint, Checkpoint { revision, state }, changes).await
    }

    /// Finishes the latest commit of any node, drops the halves that are gone, and gives its revision.
    async fn catch_up(
        &self,
        topic: &Topic<'_>,
        checkpoint: &str,
        halves: &mut Vec<(Token, NewMessage)>,
    ) -> Result<u64> {
        let Checkpoint { revision, state } = match topic.checkpoint(checkpoint).await {
            Err(error) if error.kind == ErrorKind::NotFound && self.engine.auto_create() => {
                match topic.create().await {
                    Err(error) if error.kind != ErrorKind::Stale => return Err(error),
                    _ => topic.checkpoint(checkpoint).await?,
                }
            }
            stored => stored?,
        };
        let listed = state.as_chunks().0.iter().map(|bytes| Token(i64::from_be_bytes(*bytes)));
        self.remove(listed.collect()).await?;
        for half in std::mem::take(halves) {
            if self.find(half.0).await?.is_some() {
                halves.push(half);
            }
        }
        Ok(revision)
    }

    /// The half's topic and message, if its caller may publish there.
    async fn find_for(&self, token: Token, by: &Identity) -> Result<Option<(String, NewMessage)>> {
        let Some(half) = self.find(token).await? else { return Ok(None) };
        let topic = names::topic(&half.topic).map_err(|it| Error::invalid(it.detail))?;
        by.require(Role::Publish, &topic).map(|()| Some((topic, half.message)))
    }

    pub(super) async fn find(&self, token: Token) -> Result<Option<Half>> {
        let filter = MessageFilter { key: Some(token.key()), ..MessageFilter::default() };
        let (topic, mut cursor) = (self.engine.own_topic(&self.topic)?, None);
        loop {
            let page = topic.messages(&filter, PageRequest { cursor, ..PageRequest::first(1) });
            let Some(page) = if_found(page.await)? else { return Ok(None) };
            if let Some(listed) = page.items.into_iter().next() {
                let is_there = listed.state != MessageState::Cancelled;
                return Ok(Half::read(listed.message).filter(|_| is_there));
            }
            cursor = page.next;
            if cursor.is_none() {
                return Ok(None);
            }
        }
    }

    async fn remove(&self, tokens: Vec<Token>) -> Result<()> {
        let topic = self.engine.own_topic(&self.topic)?;
        for some in tokens.chunks(self.engine.limits().array_entries) {
            let by = SelectBy::Keys(some.iter().map(|token| token.key()).collect());
            topic.cancel(Selection { by, tag: None }, true).await?;
        }
        Ok(())
    }
}
