//! Finding messages and dead letters.

use bytes::Bytes;
use futures_util::future::join_all;
use laterq_core::*;
use serde_json::json;

use crate::backend::Backend;
use crate::errors::damaged;
use crate::ids::{Id, Name};
use crate::layout::Shard;
use crate::progress::{Row, Standings};
use crate::record::Record;
use crate::scan::{Found, Scan};
use crate::scripts::{DEAD, LIST, TRACE};
use crate::servers::Effect;
use crate::shard::{Target, without_nulls};

impl Backend {
    pub async fn message(&self, topic: &str, id: &str) -> Result<Traced> {
        let missing = || Error::no_message(topic, id);
        if let Some(own) = Id::parse(id).filter(|own| self.layout.has(own.shard)) {
            let (has_foreign, traced) = self.trace(topic, own.shard, &own.name()).await?;
            if traced.is_some() || !has_foreign {
                return traced.ok_or_else(missing);
            }
        }
        let name = Name::foreign(id).ok_or_else(missing)?;
        let traces = self.layout.shards().map(|shard| self.trace(topic, shard, &name));
        let mut failure = missing();
        for traced in join_all(traces).await {
            match traced {
                Ok((_, Some(traced))) => return Ok(traced),
                Ok((_, None)) => {}
                Err(error) => failure = error,
            }
        }
        Err(failure)
    }

    pub async fn messages(
        &self,
        topic: &str,
        filter: &MessageFilter,
        page: &PageRequest,
    ) -> Result<Page<Listed>> {
        let MessageFilter { key, key_prefix, tag, tenant, state, from, until } = filter;
        // No message stands before its due time, which the six bytes that begin a position hold.
        let start = from.unwrap_or(0).clamp(0, (1 << 48) - 1).to_be_bytes()[2..].to_vec();
        let scan = Scan {
            script: &LIST,
            call: None,
            target: Target::topic(topic, Effect::Looks),
            key: key.as_deref(),
            start,
            filter: without_nulls(json!({
                "key": key, "key_prefix": key_prefix, "tag": tag, "tenant": tenant,
                "state": state.map(Code::number), "from": from, "until": until,
            })),
        };
        let describe = |record: Record, is_due: bool| {
            let (state, message) = (record.state(is_due), record.into_message(None)?);
            Ok(filter.matches(&message, state).then_some((Listed { message, state }, 0)))
        };
        let found = self.scan(scan, page, describe).await?;
        self.with_bodies(topic, found, |listed| &mut listed.message).await
    }

    pub async fn dead_letters(
        &self,
        topic: &str,
        group: &str,
        filter: &DeadFilter,
        page: &PageRequest,
    ) -> Result<Page<DeadLetter>> {
        let found =
            self.find_dead(Target::group(topic, group, Effect::Looks), filter, page).await?;
        self.with_bodies(topic, found, |letter| &mut letter.message).await
    }

    pub async fn find_dead(
        &self,
        target: Target<'_>,
        filter: &DeadFilter,
        page: &PageRequest,
    ) -> Result<Page<Found<DeadLetter>>> {
        let DeadFilter { key, tag, tenant, reason, error, died_by } = filter;
        let scan = Scan {
            script: &DEAD,
            call: None,
            target,
            key: key.as_deref(),
            start: Vec::new(),
            filter: without_nulls(json!({
                "key": key, "tag": tag, "tenant": tenant, "reason": reason.map(Code::number),
                "error": error, "died_by": died_by,
            })),
        };
        let describe = |record: Record, (reason, attempt, error, died_at): (u8, _, _, _)| {
            let reason = DeadReason::from_number(reason).ok_or_else(|| damaged("a dead letter"))?;
            let message = record.into_message(None)?;
            let letter = DeadLetter { message, reason, attempt, error, died_at };
            let error_bytes = letter.error.as_ref().map_or(0, String::len);
            Ok(filter.matches(&letter).then_some((letter, error_bytes)))
        };
        self.scan(scan, page, describe).await
    }

    /// Also gives, if the message is not there, whether the topic has foreign ids.
    async fn trace(
        &self,
        topic: &str,
        shard: Shard,
        name: &Name,
    ) -> Result<(bool, Option<Traced>)> {
        type Reply = (bool, Option<(Bytes, Bytes, Option<Bytes>, bool, Vec<Row>)>);
        let target = Target::topic(topic, Effect::Looks).on(shard).heavy();
        let (has_foreign, found): Reply =
            self.call(&TRACE, target, |call| _ = call.arg(&name.0)).await?;
        let Some((serial, stored, body_apart, is_due, rows)) = found else {
            return Ok((has_foreign, None));
        };
        let record = Record::decode(shard, &serial, stored)?;
        let Standings { groups, events } = Standings::read(&record, rows)?;
        let groups = groups.into_iter().map(|standing| standing.trace).collect();
        let (state, message) = (record.state(is_due), record.into_message(body_apart)?);
        Ok((has_foreign, Some(Traced { message, state, groups, events })))
    }
}
