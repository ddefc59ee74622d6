//! Leasing on one shard, and what a receive has taken so far.

use bytes::{BufMut, Bytes};
use data_encoding::HEXLOWER;
use laterq_core::*;
use laterq_redis_conn::{Call, Script};

use crate::backend::Backend;
use crate::errors::damaged;
use crate::record::{Record, SERIAL_BYTES, TIME_BYTES};
use crate::scripts::{BATCH_BYTES, RECEIVE};
use crate::servers::LIGHT_BYTES;
use crate::shard::{Target, or_blank};
use crate::unseen::Claim;

/// What one shard is asked for, as `lua/calls/receive.lua` describes it.
#[derive(Clone, Copy)]
pub struct Share {
    pub max: usize,
    pub lease_ms: Option<i64>,
    pub room: usize,
    pub is_paced: bool,
}

impl Backend {
    /// What is too much for a connection that others share is taken by a second call.
    pub async fn take<'a>(&'a self, target: Target<'a>, share: Share) -> Result<Taken<'a>> {
        let receive = |target, share: Share| {
            self.lease(&RECEIVE, target, move |call, lease| {
                call.arg(share.max).arg(or_blank(share.lease_ms)).arg(share.room);
                call.arg(lease).arg(share.is_paced);
            })
        };
        let mut taken =
            receive(target, Share { room: share.room.min(LIGHT_BYTES), ..share }).await?;
        let Some(next_bytes) = taken.unfit_bytes else { return Ok(taken) };
        let left = taken.left_of(share);
        if next_bytes <= left.room {
            let room = left.room.min(BATCH_BYTES).max(next_bytes);
            let rest = Box::pin(receive(target.heavy(), Share { room, ..left })).await;
            if taken.deliveries.is_empty() {
                return rest;
            }
            taken.add(rest);
        }
        Ok(taken)
    }

    /// Runs a script that answers as `lua/lib/batch.lua` does. It is given the name of its leases.
    pub async fn lease<'a>(
        &'a self,
        script: &Script,
        target: Target<'a>,
        add_arguments: impl Fn(&mut Call<'_>, &[u8]),
    ) -> Result<Taken<'a>> {
        type Repeats = Vec<(Option<Millis>, u32)>;
        type Reply =
            (Option<usize>, Millis, Option<Millis>, Repeats, Bytes, Vec<Bytes>, Vec<Bytes>);
        let claim = self.unseen.claim(target.topic, target.group.unwrap_or_default(), target.shard);
        let reply =
            self.call::<Option<Reply>>(script, target, |call| add_arguments(call, &claim.lease));
        let (unfit_bytes, lease_until, next_at, repeats, serials, records, bodies) =
            match reply.await {
                Err(refusal) if refusal.kind != ErrorKind::Unavailable => {
                    claim.keep();
                    return Err(refusal);
                }
                reply => reply?.unwrap_or_default(),
            };
        let (lease, mut repeats, mut bodies) =
            (HEXLOWER.encode(&claim.lease), repeats.into_iter(), bodies.into_iter());
        let mut deliveries = Vec::with_capacity(records.len());
        if serials.len() != records.len() * SERIAL_BYTES {
            return Err(damaged("a reply"));
        }
        for (serial, stored) in serials.chunks(SERIAL_BYTES).zip(records) {
            let record = Record::decode(target.shard, serial, stored)?;
            let (repeat_at, attempt) = repeats.next().unwrap_or((None, 1));
            let rank = Rank::new(repeat_at, &record.position);
            let body_apart = if record.has_body_apart() { bodies.next() } else { None };
            let receipt = [record.id.text().as_str(), &lease].concat();
            let message = record.into_message(body_apart)?;
            deliveries.push((rank, Delivery { message, attempt, receipt, lease_until }));
        }
        let mut claims = vec![claim];
        if deliveries.is_empty() {
            claims.drain(..).for_each(Claim::keep);
        } else {
            self.check_still_primary(target.shard).await?;
        }
        Ok(Taken { claims, unfit_bytes, deliveries, next_at, ..Taken::default() })
    }
}

/// Sorts as the deliveries of one lane go out.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub enum Rank {
    /// Its time, then its position.
    Repeat(Bytes),
    First(Bytes),
}

impl Rank {
    fn new(repeat_at: Option<Millis>, position: &Bytes) -> Self {
        let Some(at) = repeat_at else { return Self::First(position.clone()) };
        let mut rank = Vec::new();
        rank.put_int(at, TIME_BYTES);
        rank.put_slice(position);
        Self::Repeat(rank.into())
    }
}

#[derive(Default)]
pub struct Taken<'a> {
    pub claims: Vec<Claim<'a>>,
    /// The size of the message that there was no room for.
    pub unfit_bytes: Option<usize>,
    pub deliveries: Vec<(Rank, Delivery)>,
    pub next_at: Option<Millis>,
    pub failure: Option<Error>,
    /// Whether it came from lanes that are left over, so that the timeline may have more.
    pub is_left_over: bool,
}

impl Taken<'_> {
    pub fn add(&mut self, part: Result<Self>) {
        match part {
            Ok(part) => {
                self.ask_again_by(part.next_at);
                self.unfit_bytes = self.unfit_bytes.or(part.unfit_bytes);
                self.claims.extend(part.claims);
                self.deliveries.extend(part.deliveries);
                self.failure = part.failure.or(self.failure.take());
            }
            Err(error) => self.failure = Some(error),
        }
    }

    pub fn ask_again_by(&mut self, at: Option<Millis>) {
        self.next_at = self.next_at.into_iter().chain(at).min();
    }

    /// Whether it has a delivery, or knows what room one needs.
    pub fn has_answer(&self) -> bool {
        !self.deliveries.is_empty() || self.unfit_bytes.is_some()
    }

    pub fn left_of(&self, share: Share) -> Share {
        let sizes = self.deliveries.iter().map(|(_, delivery)| delivery.message.content.size());
        let max = share.max.saturating_sub(self.deliveries.len());
        Share { max, room: share.room.saturating_sub(sizes.sum()), ..share }
    }
}
