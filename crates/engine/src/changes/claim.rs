//! The right to reschedule by `where`, which one call at a time holds on a topic, across all nodes.
//!
//! A message remembers only its last mark, so two such walks would keep moving each other's messages.
//! The claim also keeps the mark of a walk that failed, so that a repeat of it moves only the rest.

use std::time::{Duration, Instant};

use laterq_core::{
    Checkpoint, Error, ErrorKind, HOUR_MS, Millis, NewDue, Result, SECOND_MS, Transfer,
};
use serde::{Deserialize, Serialize};

use crate::access::Role;
use crate::condition::fingerprint;
use crate::handles::Topic;

const CHECKPOINT: &str = "reschedule.where";
/// How long the claim of a node that died keeps others out.
const HELD_MS: i64 = 30 * SECOND_MS;
const RENEW_AFTER: Duration = Duration::from_secs(5);
/// Later, the same request is taken to be a new one.
const RESUMED_WITHIN_MS: i64 = 24 * HOUR_MS;

pub(super) struct Claim<'a> {
    topic: &'a Topic<'a>,
    held: Held,
    saved_at: Instant,
}

/// Stored as JSON, so its names are part of the format.
#[derive(Serialize, Deserialize)]
struct Held {
    request: String,
    mark: u32,
    /// Of the topic. Marks stay behind when it moves to another store.
    transfer: Option<Transfer>,
    began_at: Millis,
    /// Tells a call from a repeat that has taken over its mark.
    holder: u64,
    until: Millis,
}

impl<'a> Claim<'a> {
    pub async fn take(
        topic: &'a Topic<'a>,
        request: &str,
        to: NewDue,
        began_at: Millis,
    ) -> Result<Self> {
        let (stored, earlier) = read(topic).await?;
        let (request, now) = (fingerprint(request.as_bytes()), topic.engine.now().millis());
        // One that reaches much further ahead was saved before the clock was put back.
        if earlier.as_ref().is_some_and(|it| (now + 1..now + 2 * HELD_MS).contains(&it.until)) {
            return Err(taken());
        }
        let unfinished =
            earlier.filter(|it| it.request == request && now < it.until + RESUMED_WITHIN_MS);
        let transfer = topic.store(Role::Publish)?.topic(topic.name()).await?.settings.transfer;
        if let (Some(unfinished), NewDue::Shift(_), Some(Transfer::Arrived(_))) =
            (&unfinished, to, transfer)
            && unfinished.transfer != transfer
        {
            let detail = "shift: it stopped midway on the old server, and this one cannot tell which messages it has moved; select the rest with another `where`";
            return Err(Error::new(ErrorKind::Conflict, detail));
        }
        let (mark, began_at) =
            unfinished.map_or((fastrand::u32(1..), began_at), |it| (it.mark, it.began_at));
        let held = Held {
            request,
            mark,
            transfer,
            began_at,
            holder: fastrand::u64(..),
            until: now + HELD_MS,
        };
        save(topic, stored, Some(&held)).await?;
        Ok(Self { topic, held, saved_at: Instant::now() })
    }

    pub fn mark(&self) -> u32 {
        self.held.mark
    }

    pub fn began_at(&self) -> Millis {
        self.held.began_at
    }

    /// Renews it when it is time, and fails if another call has taken it.
    pub async fn keep(&mut self) -> Result<()> {
        let now = self.topic.engine.now().millis();
        if self.saved_at.elapsed() >= RENEW_AFTER || now >= self.held.until {
            self.held.until = now + HELD_MS;
            self.replace(Some(&self.held)).await?;
            self.saved_at = Instant::now();
        }
        Ok(())
    }

    /// If that fails, the claim runs out by itself.
    pub async fn release(mut self, is_finished: bool) {
        // Back-dated, so that a node whose clock is a little behind sees it as free too.
        self.held.until = self.topic.engine.now().millis() - HELD_MS;
        _ = self.replace((!is_finished).then_some(&self.held)).await;
    }

    async fn replace(&self, new: Option<&Held>) -> Result<()> {
        match read(self.topic).await? {
            (stored, Some(held)) if held.holder == self.held.holder => {
                save(self.topic, stored, new).await
            }
            _ => Err(taken()),
        }
    }
}

async fn read(topic: &Topic<'_>) -> Result<(Checkpoint, Option<Held>)> {
    let stored = topic.store(Role::Publish)?.checkpoint(topic.name(), CHECKPOINT).await?;
    let held = serde_json::from_slice(&stored.state).ok().flatten();
    Ok((stored, held))
}

async fn save(topic: &Topic<'_>, stored: Checkpoint, held: Option<&Held>) -> Result<()> {
    let state = serde_json::to_vec(&held).expect("strings and integers always serialise");
    let new = Checkpoint { state: state.into(), ..stored };
    match topic
        .store(Role::Publish)?
        .save_checkpoint(topic.name(), CHECKPOINT, new, Vec::new())
        .await
    {
        Err(error) if error.kind == ErrorKind::Stale => Err(taken()),
        saved => saved.map(drop),
    }
}

fn taken() -> Error {
    let detail =
        "where: another reschedule by `where` is running on this topic; wait until it ends";
    Error::new(ErrorKind::Conflict, detail)
}
