//! What consumers ask for: messages, and settling them.

use std::fmt;
use std::time::Duration;

use laterq_core::{Limits, SECOND_MS, Settlement};
use laterq_engine::no_room_for_reply;

use super::call::Frames;
use super::failure::{Result, code};
use super::holding::Handed;
use super::message;
use super::proto::{self, Name, Outcome, Status};
use super::service::Call;
use crate::consume::{LEASE_MS, Pop, Popped, Popper, Selector, StartAt, failed};
use crate::queues::queue_of;

const SQL: i32 = 2;
/// As on RocketMQ.
const MAX_WAIT_MS: i64 = 20 * SECOND_MS;
/// For a client that does not say. It is within any client's deadline.
const DEFAULT_WAIT_MS: i64 = SECOND_MS;
/// A receipt handle is a [`Change`], then this, and the handle of the pop.
const JOINT: char = '_';

/// What it means when a consumer changes a message's invisible time. Only its kind tells that.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Change {
    /// A simple consumer chooses the end of its lease.
    Extend,
    /// A push consumer's listener has failed. It comes again after so long, or the group's backoff.
    /// The client's time is ignored: it is the same for all its topics, and zero from Node.
    Retry(Option<i64>),
}

impl fmt::Display for Change {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Extend => out.write_str("extend"),
            Self::Retry(None) => out.write_str("backoff"),
            Self::Retry(Some(delay_ms)) => delay_ms.fmt(out),
        }
    }
}

pub(super) fn read_handle(handle: &str) -> Option<(Change, &str)> {
    let (change, of_pop) = handle.split_once(JOINT)?;
    let change = match change {
        "extend" => Change::Extend,
        "backoff" => Change::Retry(None),
        delay_ms => Change::Retry(Some(delay_ms.parse().ok()?)),
    };
    Some((change, of_pop))
}

pub(super) fn selector(filter: &proto::Filter, limits: &Limits) -> Result<Selector> {
    Selector::parse((filter.kind == SQL).then_some("SQL92"), &filter.expression, limits)
        .map_err(|refusal| Status::new(code::BAD_FILTER, refusal.detail))
}

