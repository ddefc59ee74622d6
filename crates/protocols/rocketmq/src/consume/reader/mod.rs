//! A consumer that keeps its own offset: a broadcasting one, or one that chooses its queues.
//!
//! It holds no leases, and nothing of it outlasts its connection. Its offset is enough to go on.

mod numbering;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use laterq_core::{Delivery, Error, ErrorKind, Millis, Receive};
use laterq_engine::{Charge, Polled, no_room_for_reply};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use numbering::{Numbering, Seen};
pub(super) use numbering::{position_at, time_of};

use super::Registry;
use super::pull::{Asked, continue_from, nothing_new};
use super::queue::GroupQueue;
use super::selector::Selector;
use super::window::MAX_SILENCE;
use crate::delivery::{MAX_RECORDS_BYTES, NOT_LEASED, to_record};
use crate::queues::queue_of;
use crate::refusal::Result;
use crate::status;
use crate::tail::Tail;
use crate::wire::{Record, Reply};

pub(super) struct Reader {
    registry: Arc<Registry>,
    queue: GroupQueue,
    pub closed: CancellationToken,
    /// The latest pull, and when it came.
    pull: Mutex<(CancellationToken, Instant)>,
    has_begun: AtomicBool,
    place: tokio::sync::Mutex<Option<Place>>,
    _charge: Charge,
}

struct Place {
    tail: Tail,
    numbering: Numbering,
    /// The offsets that go on from here: the one after the last message that was sent, and what
    /// the last pull asked for if it found nothing, and was told.
    goes_on_from: [i64; 3],
    /// Another one may take what this has passed over.
    selector: Option<Selector>,
}

impl Reader {
    pub fn new(
        registry: Arc<Registry>,
        queue: GroupQueue,
        closed: CancellationToken,
        _charge: Charge,
    ) -> Self {
        let pull = Mutex::new((CancellationToken::new(), Instant::now()));
        let (has_begun, place) = Default::default();
        Self { registry, queue, closed, pull, has_begun, place, _charge }
    }

    pub fn has_begun(&self) -> bool {
        self.has_begun.load(Relaxed)
    }

    /// Abandons the pull before it.
    pub fn next_pull(&self) -> CancellationToken {
        let abandoned = self.closed.child_token();
        std::mem::replace(&mut *self.pull.lock(), (abandoned.clone(), Instant::now())).0.cancel();
        abandoned
    }

    /// Removes its group once it is closed or falls silent.
    pub async fn keep(self: Arc<Self>) {
        while self.closed.run_until_cancelled(sleep(MAX_SILENCE)).await.is_some() {
            if self.pull.lock().1.elapsed() > MAX_SILENCE {
                self.closed.cancel();
            }
        }
        if let Some(place) = self.place.lock().await.take() {
            place.tail.close().await;
        }
    }

    /// With `is_all`, this queue carries the messages of the others too.
    pub async fn read(
        &self,
        asked: Asked,
        is_all: bool,
        abandoned: CancellationToken,
    ) -> Result<(Reply, Option<Charge>)> {
        let deadline = Instant::now() + asked.wait;
        self.has_begun.store(true, Relaxed);
        let mut kept = self.place.lock().await;
        if abandoned.is_cancelled() {
            return Ok((nothing_new(asked.offset), None));
        }
        let goes_on =
            |it: &Place| it.goes_on_from.contains(&asked.offset) && it.selector == asked.selector;
        if let Some(elsewhere) = kept.take_if(|it| !goes_on(it)) {
            elsewhere.tail.close().await;
        }
        let mut place = match kept.take() {
            Some(place) => place,
            None => self.open(&asked).await?,
        };
        match self.go_on(&mut place, &asked, is_all, deadline, &abandoned).await {
            Ok(Some(reply)) => {
                *kept = Some(place);
                Ok(reply)
            }
            ended => {
                place.tail.close().await;
                match ended {
                    // If somebody has deleted its group, the next pull makes another.
                    Err(error) if error.kind != ErrorKind::NotFound => Err(error.into()),
                    _ => Ok((nothing_new(asked.offset), None)),
                }
            }
        }
    }

