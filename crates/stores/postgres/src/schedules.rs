//! Stored schedules.

use bytes::Bytes;
use laterq_core::*;
use tokio_postgres::Row;

use crate::arguments::{Argument, number};
use crate::expected::as_text;
use crate::link::{LONGEST_CALL, Subject};
use crate::node::Node;
use crate::rows::get;

impl Node {
    pub async fn save_schedule(&self, new: &StoredSchedule, ticks: &[NewMessage]) -> Result<bool> {
        let sql = "CALL laterq.save_schedule($now, $commit, $2, $3, $4, $5, $6, $7, $8,
            $drafts, NULL, NULL)";
        let (revision, quota) = (new.revision as i64, number(self.link.quotas.schedules));
        let rest: [&dyn Argument; _] =
            [&new.name.as_str(), &revision, &new.next_at, &new.valid_from, &&new.state[..], &quota];
        let is_saved = get(
            &self.call_with_drafts(LONGEST_CALL, &new.topic, ticks, sql, &rest).await?,
            "is_saved",
        )?;
        if let Some(at) = new.next_at.filter(|_| is_saved) {
            self.watcher.wake(Wake::Schedules { at });
            self.pending_wakes.add_schedule(at, self.now());
        }
        Ok(is_saved)
    }

    pub async fn schedule(&self, topic: &str, name: &str) -> Result<StoredSchedule> {
        let sql = "SELECT $2 AS topic, s.* FROM laterq.find_topic($2) t, LATERAL (
            SELECT * FROM laterq.schedules WHERE topic_id = t AND name = $3 LIMIT 1) s";
        let rows = self.link.query(Subject::topic(topic), sql, &[&topic, &name]).await?;
        stored(rows.first().ok_or_else(|| Error::no_schedule(topic, name))?)
    }

    pub async fn schedules(&self, topic: &str, page: &PageRequest) -> Result<Page<StoredSchedule>> {
        let sql = "SELECT $4 AS topic, name, revision, next_at, valid_from, fits,
                CASE WHEN fits THEN state END AS state
            FROM laterq.find_topic($4) t, LATERAL (
                SELECT *, sum(octet_length(state)) OVER (ORDER BY name ROWS UNBOUNDED PRECEDING)
                    - octet_length(state) < $5 AS fits
                FROM laterq.schedules WHERE topic_id = t AND name > $2 ORDER BY name LIMIT $3) s";
        let Page { items, next } = self.page_by_name(Subject::topic(topic), sql, page).await?;
        Ok(Page { items: items.iter().map(stored).collect::<Result<_>>()?, next })
    }

    pub async fn delete_schedule(
        &self,
        topic: &str,
        name: &str,
        revision: &Expected<u64>,
    ) -> Result<()> {
        let sql = "CALL laterq.delete_schedule($commit, $2, $3, $4, NULL, NULL)";
        let expected = as_text(revision, u64::to_string);
        let row = self.link.row(Subject::topic(topic), sql, &[&topic, &name, &expected]).await?;
        if get(&row, "existed")? { Ok(()) } else { Err(Error::no_schedule(topic, name)) }
    }

    pub async fn due_schedules(&self, limit: usize) -> Result<DueSchedules> {
        let sql = "SELECT first.at AS first_at, t.name AS topic, due.*
            FROM (SELECT min(next_at) AS at FROM laterq.schedules) first LEFT JOIN (
                SELECT *, sum(octet_length(state)) OVER (ROWS UNBOUNDED PRECEDING)
                    - octet_length(state) AS bytes_before
                FROM (
                    (SELECT * FROM laterq.schedules WHERE next_at <= $2 ORDER BY next_at LIMIT $3)
                    UNION ALL
                    (SELECT * FROM laterq.schedules
                    WHERE valid_from > $2 AND (next_at <= $2) IS NOT true
                    ORDER BY valid_from LIMIT $3)
                    LIMIT $3
                ) found
            ) due ON due.bytes_before < $4 LEFT JOIN laterq.topics t ON t.id = due.topic_id";
        let rows = self
            .link
            .query(Subject::default(), sql, &[&self.now(), &number(limit), &DUE_BYTES])
            .await?;
        let due = rows.iter().filter(|row| get::<Option<&str>>(row, "topic") != Ok(None));
        Ok(DueSchedules {
            schedules: due.map(stored).collect::<Result<_>>()?,
            next_at: rows.first().map_or(Ok(None), |row| get(row, "first_at"))?,
        })
    }
}

/// No further schedule is read once the due ones add up to this.
const DUE_BYTES: i64 = 4 << 20;

fn stored(row: &Row) -> Result<StoredSchedule> {
    Ok(StoredSchedule {
        topic: get(row, "topic")?,
        name: get(row, "name")?,
        revision: get::<i64>(row, "revision")? as u64,
        next_at: get(row, "next_at")?,
        valid_from: get(row, "valid_from")?,
        state: Bytes::copy_from_slice(get(row, "state")?),
    })
}
