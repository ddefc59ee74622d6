//! How a request takes its turns on a topic.

use laterq_core::{Error, ErrorKind, Result};

use crate::admission::{Access, Load};
use crate::log::CommitNumber;
use crate::queue::{Failure, Outcome, Queues, Release, TopicOp};
use crate::shared::Shared;

impl Shared {
    /// Runs one atomic step on a topic that has caught up with the clock.
    pub async fn step<T>(
        &self,
        topic: &str,
        access: Access<'_>,
        step: impl FnOnce(&mut TopicOp) -> Outcome<T>,
    ) -> Result<(T, CommitNumber)> {
        self.step_if(topic, access, |_| Ok(()), step).await
    }

    /// Like [`Shared::step`], if `check` passes in the same turn, before any topic is created.
    pub async fn step_if<T>(
        &self,
        topic: &str,
        access: Access<'_>,
        check: impl Fn(&Queues) -> Result<()>,
        step: impl FnOnce(&mut TopicOp) -> Outcome<T>,
    ) -> Result<(T, CommitNumber)> {
        let mut step = Some(step);
        loop {
            // Made before the look, so that a flush or merge that ends after it is not missed.
            let room_changed = self.room.notified();
            let taken = self.transact(|queues, now| {
                check(queues)?;
                if access.needs_topic_in_place
                    && queues.topic_settings(topic).is_some_and(|it| it.is_moving())
                {
                    return Err(Error::moving(topic).into());
                }
                let room = self.has_room(queues, topic, access.load);
                let may_write = room == Ok(true);
                if !may_write && !matches!(access.load, Load::Freeing | Load::Looking) {
                    return Ok(room.map(|_| Turn::NoRoom)?);
                }
                queues.note_disk_full(self.files.reserve.is_full());
                let mut op = queues.enter(topic, access.creates, now)?;
                let goes_on = op.catch_up(access.groups, may_write)?
                    || !may_write && access.load == Load::Freeing;
                let reply = match step.take_if(|_| goes_on).map(|step| step(&mut op)) {
                    Some(Err(Failure::Fault(fault))) => return Err(fault.into()),
                    reply => reply,
                };
                let awaited = op.leave();
                match reply {
                    Some(reply) => Ok(Turn::Taken(reply?, awaited)),
                    None if may_write => Ok(Turn::Behind),
                    None => Ok(room.map(|_| Turn::NoRoom)?),
                }
            });
            let (turn, commit) = self.confirm_refusal(taken).await?;
            match turn {
                Turn::Taken(reply, awaited) => {
                    if let Some(release) = awaited {
                        release.wait().await;
                    }
                    return Ok((reply, commit));
                }
                Turn::Behind => tokio::task::yield_now().await,
                Turn::NoRoom => room_changed.await,
            }
        }
    }

    /// Like [`Shared::step`], and returns once it is durable.
    pub async fn run<T>(
        &self,
        topic: &str,
        access: Access<'_>,
        step: impl FnOnce(&mut TopicOp) -> Outcome<T>,
    ) -> Result<T> {
        self.confirmed(self.step(topic, access, step).await?).await
    }

    /// Repeats a step until it has a reply, letting other requests in between.
    pub async fn steps<T>(
        &self,
        topic: &str,
        access: Access<'_>,
        mut step: impl FnMut(&mut TopicOp) -> Outcome<Option<T>>,
    ) -> Result<(T, CommitNumber)> {
        let mut taken = self.step(topic, access, &mut step).await;
        loop {
            if let (Some(reply), commit) = taken? {
                return Ok((reply, commit));
            }
            tokio::task::yield_now().await;
            let access = access.creating(false);
            taken = self.step(topic, access, &mut step).await.map_err(|it| midway(it, access));
        }
    }

    /// Repeats a step until it returns true, and returns once that is durable.
    pub async fn run_steps(
        &self,
        topic: &str,
        access: Access<'_>,
        mut step: impl FnMut(&mut TopicOp) -> Outcome<bool>,
    ) -> Result<()> {
        self.confirmed(self.steps(topic, access, |op| Ok(step(op)?.then_some(()))).await?).await
    }

    /// That something is gone or has changed is said only once a crash cannot take it back.
    pub async fn confirm_refusal<T>(&self, outcome: Result<T>) -> Result<T> {
        if outcome
            .as_ref()
            .is_err_and(|it| matches!(it.kind, ErrorKind::NotFound | ErrorKind::Stale))
        {
            let commit = self.queues.lock().tables.committed();
            self.log.confirm(commit).await?;
        }
        outcome
    }
}

/// A 507 or a 409 would say that nothing was changed.
fn midway(error: Error, access: Access) -> Error {
    match error.kind {
        ErrorKind::StorageFull => Error::unavailable(
            "the disk became full midway, so only a part of the request may have been applied",
        ),
        ErrorKind::Conflict if access.needs_topic_in_place && access.load != Load::Consuming => {
            Error::unavailable(format!("only a part of the request may have been applied: {error}"))
        }
        _ => error,
    }
}

enum Turn<T> {
    /// With the request that must let go of a key before the next step can get anywhere.
    Taken(T, Option<Release>),
    Behind,
    NoRoom,
}
