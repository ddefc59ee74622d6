//! Tracing and listing messages and dead letters.

use laterq_core::*;
use tokio_postgres::Row;

use crate::arguments::{Argument, bytes, number};
use crate::history::read_events;
use crate::link::Subject;
use crate::node::Node;
use crate::rows::{code, get, message, plausible_ids, position, text};

impl Node {
    pub async fn trace(&self, topic: &str, id: &str) -> Result<Traced> {
        let subject = Subject::topic(topic);
        self.refresh(subject, true).await?;
        let sql = "SELECT * FROM laterq.find_message($2, $3)";
        let rows = self.link.query(subject, sql, &[&topic, &plausible_ids([id]).pop()]).await?;
        let found = rows.first().ok_or_else(|| Error::no_message(topic, id))?;
        let (state, mut events) =
            (code(get(found, "state")?)?, read_events(get(found, "events")?, None)?);
        let mut groups = Vec::new();
        if state != MessageState::Cancelled {
            let ([.., row_id], now) = (position(found)?, self.now());
            for standing in self.standings(topic, vec![row_id], None).await? {
                groups.push(standing.trace(state, now));
                events.extend(standing.events);
            }
        }
        Ok(Traced { message: message(found)?, state, groups, events })
    }

    pub async fn list(
        &self,
        topic: &str,
        filter: &MessageFilter,
        page: &PageRequest,
    ) -> Result<Page<Listed>> {
        let (subject, (after, limit)) = (Subject::topic(topic), bounds(page)?);
        self.refresh(subject, false).await?;
        let sql = "SELECT * FROM laterq.list_messages(
            $now, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12)";
        let wanted = filter.state.map(Code::word);
        let arguments: [&dyn Argument; _] = [
            &topic,
            &bytes(&filter.key),
            &bytes(&filter.key_prefix),
            &bytes(&filter.tag),
            &bytes(&filter.tenant),
            &wanted,
            &filter.from,
            &filter.until,
            &after,
            &limit,
            &number(page.room),
        ];
        page_of(self.link.query(subject, sql, &arguments).await?, |row| {
            Ok(Listed { message: message(row)?, state: code(get(row, "state")?)? })
        })
    }

    pub async fn list_dead(
        &self,
        subject: Subject<'_>,
        filter: &DeadFilter,
        page: &PageRequest,
    ) -> Result<Page<DeadLetter>> {
        let (after, limit) = bounds(page)?;
        self.refresh(subject, true).await?;
        let sql = "SELECT * FROM laterq.list_dead(
            $2, $3, ROW($7, $8, $9, $10, $11, $12)::laterq.dead_filter, $4, $5, $6)";
        let filter = LetterFilter::new(filter, None);
        let own: [&dyn Argument; _] =
            [&subject.topic, &subject.group, &after, &limit, &number(page.room)];
        let arguments = [&own[..], &filter.arguments()].concat();
        page_of(self.link.query(subject, sql, &arguments).await?, |row| {
            Ok(DeadLetter {
                message: message(row)?,
                reason: code(get(row, "state")?)?,
                attempt: get::<i32>(row, "attempt")? as u32,
                error: text(get(row, "error")?),
                died_at: get(row, "died_at")?,
            })
        })
    }

    pub async fn refresh(&self, subject: Subject<'_>, with_groups: bool) -> Result<()> {
        let sql = "CALL laterq.refresh($now, $2, $3, nullif($4, ''))";
        self.link
            .query(subject, sql, &[&subject.topic, &with_groups, &subject.group])
            .await
            .map(drop)
    }
}

/// The fields of a `laterq.dead_filter`.
pub(crate) struct LetterFilter<'a> {
    texts: [Option<&'a [u8]>; 4],
    reasons: Vec<&'static str>,
    died_by: Option<Millis>,
}

impl<'a> LetterFilter<'a> {
    pub fn new(filter: &'a DeadFilter, action: Option<DeadAction>) -> Self {
        let DeadFilter { key, tag, tenant, error, died_by, reason: _ } = filter;
        let taken = DeadReason::ALL.iter().filter(|&&reason| filter.takes_reason(reason, action));
        let reasons = taken.map(|reason| reason.word()).collect();
        Self { texts: [key, tag, tenant, error].map(bytes), reasons, died_by: *died_by }
    }

    pub fn arguments(&self) -> [&dyn Argument; 6] {
        let [key, tag, tenant, error] = &self.texts;
        [key, tag, tenant, &self.reasons, error, &self.died_by]
    }
}

/// The position after which a page starts, and its length.
fn bounds(page: &PageRequest) -> Result<(Vec<i64>, i64)> {
    let numbers = page.cursor.as_deref().unwrap_or("0-0-0").split('-').map(str::parse);
    let position =
        numbers.collect::<Result<Vec<i64>, _>>().ok().filter(|position| position.len() == 3);
    Ok((position.ok_or_else(Error::bad_cursor)?, page.limit.min(MOST_ENTRIES) as i64))
}

fn page_of<T>(mut rows: Vec<Row>, item: impl Fn(&Row) -> Result<T>) -> Result<Page<T>> {
    let marker = rows.pop_if(|row| get::<Option<&str>>(row, "id") == Ok(None));
    let position: Option<Vec<i64>> = marker.map(|row| get(&row, "position")).transpose()?;
    let next =
        position.map(|position| Vec::from_iter(position.iter().map(i64::to_string)).join("-"));
    Ok(Page { items: rows.iter().map(item).collect::<Result<_>>()?, next })
}
