//! Publishing, cancelling and rescheduling.

use std::time::Duration;

use laterq_core::*;
use tokio_postgres::Row;

use crate::arguments::{Argument, Payload, bytes};
use crate::link::{LONGEST_BULK_CALL, LONGEST_CALL, Subject};
use crate::node::Node;
use crate::rows::{Column, code, get, plausible_ids, text, unexpected};

impl Node {
    pub async fn publish(&self, topic: &str, messages: &[NewMessage]) -> Result<Vec<Published>> {
        let sql =
            "CALL laterq.publish_drafts($now, $commit, $10, $drafts, NULL, NULL, NULL, NULL, NULL)";
        let replaces = messages.iter().any(|new| new.if_exists == IfExists::Replace);
        let limit = if replaces { LONGEST_BULK_CALL } else { LONGEST_CALL };
        let row = self.call_with_drafts(limit, topic, messages, sql, &[]).await?;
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

    /// In `sql`, `$drafts` is the messages, `$10` the topic, and `rest` follows from `$11`.
    pub async fn call_with_drafts(
        &self,
        limit: Duration,
        topic: &str,
        messages: impl IntoIterator<Item = &NewMessage>,
        sql: &str,
        rest: &[&dyn Argument],
    ) -> Result<Row> {
        fn column<'a, T>(messages: &[&'a NewMessage], field: fn(&'a NewMessage) -> T) -> Vec<T> {
            messages.iter().copied().map(field).collect()
        }
        let messages = &Vec::from_iter(messages);
        let drafts: [&dyn Argument; 9] = [
            &column(messages, |new| new.created_at),
            &column(messages, |new| new.due_at),
            &column(messages, |new| new.expires_after_ms),
            &column(messages, |new| bytes(&new.content.key)),
            &column(messages, |new| bytes(&new.content.tag)),
            &column(messages, |new| Payload(&new.content)),
            &column(messages, |new| (new.if_exists != IfExists::Add).then(|| new.if_exists.word())),
            &column(messages, |new| bytes(&new.dedup_id)),
            &topic,
        ];
        let sql = sql.replace("$drafts", "laterq.drafts($2, $3, $4, $5, $6, $7, $8, $9)");
        let row = self
            .link
            .row_within(limit, Subject::topic(topic), &sql, &[&drafts, rest].concat())
            .await?;
        if let Some(first) = messages.iter().map(|message| message.due_at).min() {
            self.wake_receives(topic, None, first);
        }
        Ok(row)
    }

    pub async fn change(
        &self,
        topic: &str,
        selection: &Selection,
        action: ChangeAction,
    ) -> Result<ChangeReport> {
        let (keys, ids) = match &selection.by {
            SelectBy::Keys(keys) => (Some(Vec::from_iter(keys.iter().map(String::as_bytes))), None),
            SelectBy::Ids(ids) => (None, Some(plausible_ids(ids.iter().map(String::as_str)))),
        };
        let (due_at, force) = (
            action.new_due().map(|to| to.instead_of(0)),
            action == ChangeAction::Cancel { force: true },
        );
        let sql = "CALL laterq.change_messages($now, $commit, $2, $3, $4, $5, $6, $7,
            NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL)";
        let arguments: [&dyn Argument; _] =
            [&topic, &keys, &ids, &bytes(&selection.tag), &due_at, &force];
        let row = self.link.row_within(LONGEST_BULK_CALL, Subject::topic(topic), sql, &arguments);
        let report = report(&row.await?, action)?;
        match due_at {
            Some(due_at) if report.changed > 0 => self.wake_receives(topic, None, due_at),
            // A key may have been freed.
            _ if force && report.too_late > 0 => self.wake_receives(topic, None, self.now()),
            _ => {}
        }
        Ok(report)
    }
}

fn report(row: &Row, action: ChangeAction) -> Result<ChangeReport> {
    let (mut keys, mut tags) = (Column::of(row, "keys")?, Column::of(row, "tags")?);
    let (mut due_ats, mut states) = (Column::of(row, "due_ats")?, Column::of(row, "states")?);
    let change = |id| {
        let outcome = action.outcome(code(states.take()?)?).ok_or_else(|| unexpected("states"))?;
        let moved_to = action
            .new_due()
            .map(|to| to.instead_of(0))
            .filter(|_| outcome == ChangeOutcome::Rescheduled);
        let due_at = moved_to.unwrap_or(due_ats.take()?);
        Ok(Change { id, key: text(keys.take()?), tag: text(tags.take()?), due_at, outcome })
    };
    Ok(ChangeReport {
        changed: get::<i64>(row, "changed")? as u64,
        too_late: get::<i64>(row, "too_late")? as u64,
        messages: Column::of(row, "ids")?.entries().map(change).collect::<Result<_>>()?,
    })
}
