//! Consumers that settle each message by itself. A message's handle is all that this takes, so it
//! can be settled over any connection, and on any node.

use std::collections::{HashMap, HashSet};
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use laterq_core::{Delivery, Receive, Settlement, TemporaryGroup};
use laterq_engine::{Caller, Charge, Role, Scope, if_found, no_room_for_reply};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::Registry;
use super::group::{Group, Needs};
use super::selector::Selector;
use super::start::StartAt;
use super::take::{Taken, Taking};
use super::window::WINDOW_BYTES;
use crate::names;
use crate::refusal::{Refusal, Result};
use crate::wire::Record;

/// Each record has room for a property of this size, which carries its handle.
const HANDLE_PROPERTY_BYTES: usize = 512;
/// A handle is the serial of a replay, if its message is from one, then this, and the receipt.
const JOINT: char = '~';

/// A group, as one caller may consume from it. While one is held, the group's settings are cached.
#[derive(Clone)]
pub(crate) struct Popper {
    group: Arc<Group>,
    may_change_group: bool,
    /// Only on a `%DLQ%` topic, where its roles decide which letters come.
    caller: Option<Caller>,
    closed: CancellationToken,
    _charge: Arc<Charge>,
}

pub(crate) struct Pop {
    pub selector: Selector,
    /// For a group that is new.
    pub start: StartAt,
    pub is_orderly: bool,
    pub max: usize,
    /// After this, a message that is not settled comes again.
    pub invisible_ms: i64,
    pub wait: Duration,
    pub store_host: SocketAddr,
}

pub(crate) struct Popped {
    /// It has no spaces.
    pub handle: String,
    pub delivery: Delivery,
    pub record: Record,
}

impl Popper {
    /// The names are spelled as clients do. Its pops end once `closed` is cancelled.
    pub fn new(
        registry: &Arc<Registry>,
        caller: &Caller,
        (group, topic): (&str, &str),
        closed: CancellationToken,
    ) -> Result<Self> {
        let (topic, group) = (names::topic(topic)?, names::group(group)?);
        caller.require(Role::Consume, Scope::Topic(&topic))?;
        let _charge = Arc::new(registry.take(WINDOW_BYTES)?);
        let may_change_group = registry.may_change_groups(caller, &topic);
        let caller = names::dead_letter_group(&topic).map(|_| caller.clone());
        Ok(Self {
            group: registry.group(&topic, &group),
            may_change_group,
            caller,
            closed,
            _charge,
        })
    }

    pub fn close(&self) {
        self.closed.cancel();
    }

    pub fn closed(&self) -> &CancellationToken {
        &self.closed
    }

    /// Of its topic and its group, as laterq has them.
    pub fn names(&self) -> (&str, &str) {
        (&self.group.topic, &self.group.name)
    }

    pub fn may_change_group(&self) -> bool {
        self.may_change_group
    }

    /// Creates or adapts the group as `pop` would, and says whether it has a backoff of its own.
    pub async fn set_up(&self, pop: &Pop) -> Result<bool> {
        let view = Box::pin(self.group.prepare(&self.needs(pop), Some(pop.start))).await?;
        Ok(view.settings.backoff_ms != [0])
    }

    /// The charge is for their reply.
    pub async fn pop(&self, pop: Pop) -> Result<(Vec<Popped>, Option<Charge>)> {
        let Self { group, caller, closed: abandoned, .. } = self;
        caller.iter().for_each(|it| group.registry.dead_topics.note_consumer(it, &group.topic));
        let (deadline, needs) = (Instant::now() + pop.wait, &self.needs(&pop));
        let max = pop.max.clamp(1, group.engine.limits().array_entries);
        let request = Receive { lease_ms: Some(pop.invisible_ms), ..Receive::up_to(max) };
        let is_over =
            || Instant::now() >= deadline || abandoned.is_cancelled() || group.engine.is_stopping();
        let Taken { deliveries, source, charge } = loop {
            let view = &Box::pin(group.prepare(needs, Some(pop.start))).await?;
            let taking = Taking { group, needs, view, request, queue: None, abandoned };
            let taken = taking.run(deadline).await?;
            if !taken.deliveries.is_empty() || is_over() {
                break taken;
            }
        };
        let records =
            group.keep_readable(&source, deliveries, pop.store_host, HANDLE_PROPERTY_BYTES).await;
        if records.is_empty() {
            return Ok(Default::default());
        }
        let size = records.iter().map(|(_, record)| record.size() + HANDLE_PROPERTY_BYTES).sum();
        let charge = group.engine.charge_reply(size, charge);
        if charge.is_none() || abandoned.is_cancelled() {
            group
                .give_back(&source, records.into_iter().map(|(delivery, _)| delivery).collect())
                .await;
            return charge.map(|_| Default::default()).ok_or_else(|| no_room_for_reply().into());
        }
        let replay = source.as_deref().and_then(|name| TemporaryGroup::Replay.parse(name));
        let serial = replay.map(|(_, serial)| serial.to_string()).unwrap_or_default();
        let popped = records.into_iter().map(|(delivery, record)| Popped {
            handle: format!("{serial}{JOINT}{}", delivery.receipt),
            delivery,
            record,
        });
        Ok((popped.collect(), charge))
    }

    /// Refused if the message has been settled or handed out again.
    pub async fn settle(&self, handle: &str, how: Settlement) -> Result<()> {
        match self.settle_all(&[handle], &how).await?.is_empty() {
            true => Ok(()),
            false => {
                Err(Refusal::invalid("handle: is not of a message that the consumer still holds"))
            }
        }
    }

    /// Gives the handles whose messages have been settled or handed out again.
    pub async fn settle_all<'a>(
        &self,
        handles: &[&'a str],
        how: &Settlement,
    ) -> laterq_core::Result<HashSet<&'a str>> {
        let (mut by_group, mut stale) = (HashMap::<_, Vec<_>>::new(), HashSet::new());
        for &handle in handles {
            match self.read(handle) {
                Some((group, receipt)) => {
                    by_group.entry(group).or_default().push((receipt, handle))
                }
                None => _ = stale.insert(handle),
            }
        }
        for (name, all) in &by_group {
            for some in all.chunks(self.group.engine.limits().array_entries) {
                let receipts = some.iter().map(|(receipt, _)| receipt.to_string()).collect();
                let settled =
                    self.group.sibling(name)?.settle_within_limits(receipts, how.clone()).await;
                let ended = if_found(settled)?.map(|it| HashSet::<_>::from_iter(it.stale));
                let is_stale = |receipt| ended.as_ref().is_none_or(|it| it.contains(receipt));
                stale.extend(some.iter().filter(|it| is_stale(it.0)).map(|it| it.1));
            }
        }
        Ok(stale)
    }

    /// The name of its group or replay, and its receipt.
    fn read<'a>(&self, handle: &'a str) -> Option<(String, &'a str)> {
        let (serial, receipt) = handle.split_once(JOINT)?;
        let name = match serial {
            "" => self.group.name.clone(),
            serial => TemporaryGroup::Replay.name(&self.group.name, serial.parse().ok()?),
        };
        Some((name, receipt))
    }

    fn needs(&self, pop: &Pop) -> Needs {
        Needs {
            selector: pop.selector.clone(),
            version: None,
            is_orderly: pop.is_orderly,
            is_popping: true,
            may_change_group: self.may_change_group,
        }
    }
}
