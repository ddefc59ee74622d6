//! Publishing, cancelling and rescheduling.

use std::time::Duration;

use laterq_core::*;
use tokio_postgres::Row;

use crate::arguments::{Argument, Payload, bytes, column, placeholders};
use crate::history::json_text;
use crate::link::{LONGEST_BULK_CALL, LONGEST_CALL, Subject};
use crate::node::Node;
use crate::rows::{Column, code, get, plausible_ids, text, unexpected};

impl Node {
    pub async fn publish(&self, topic: &str, messages: &[NewMessage]) -> Result<Vec<Published>> {
        let sql =
            "CALL laterq.publish_drafts($now, $commit, $2, $columns, NULL, NULL, NULL, NULL, NULL)";
        let row = self.call_with_drafts(publish_limit(messages), topic, messages, sql, &[]).await?;
        let mut serials = Column::<i64>::of(&row, "serials")?.entries();
        let (mut ids, mut due_ats) = (Column::of(&row, "ids")?, Column::of(&row, "due_ats")?);
        let mut outcomes = Column::of(&row, "outcomes")?;
        let answer = |new: &NewMessage| {
            if let Some(serial) = serials.next() {
                // As `laterq.public_id` writes it. Doing it here spares the server.
                let id = format!("{serial}-{:x}", new.created_at & 0xFF_FFFF);
                return Ok(Published { id, due_at: new.due_at, outcome: PublishOutcome::Created });
            }
            let outcome = code(outcomes.take()?)?;
            Ok(Published { id: ids.take()?, due_at: due_ats.take()?, outcome })
        };
        messages.iter().map(answer).collect()
    }

    /// In `sql`, `$2` is the topic, `rest` follows from `$3`, and `$drafts` is the messages.
    /// `$columns` is the same as an array for each field.
    pub async fn call_with_drafts(
        &self,
        limit: Duration,
        topic: &str,
        messages: impl IntoIterator<Item = &NewMessage>,
        sql: &str,
        rest: &[&dyn Argument],
    ) -> Result<Row> {
        /// The server fills a short array up with NULLs.
        fn rare<T>(mut column: Vec<Option<T>>) -> Vec<Option<T>> {
            column.truncate(column.iter().rposition(Option::is_some).map_or(0, |last| last + 1));
            column
        }
        let messages = &Vec::from_iter(messages);
        let rule =
            |new: &&NewMessage| (new.if_exists != IfExists::Add).then(|| new.if_exists.word());
        let drafts: [&dyn Argument; _] = [
            &column(messages, |new| new.created_at),
            &column(messages, |new| new.due_at),
            &rare(column(messages, |new| new.expires_after_ms)),
            &rare(column(messages, |new| bytes(&new.content.key))),
            &rare(column(messages, |new| bytes(&new.content.tag))),
            &column(messages, |new| Payload(&new.content)),
            &rare(column(messages, rule)),
            &rare(column(messages, |new| bytes(&new.dedup_id))),
            &rare(column(messages, |new| bytes(&new.content.tenant))),
            &rare(column(messages, |new| {
                Some(i64::from(new.content.priority)).filter(|&it| it > 0)
            })),
            &rare(column(messages, |new| bytes(&new.content.order_key))),
            &rare(column(messages, |new| new.max_wait_ms)),
        ];
        let columns = placeholders(3 + rest.len(), drafts.len());
        let sql = sql.replace("$drafts", "laterq.drafts($columns)").replace("$columns", &columns);
        let arguments = [&[&topic as &dyn Argument], rest, &drafts].concat();
        let row = self.link.row_within(limit, Subject::topic(topic), &sql, &arguments).await?;
        // Only the answers tell how far a `max_wait` has brought a message forward.
        let answered = Column::<Millis>::of(&row, "due_ats").ok().and_then(|it| it.entries().min());
        let earliest = |new: &&NewMessage| new.due_after_replacing(0);
        if let Some(first) = answered.or_else(|| messages.iter().map(earliest).min()) {
            self.wake_receives(topic, None, first);
        }
        Ok(row)
    }

    /// With `only_few` it changes nothing, and gives `None`, unless the report lists every match.
    pub async fn change(
        &self,
        topic: &str,
        selection: &Selection,
        action: ChangeAction,
        by: Option<&str>,
        only_few: bool,
    ) -> Result<Option<ChangeReport>> {
        let (keys, ids) = match &selection.by {
            SelectBy::Keys(keys) => (Some(Vec::from_iter(keys.iter().map(String::as_bytes))), None),
            SelectBy::Ids(ids) => (None, Some(plausible_ids(ids.iter().map(String::as_str)))),
        };
        let (due_at, shift_ms, mark) = match action {
            ChangeAction::Cancel { .. } => (None, None, None),
            ChangeAction::Reschedule { to: NewDue::At(at), mark } => (Some(at), None, mark),
            ChangeAction::Reschedule { to: NewDue::Shift(ms), mark } => (None, Some(ms), mark),
        };
        let force = action == ChangeAction::Cancel { force: true };
        let sql = "CALL laterq.change_messages($now, $commit, $2, $3, $4, $5, $6, $7, $8, $9, $10,
            $11, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL)";
        let (tag, mark, by) = (bytes(&selection.tag), mark.map(i64::from), json_text(by));
        let arguments: [&dyn Argument; _] =
            [&topic, &keys, &ids, &tag, &due_at, &shift_ms, &mark, &force, &by, &only_few];
        let row = self.link.row_within(LONGEST_BULK_CALL, Subject::topic(topic), sql, &arguments);
        let row = row.await?;
        if get::<Option<i64>>(&row, "changed")?.is_none() {
            return Ok(None);
        }
        let report = report(&row, action)?;
        match action.new_due() {
            Some(to) if report.changed > 0 => {
                self.wake_receives(topic, None, to.instead_of(self.now()));
            }
            // A key may have been freed.
            _ if force && report.too_late > 0 => self.wake_receives(topic, None, self.now()),
            _ => {}
        }
        Ok(Some(report))
    }
}

pub(crate) fn publish_limit(messages: &[NewMessage]) -> Duration {
    let replaces = messages.iter().any(|new| new.if_exists == IfExists::Replace);
    if replaces { LONGEST_BULK_CALL } else { LONGEST_CALL }
}

fn report(row: &Row, action: ChangeAction) -> Result<ChangeReport> {
    let (mut keys, mut tags) = (Column::of(row, "keys")?, Column::of(row, "tags")?);
    let (mut due_ats, mut states) = (Column::of(row, "due_ats")?, Column::of(row, "states")?);
    let change = |id| {
        let outcome = action.outcome(code(states.take()?)?).ok_or_else(|| unexpected("states"))?;
        let moved_to = action.new_due().filter(|_| outcome == ChangeOutcome::Rescheduled);
        let was_due_at = due_ats.take()?;
        let due_at = moved_to.map_or(was_due_at, |to| to.instead_of(was_due_at));
        Ok(Change { id, key: text(keys.take()?), tag: text(tags.take()?), due_at, outcome })
    };
    Ok(ChangeReport {
        changed: get::<i64>(row, "changed")? as u64,
        too_late: get::<i64>(row, "too_late")? as u64,
        messages: Column::of(row, "ids")?.entries().map(change).collect::<Result<_>>()?,
    })
}
