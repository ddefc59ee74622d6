//! Publishing, cancelling and rescheduling.

use laterq_core::*;
use laterq_remote::encode_payload;
use tokio_postgres::Row;

use crate::arguments::{Argument, bytes, number};
use crate::link::About;
use crate::node::Node;
use crate::rows::{Column, get, plausible_ids, text, unexpected};

#[derive(Clone, Copy)]
pub(crate) enum Amendment {
    Cancel { force: bool },
    Reschedule { due_at: Millis },
}

impl Node {
    pub async fn publish(&self, topic: &str, messages: &[NewMessage]) -> Result<Vec<Published>> {
        let sql = "CALL laterq.publish_drafts($now, $10, $drafts, NULL, NULL, NULL, NULL)";
        let row = self.call_with_drafts(topic, messages, sql, &[]).await?;
        let mut serials = Column::<i64>::of(&row, "serials")?.entries();
        let (mut ids, mut due_ats) = (Column::of(&row, "ids")?, Column::of(&row, "due_ats")?);
        let mut outcomes = Column::of(&row, "outcomes")?;
        let answer = |new: &NewMessage| {
            if let Some(serial) = serials.next() {
                // As `laterq.public_id` writes it. Doing it here spares the server.
                let id = format!("{serial}-{:x}", new.created_at & 0xFF_FFFF);
                return Ok(Published { id, due_at: new.due_at, outcome: PublishOutcome::Created });
            }
            let outcome = match outcomes.take()? {
                "created" => PublishOutcome::Created,
                "kept" => PublishOutcome::Kept,
                "replaced" => PublishOutcome::Replaced,
                "duplicate" => PublishOutcome::Duplicate,
                _ => return Err(unexpected("outcomes")),
            };
            Ok(Published { id: ids.take()?, due_at: due_ats.take()?, outcome })
        };
        messages.iter().map(answer).collect()
    }

    /// In `sql`, `$drafts` is the messages, `$10` the topic, and `rest` follows from `$11`.
    pub async fn call_with_drafts(
        &self,
        topic: &str,
        messages: &[NewMessage],
        sql: &str,
        rest: &[&dyn Argument],
    ) -> Result<Row> {
        fn column<'a, T>(messages: &'a [NewMessage], field: fn(&'a NewMessage) -> T) -> Vec<T> {
            messages.iter().map(field).collect()
        }
        let drafts: [&dyn Argument; 9] = [
            &column(messages, |new| new.created_at),
            &column(messages, |new| new.due_at),
            &column(messages, |new| new.expires_after_ms),
            &column(messages, |new| bytes(&new.content.key)),
            &column(messages, |new| bytes(&new.content.tag)),
            &column(messages, |new| encode_payload(&new.content)),
            &column(messages, |new| match new.if_exists {
                IfExists::Add => None,
                IfExists::Keep => Some("keep"),
                IfExists::Replace => Some("replace"),
            }),
            &column(messages, |new| bytes(&new.dedup_id)),
            &topic,
        ];
        let sql = sql.replace("$drafts", "laterq.drafts($2, $3, $4, $5, $6, $7, $8, $9)");
        let row = self.link.row(About::topic(topic), &sql, &[&drafts, rest].concat()).await?;
        if let Some(first) = messages.iter().map(|message| message.due_at).min() {
            self.wake_receives(topic, None, first);
        }
        Ok(row)
    }

    pub async fn amend(
        &self,
        topic: &str,
        selection: &Selection,
        amendment: Amendment,
    ) -> Result<ChangeReport> {
        let (keys, ids) = match &selection.by {
            SelectBy::Keys(keys) => (Some(Vec::from_iter(keys.iter().map(String::as_bytes))), None),
            SelectBy::Ids(ids) => (None, Some(plausible_ids(ids.iter().map(String::as_str)))),
        };
        let (due_at, force) = match amendment {
            Amendment::Cancel { force } => (None, force),
            Amendment::Reschedule { due_at } => (Some(due_at), false),
        };
        let sql = "CALL laterq.change_messages($now, $2, $3, $4, $5, $6, $7, $8,
            NULL, NULL, NULL, NULL, NULL, NULL, NULL)";
        let (tag, listed) = (bytes(&selection.tag), number(REPORTED_MESSAGES));
        let arguments: [&dyn Argument; _] = [&topic, &keys, &ids, &tag, &due_at, &force, &listed];
        let report = report(&self.link.row(About::topic(topic), sql, &arguments).await?, due_at)?;
        match due_at {
            Some(due_at) if report.changed > 0 => self.wake_receives(topic, None, due_at),
            // A key may have been freed.
            _ if force && report.too_late > 0 => self.wake_receives(topic, None, self.now()),
            _ => {}
        }
        Ok(report)
    }
}

fn report(row: &Row, moved_to: Option<Millis>) -> Result<ChangeReport> {
    let (mut keys, mut tags) = (Column::of(row, "keys")?, Column::of(row, "tags")?);
    let (mut due_ats, mut states) = (Column::of(row, "due_ats")?, Column::of(row, "states")?);
    let change = |id| {
        let was_due_at = due_ats.take()?;
        let (outcome, due_at) = match (states.take()?, moved_to) {
            ("scheduled", Some(due_at)) => (ChangeOutcome::Rescheduled, due_at),
            ("scheduled", None) => (ChangeOutcome::Cancelled, was_due_at),
            ("cancelled", _) => (ChangeOutcome::AlreadyCancelled, was_due_at),
            _ => (ChangeOutcome::TooLate, was_due_at),
        };
        Ok(Change { id, key: text(keys.take()?), tag: text(tags.take()?), due_at, outcome })
    };
    Ok(ChangeReport {
        changed: get::<i64>(row, "changed")? as u64,
        too_late: get::<i64>(row, "too_late")? as u64,
        messages: Column::of(row, "ids")?.entries().map(change).collect::<Result<_>>()?,
    })
}
