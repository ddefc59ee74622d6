//! Tracing and listing messages and dead letters.

use laterq_core::*;
use tokio_postgres::Row;

use crate::arguments::{Argument, bytes};
use crate::link::About;
use crate::node::Node;
use crate::rows::{get, message, plausible_ids, text, unexpected};

impl Node {
    pub async fn trace(&self, topic: &str, id: &str) -> Result<Traced> {
        let about = About::topic(topic);
        self.look(about, true).await?;
        let sql = "SELECT * FROM laterq.trace($now, $2, $3)";
        let rows = self.link.query(about, sql, &[&topic, &plausible_ids([id]).pop()]).await?;
        let (found, groups) = rows.split_first().ok_or_else(|| Error::no_message(topic, id))?;
        let group = |row: &Row| {
            Ok(GroupTrace {
                name: get(row, "id")?,
                state: state(row, &DELIVERY_STATES)?,
                attempt: get::<Option<i32>>(row, "attempt")?.map(|attempt| attempt as u32),
                error: text(get(row, "error")?),
            })
        };
        let groups = groups.iter().map(group).collect::<Result<_>>()?;
        Ok(Traced { message: message(found)?, state: state(found, &MESSAGE_STATES)?, groups })
    }

    pub async fn list(
        &self,
        topic: &str,
        filter: &MessageFilter,
        page: &PageRequest,
    ) -> Result<Page<Listed>> {
        let (about, (after, limit)) = (About::topic(topic), bounds(page)?);
        self.look(about, false).await?;
        let sql = "SELECT * FROM laterq.list_messages($now, $2, $3, $4, $5, $6, $7, $8, $9)";
        let (key, tag) = (bytes(&filter.key), bytes(&filter.tag));
        let wanted = MESSAGE_STATES.iter().find(|(_, state)| Some(*state) == filter.state);
        let wanted = wanted.map(|(word, _)| *word);
        let arguments: [&dyn Argument; _] =
            [&topic, &key, &tag, &wanted, &filter.from, &filter.until, &after, &limit];
        page_of(self.link.query(about, sql, &arguments).await?, |row| {
            Ok(Listed { message: message(row)?, state: state(row, &MESSAGE_STATES)? })
        })
    }

    pub async fn list_dead(
        &self,
        about: About<'_>,
        filter: &DeadFilter,
        page: &PageRequest,
    ) -> Result<Page<DeadLetter>> {
        let (after, limit) = bounds(page)?;
        self.look(about, true).await?;
        let sql = "SELECT * FROM laterq.list_dead($2, $3, $4, $5, $6, $7, $8)";
        let (key, tag, reasons) =
            (bytes(&filter.key), bytes(&filter.tag), reason_words(filter.reason));
        let arguments: [&dyn Argument; _] =
            [&about.topic, &about.group, &key, &tag, &reasons, &after, &limit];
        page_of(self.link.query(about, sql, &arguments).await?, |row| {
            Ok(DeadLetter {
                message: message(row)?,
                reason: state(row, &REASONS)?,
                attempt: get::<i32>(row, "attempt")? as u32,
                error: text(get(row, "error")?),
                died_at: get(row, "died_at")?,
            })
        })
    }

    async fn look(&self, about: About<'_>, with_groups: bool) -> Result<()> {
        let sql = "CALL laterq.look($now, $2, $3, nullif($4, ''))";
        self.link.query(about, sql, &[&about.topic, &with_groups, &about.group]).await.map(drop)
    }
}

/// The stored word of one reason, or of all.
pub(crate) fn reason_words(only: Option<DeadReason>) -> Vec<&'static str> {
    let wanted = REASONS.iter().filter(|(_, reason)| only.is_none_or(|only| only == *reason));
    wanted.map(|(word, _)| *word).collect()
}

const MESSAGE_STATES: [(&str, MessageState); 3] = [
    ("scheduled", MessageState::Scheduled),
    ("due", MessageState::Due),
    ("cancelled", MessageState::Cancelled),
];

const DELIVERY_STATES: [(&str, DeliveryState); 5] = [
    ("waiting", DeliveryState::Waiting),
    ("leased", DeliveryState::Leased),
    ("retrying", DeliveryState::Retrying),
    ("dead", DeliveryState::Dead),
    ("done", DeliveryState::Done),
];

const REASONS: [(&str, DeadReason); 3] = [
    ("attempts", DeadReason::Attempts),
    ("rejected", DeadReason::Rejected),
    ("expired", DeadReason::Expired),
];

fn state<T: Copy>(row: &Row, words: &[(&str, T)]) -> Result<T> {
    let stored: &str = get(row, "state")?;
    let known = words.iter().find(|(word, _)| *word == stored);
    known.map(|(_, state)| *state).ok_or_else(|| unexpected("state"))
}

/// The place after which a page starts, and its length.
fn bounds(page: &PageRequest) -> Result<(Vec<i64>, i64)> {
    let numbers = page.cursor.as_deref().unwrap_or("0-0-0").split('-').map(str::parse);
    let place = numbers.collect::<Result<Vec<i64>, _>>().ok().filter(|place| place.len() == 3);
    Ok((place.ok_or_else(Error::bad_cursor)?, page.limit.min(MOST_ENTRIES) as i64))
}

fn page_of<T>(mut rows: Vec<Row>, item: impl Fn(&Row) -> Result<T>) -> Result<Page<T>> {
    let marker = rows.pop_if(|row| get::<Option<&str>>(row, "id") == Ok(None));
    let place: Option<Vec<i64>> = marker.map(|row| get(&row, "place")).transpose()?;
    let next = place.map(|place| Vec::from_iter(place.iter().map(i64::to_string)).join("-"));
    Ok(Page { items: rows.iter().map(item).collect::<Result<_>>()?, next })
}
