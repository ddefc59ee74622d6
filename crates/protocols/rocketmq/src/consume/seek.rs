//! A seek in one queue of a group that shares its work.
//!
//! The group drops that queue's messages from before the seek, and a replay hands out those that
//! were asked for. Other queues, and later messages, go on as before.
//!
//! A seek back to a polled message drops nothing, since other consumers may hold earlier ones.

use std::collections::VecDeque;
use std::ops::ControlFlow;

use laterq_core::{EARLIEST_DUE_AT, ErrorKind, GroupSettings, Message, Millis};

use super::group::{Group, Needs};
use super::offsets::Offset;
use super::replay::Replay;
use crate::delivery::stored_at;
use crate::look_up::Scan;
use crate::queues::{QUEUES, queue_of};
use crate::refusal::{Refusal, Result};
use crate::status;

const TRAIL_LENGTH: usize = 2048;
const MOST_TRIES: usize = 50;

#[derive(Debug, Clone, Copy)]
pub(super) struct Seek {
    pub queue: u8,
    pub to: Offset,
    /// It only repeats what the group has finished.
    pub is_back: bool,
}

/// Where the messages that a window has numbered were stored, for a seek back to one of them.
#[derive(Default)]
pub(super) struct Trail {
    /// An offset, a time and a queue, oldest first.
    latest: VecDeque<(i64, Millis, u8)>,
    /// By queue: the last offset and the earliest time of those that came before.
    earlier: [Option<(i64, Millis)>; QUEUES as usize],
}

impl Trail {
    pub fn size(&self) -> usize {
        TRAIL_LENGTH * size_of::<(i64, Millis, u8)>()
    }

    pub fn note(&mut self, offset: i64, message: &Message) {
        if self.latest.len() == TRAIL_LENGTH
            && let Some((offset, at, queue)) = self.latest.pop_front()
        {
            let earlier = &mut self.earlier[usize::from(queue)];
            *earlier = Some((offset, earlier.map_or(at, |(_, earliest)| earliest.min(at))));
        }
        self.latest.push_back((offset, stored_at(message), queue_of(message)));
    }

    /// What brings back every message from `offset` on, and then forgets those.
    pub fn take_since(&mut self, offset: i64) -> Vec<Seek> {
        let taken = self.latest.split_off(self.latest.partition_point(|it| it.0 < offset));
        let seek = |queue: u8| {
            let earlier = self.earlier[usize::from(queue)].take_if(|(last, _)| *last >= offset);
            let times = taken.iter().filter(|it| it.2 == queue).map(|it| it.1);
            let earliest = times.chain(earlier.map(|(_, at)| at)).min()?;
            Some(Seek { queue, to: Offset::Position(earliest), is_back: true })
        };
        (0..QUEUES).filter_map(seek).collect()
    }
}

impl Group {
    pub async fn seek(
        &self,
        Seek { queue, to, is_back }: Seek,
        needs: &Needs,
        settings: &GroupSettings,
    ) -> Result<()> {
        if !needs.may_change_group || settings.webhook.is_some() {
            let detail = format!(
                "offset: this consumer may not seek in group `{}`; use `laterq group seek`",
                self.name
            );
            return Err(Refusal::new(status::NO_PERMISSION, detail));
        }
        let until = self.engine.now().millis() + 1;
        let from = match to {
            Offset::Count(0) => EARLIEST_DUE_AT,
            Offset::Count(count) => self.time_after(queue, count).await?.unwrap_or(until),
            Offset::Lease(time) | Offset::Position(time) => time.min(until),
        };
        let replay = Replay {
            queue: Some(queue),
            until: Some(until),
            alone_until: (!is_back).then_some(until),
            // The ack for the client's last commit may still be under way.
            repeats_leased: true,
            ..Replay::new(&self.name, from)
        };
        let _alone = self.changing.lock().await;
        self.create_replay(&replay, settings).await?;
        let saved = self.save_seek(queue, &replay).await;
        self.note_change();
        match saved {
            Ok(replaced) => {
                for earlier in replaced {
                    self.remove_replay(&earlier).await?;
                }
                Ok(())
            }
            Err(refusal) => {
                // Its client asks again, which makes another.
                _ = self.remove_replay(&replay).await;
                Err(refusal)
            }
        }
    }

    /// Gives the replays of earlier seeks that it replaces.
    async fn save_seek(&self, queue: u8, replay: &Replay) -> Result<Vec<Replay>> {
        for _ in 0..MOST_TRIES {
            let (revision, mut subscribers) = self.load().await?;
            let is_replaced =
                |it: &mut Replay| it.queue == Some(queue) && replay.alone_until.is_some();
            let replaced = Vec::from_iter(subscribers.replays.extract_if(.., is_replaced));
            subscribers.seeks.extend(replay.alone_until.map(|at| (queue, at)));
            let alone_until = subscribers.seeks.get(&queue).copied();
            subscribers.replays.push(Replay { alone_until, ..replay.clone() });
            match self.save(revision, &subscribers).await {
                Err(error) if error.kind == ErrorKind::Stale => {}
                saved => return Ok(saved.map(|()| replaced)?),
            }
        }
        Err(Refusal::new(status::BUSY, "consumerGroup: others keep changing it; try again"))
    }

    /// When the message was stored that has `count` of the queue's before it.
    async fn time_after(&self, queue: u8, mut count: u64) -> Result<Option<Millis>> {
        let visit = |message: Message| match (queue_of(&message) == queue, count) {
            (true, 0) => ControlFlow::Break(stored_at(&message)),
            (is_in_queue, _) => {
                count -= u64::from(is_in_queue);
                ControlFlow::Continue(())
            }
        };
        Scan::new(&self.engine.own_topic(&self.topic)?).due(None, None, visit).await
    }
}