    async fn open(&self, asked: &Asked) -> Result<Place> {
        let (engine, GroupQueue { topic, group, .. }) = (&self.registry.engine, &self.queue);
        if !engine.auto_create() {
            engine.own_topic(topic)?.info().await?;
        }
        let (numbering, start) = Numbering::resume(asked.offset);
        let tail = Tail::open(engine, topic, group, start).await?;
        Ok(Place {
            tail,
            numbering,
            goes_on_from: [asked.offset; 3],
            selector: asked.selector.clone(),
        })
    }

    /// `None` once it is abandoned.
    async fn go_on(
        &self,
        place: &mut Place,
        asked: &Asked,
        is_all: bool,
        deadline: Instant,
        abandoned: &CancellationToken,
    ) -> Result<Option<(Reply, Option<Charge>)>, Error> {
        let engine = &self.registry.engine;
        // A pull that may not wait still has to get past other queues' messages.
        let latest = deadline.max(Instant::now() + MAX_SILENCE / 15);
        loop {
            let max = (asked.max + place.numbering.to_skip()).min(engine.limits().array_entries);
            let request = Receive { room: MAX_RECORDS_BYTES / 2, ..Receive::up_to(max) };
            let wait = deadline.saturating_duration_since(Instant::now());
            let Some(polled) = place.tail.next(request, wait, abandoned).await? else {
                return Ok(None);
            };
            let Polled { mut deliveries, charge } = polled;
            let (before, is_idle) = (engine.now().millis(), deliveries.is_empty());
            deliveries.retain(|it| is_all || queue_of(&it.message) == asked.queue);
            if deliveries.is_empty() && !is_idle && Instant::now() < latest {
                continue;
            }
            let counts = place.tail.counts().await?;
            let now = engine.now().millis();
            if is_idle && counts.ready == 0 {
                place.numbering.catch_up(before);
            }
            let records =
                self.number(&mut place.numbering, deliveries, asked, now - counts.lag_ms, now);
            let next = place.numbering.next();
            let Some(&(last, _)) = records.last() else {
                if !is_idle && Instant::now() < latest {
                    continue;
                }
                place.goes_on_from = [place.goes_on_from[0], asked.offset, next];
                let status = if is_idle { status::NOTHING_NEW } else { status::NOTHING_MATCHED };
                return Ok(Some((Reply { status, ..continue_from(next) }, None)));
            };
            let size = records.iter().map(|(_, record)| record.size()).sum();
            let charge = engine.charge_reply(size, charge).ok_or_else(no_room_for_reply)?;
            let mut body = Vec::with_capacity(size);
            for (offset, record) in &records {
                record.encode(&asked.topic, asked.queue, *offset, NOT_LEASED, &mut body);
            }
            place.goes_on_from = [last + 1, next, next];
            return Ok(Some((Reply { body: body.into(), ..continue_from(next) }, Some(charge))));
        }
    }

    /// Messages that the consumer does not take have offsets too.
    fn number(
        &self,
        numbering: &mut Numbering,
        deliveries: Vec<Delivery>,
        asked: &Asked,
        oldest_waiting: Millis,
        now: Millis,
    ) -> Vec<(i64, Record)> {
        let is_sharded = self.registry.engine.is_sharded();
        let seen: Vec<_> = deliveries.iter().map(|it| Seen::of(&it.message, is_sharded)).collect();
        let offsets = numbering.number(&seen, oldest_waiting, now);
        let taken =
            deliveries.into_iter().zip(offsets).filter_map(|(Delivery { message, .. }, offset)| {
                let offset =
                    offset.filter(|_| asked.selector.iter().all(|it| it.takes(&message)))?;
                let record = to_record(&message, 1, asked.store_host).inspect_err(|cause| {
                    let (topic, id) = (&self.queue.topic, &message.id);
                    if self.registry.log.admits("unreadable", (topic, id)) {
                        tracing::warn!(
                            topic,
                            id,
                            cause,
                            "left out a message for a RocketMQ consumer"
                        );
                    }
                });
                Some((offset, record.ok()?))
            });
        taken.collect()
    }
}