impl Call<'_> {
    pub async fn receive(
        &self,
        request: proto::ReceiveRequest,
    ) -> Result<(Frames, Option<Handed>)> {
        let (engine, node) = (self.connection.engine(), &self.connection.node);
        let (group, topic) = (&request.group, &request.source.topic);
        let (popper, selector) =
            (self.popper(group, topic)?, selector(&request.filter, engine.limits())?);
        let _charge = node.registry.take(selector.size())?;
        let invisible_ms = match request.invisible.map(proto::Time::millis) {
            _ if request.renews => LEASE_MS,
            Some(invisible_ms @ 1..) => invisible_ms,
            _ => return Err(Status::invalid("invisible_duration: give a positive one")),
        };
        let wait_ms = request.wait.map_or(DEFAULT_WAIT_MS, proto::Time::millis);
        let mut pop = Pop {
            selector,
            start: StartAt::Last,
            is_orderly: false,
            max: request.max.try_into().unwrap_or(1),
            invisible_ms,
            wait: Duration::from_millis(wait_ms.clamp(0, MAX_WAIT_MS).unsigned_abs()),
            store_host: self.connection.ends.local,
        };
        let consumer = self.connection.consumers.enter(self)?;
        consumer.subscribe(&popper, &request.attempt_id).await;
        let has_own_backoff = popper.set_up(&pop).await?;
        if popper.may_change_group() {
            pop.is_orderly = node.fifo.note_consumer(engine, popper.names()).await?;
        }
        let (popped, charge) = consumer.until_stopped(popper.pop(pop), &self.abandoned).await?;
        if popped.is_empty() {
            let status = Status::new(code::NOTHING_NEW, "no new message");
            return Ok((Frames::of(&Outcome { status }), None));
        }

        let handles = popped.iter().map(|it| it.handle.clone()).collect();
        let handed = Handed { popper, consumer, handles };
        let mut frames = Frames::of(&Outcome { status: Status::ok() });
        for Popped { handle, delivery, record } in popped {
            let levels = &engine.limits().delay_levels_ms;
            let level = levels.get(delivery.attempt.saturating_sub(1) as usize).or(levels.last());
            let change = match request.renews {
                true => Change::Retry(level.copied().filter(|_| !has_own_backoff)),
                false => Change::Extend,
            };
            let stored = &delivery.message;
            let due_at = (stored.due_at > stored.created_at).then_some(stored.due_at);
            let mut message = message::from_record(topic, record, due_at);
            message.system.handle = Some(format!("{change}{JOINT}{handle}"));
            message.system.queue = queue_of(stored).into();
            frames = frames.and(&proto::Received { message: Some(message), sent_at: None });
        }
        // The Python client drops messages that come without it.
        let sent_at = Some(proto::Time::from_millis(engine.now().millis()));
        frames = frames.and(&proto::Received { message: None, sent_at });
        frames.charge = charge;
        match frames.charged(engine) {
            Some(frames) if !request.renews || handed.renew(&request.attempt_id) => {
                Ok((frames, Some(handed)))
            }
            _ => {
                handed.take_back().await;
                Err(no_room_for_reply().into())
            }
        }
    }

    pub async fn ack(&self, request: proto::AckRequest) -> Result<Frames> {
        let handles: Vec<_> = request.entries.iter().map(|it| it.handle.as_str()).collect();
        let statuses =
            self.settle(&request.group, &request.topic, &handles, Settlement::Ack).await?;
        let status = match &statuses[..] {
            [first, rest @ ..] if rest.iter().all(|it| it == first) => first.clone(),
            [] => Status::ok(),
            _ => Status::new(code::MIXED, "see each entry"),
        };
        let acked = |(proto::Ack { id, handle }, status)| proto::Acked { id, handle, status };
        let entries = request.entries.into_iter().zip(statuses).map(acked).collect();
        Ok(Frames::of(&proto::AckReply { status, entries }))
    }

    pub async fn change_invisible_time(&self, request: proto::ChangeRequest) -> Result<Frames> {
        let proto::ChangeRequest { group, topic, handle, invisible } = request;
        let how = match read_handle(&handle) {
            Some((Change::Retry(delay_ms), _)) => failed(delay_ms, false),
            _ => Settlement::Extend { lease_ms: Some(invisible.millis().max(1)) },
        };
        let status = self.settle(&group, &topic, &[&handle], how).await?.remove(0);
        Ok(Frames::of(&proto::TextReply { status, text: handle }))
    }

    /// Clients repeat this until it succeeds, so a stale handle is no failure.
    pub async fn give_up(&self, request: proto::GiveUpRequest) -> Result<Frames> {
        let dead = failed(None, true);
        self.settle(&request.group, &request.topic, &[&request.handle], dead).await?;
        Ok(Frames::of(&Outcome { status: Status::ok() }))
    }

    /// Gives a status for each handle.
    async fn settle(
        &self,
        group: &Name,
        topic: &Name,
        handles: &[&str],
        how: Settlement,
    ) -> Result<Vec<Status>> {
        let (popper, most) =
            (self.popper(group, topic)?, self.connection.engine().limits().array_entries);
        if handles.len() > most {
            return Err(Status::invalid(format!("entries: give at most {most} at a time")));
        }
        let of_pops = handles.iter().map(|handle| read_handle(handle).map_or("", |it| it.1));
        let of_pops: Vec<_> = of_pops.collect();
        let stale = popper.settle_all(&of_pops, &how).await?;
        self.connection.consumers.note_settled(&self.client_id, &popper, &of_pops);
        let status = |handle| match stale.contains(handle) {
            true => Status::new(
                code::STALE_HANDLE,
                "receipt_handle: its message is settled, or its invisible time is over",
            ),
            false => Status::ok(),
        };
        Ok(of_pops.iter().map(status).collect())
    }

    fn popper(&self, group: &Name, topic: &Name) -> Result<Popper> {
        let (registry, names) = (&self.connection.node.registry, (&*group.name, &*topic.name));
        Ok(Popper::new(registry, self.caller, names, self.abandoned.clone())?)
    }
}
