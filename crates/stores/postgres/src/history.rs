//! Events as they are stored, and each group's standing with a message.

use laterq_core::*;
use serde_json::json;
use tokio_postgres::Row;

use crate::arguments::number;
use crate::link::Subject;
use crate::node::Node;
use crate::rows::{code, get, text, unexpected};

/// A row of the type `laterq.standing`.
pub(crate) struct Standing {
    pub row_id: i64,
    pub group: String,
    /// `None` if the message is still ahead of the group.
    pub progress: Option<Progress>,
    pub events: Vec<Event>,
    is_leased: bool,
    attempt: u32,
}

impl Node {
    /// A dump gives the bytes that the standings may fill. It gets those of one message at least.
    pub async fn standings(
        &self,
        topic: &str,
        row_ids: Vec<i64>,
        dump_room: Option<usize>,
    ) -> Result<Vec<Standing>> {
        let sql = "SELECT * FROM laterq.standings($2, $3, $4, $5)";
        let (is_dump, room) = (dump_room.is_some(), number(dump_room.unwrap_or_default()));
        let subject = Subject::topic(topic);
        let rows = self.link.query(subject, sql, &[&topic, &row_ids, &is_dump, &room]).await?;
        rows.iter().map(Standing::read).collect()
    }
}

impl Standing {
    pub fn trace(&self, state: MessageState, now: Millis) -> GroupTrace {
        let progress = self.progress.clone().filter(|_| state == MessageState::Due);
        let (state, error, outcome) = match progress {
            None => (DeliveryState::Waiting, None, None),
            Some(Progress::Done(outcome)) => (DeliveryState::Done, None, outcome),
            Some(Progress::Dead { error, .. }) => (DeliveryState::Dead, error, None),
            Some(Progress::Open { repeat_at, error, .. }) => match repeat_at {
                _ if self.is_leased => (DeliveryState::Leased, error, None),
                Some(at) if at > now => (DeliveryState::Retrying, error, None),
                _ => (DeliveryState::Waiting, error, None),
            },
        };
        let attempt = Some(self.attempt).filter(|&it| it > 0 && state != DeliveryState::Done);
        GroupTrace { name: self.group.clone(), state, attempt, error, outcome }
    }

    fn read(row: &Row) -> Result<Self> {
        let (group, stage): (String, Option<&str>) = (get(row, "name")?, get(row, "stage")?);
        let events = read_events(get(row, "events")?, Some(&group))?;
        let [attempt, next_attempt] =
            [get::<i64>(row, "attempt")?, get(row, "next_attempt")?].map(|it| it as u32);
        let (error, can_expire) = (text(get(row, "error")?), get(row, "can_expire")?);
        let progress = match stage {
            None => None,
            Some("done") => {
                let passed = get::<Option<&str>>(row, "outcome")?.map(code).transpose()?;
                Some(Progress::Done(Outcome::from_events(events.iter()).or(passed)))
            }
            Some("dead") => {
                let (reason, died_at) = (code(get(row, "reason")?)?, get(row, "at")?);
                Some(Progress::Dead { reason, died_at, attempt, error })
            }
            Some(stage) => {
                let repeat_at = get::<Option<Millis>>(row, "at")?.filter(|_| stage != "behind");
                let next_attempt = if stage == "leased" { attempt } else { next_attempt };
                Some(Progress::Open { repeat_at, next_attempt, error, can_expire })
            }
        };
        let (row_id, is_leased) = (get(row, "message_id")?, stage == Some("leased"));
        Ok(Self { row_id, group, progress, events, is_leased, attempt })
    }
}

/// A user's text as `laterq.event` takes it. JSON escapes what SQL text and a line cannot hold.
pub(crate) fn json_text(text: Option<&str>) -> Option<String> {
    text.map(|text| json!(text).to_string())
}

/// The latest of the lines that `laterq.event` has written.
pub(crate) fn read_events(lines: Option<&str>, group: Option<&str>) -> Result<Vec<Event>> {
    let event = |line: &&str| {
        let (at, kind, attempt, by, error) =
            serde_json::from_str(line).map_err(|_| unexpected("events"))?;
        Ok(Event { at, kind, by, group: group.map(str::to_owned), attempt, error })
    };
    latest(&Vec::from_iter(lines.unwrap_or_default().lines())).iter().map(event).collect()
}

/// The latest of the `events` as `laterq.event` would have written them.
pub(crate) fn write_events(events: &[&Event]) -> String {
    let line = |Event { at, kind, by, attempt, error, group: _ }: &Event| {
        json!((at, kind, attempt, by, error.as_deref().map(event_error))).to_string()
    };
    Vec::from_iter(latest(events).iter().copied().map(line)).join("\n")
}

fn latest<T>(events: &[T]) -> &[T] {
    &events[events.len().saturating_sub(HISTORY_EVENTS)..]
}
