//! Listing all that a leaving topic holds. A page has items of one part.

use bytes::Bytes;
use laterq_core::*;
use tokio_postgres::Row;

use crate::arguments::{Argument, number};
use crate::bookmark::Bookmark;
use crate::catalog::group_settings;
use crate::history::read_events;
use crate::link::Subject;
use crate::node::Node;
use crate::rows::{get, message, position, text};

#[derive(Clone, Copy, PartialEq)]
enum Part {
    Groups,
    DeletedGroups,
    Checkpoints,
    Timeline,
    Cancelled,
    FirstAnswers,
}

/// In each call, `$2` is the topic, `$3` and `$4` are where to go on, `$5` the limit and `$6` the room.
const PARTS: [(Part, &str); 6] = [
    (Part::Groups, "dump_groups(false, $2, $4, $5, $6)"),
    (Part::DeletedGroups, "dump_groups(true, $2, $4, $5, $6)"),
    (Part::Checkpoints, "dump_checkpoints($2, $4, $5, $6)"),
    (Part::Timeline, "dump_messages(false, $2, $3, $5, $6)"),
    (Part::Cancelled, "dump_messages(true, $2, $3, $5, $6)"),
    (Part::FirstAnswers, "dump_answers($now, $2, $3, $4, $5, $6)"),
];

impl Node {
    pub async fn dump(&self, topic: &str, page: &PageRequest) -> Result<Page<Dumped>> {
        let subject = Subject::topic(topic);
        let mut at = match &page.cursor {
            Some(cursor) => Bookmark::parse(cursor, PARTS.len())?,
            None => {
                let sql = "CALL laterq.begin_dump($now, $2, NULL, NULL)";
                let row = self.link.row(subject, sql, &[&topic]).await?;
                let due_to = [get(&row, "watermark")?, get(&row, "frontier")?];
                Bookmark { due_to, ..Bookmark::default() }
            }
        };
        self.refresh(subject, true).await?;
        let (limit, room) = (number(page.limit.clamp(1, MOST_ENTRIES)), number(page.room));
        while let Some(&(part, call)) = PARTS.get(at.part) {
            let arguments: [&dyn Argument; _] =
                [&topic, &at.position.to_vec(), &at.name.as_deref(), &limit, &room];
            let sql = format!("SELECT * FROM laterq.{call}");
            let rows = self.link.query(subject, &sql, &arguments).await?;
            let mut items: Vec<_> =
                rows.iter().map(|row| item(part, row, at.due_to)).collect::<Result<_>>()?;
            if part == Part::Timeline {
                self.add_progress(topic, &mut items, &rows, page.room).await?;
            }
            if let Some(last) = rows[..items.len()].last() {
                (at.position, at.name) =
                    (position(last).unwrap_or_default(), get(last, "name").ok());
                return Ok(Page { items, next: Some(at.text()) });
            }
            at = at.next_part();
        }
        Ok(Page { items: Vec::new(), next: None })
    }

    /// Drops the items from the first on whose events and errors have no room.
    async fn add_progress(
        &self,
        topic: &str,
        items: &mut Vec<Dumped>,
        rows: &[Row],
        room: usize,
    ) -> Result<()> {
        let due = items.iter_mut().map_while(|item| match item {
            Dumped::Message(dumped) if dumped.state != DumpedState::Scheduled => Some(dumped),
            _ => None,
        });
        let due = Vec::from_iter(due);
        if due.is_empty() {
            return Ok(());
        }
        let row_ids = rows[..due.len()].iter().map(|row| Ok(position(row)?[2]));
        let row_ids: Vec<i64> = row_ids.collect::<Result<_>>()?;
        let standings = self.standings(topic, row_ids.clone(), Some(room)).await?;
        let (mut standings, mut cut) = (standings.into_iter().peekable(), None);
        let has_groups = standings.peek().is_some();
        for (index, (dumped, row_id)) in due.into_iter().zip(row_ids).enumerate() {
            if has_groups && standings.peek().is_none() {
                cut = Some(index);
                break;
            }
            while let Some(standing) = standings.next_if(|it| it.row_id == row_id) {
                dumped.events.extend(standing.events);
                dumped.progress.extend(standing.progress.map(|it| (standing.group, it)));
            }
        }
        items.truncate(cut.unwrap_or(items.len()));
        Ok(())
    }
}

fn item(part: Part, row: &Row, due_to: [i64; 2]) -> Result<Dumped> {
    let string = |column| Ok(text(get(row, column)?));
    let name = || string("name").map(Option::unwrap_or_default);
    Ok(match part {
        Part::Groups => Dumped::Group(Box::new(DumpedGroup {
            name: name()?,
            settings: group_settings(get(row, "start")?, get(row, "settings")?)?,
            paused: get(row, "is_paused")?,
            starts_at: get::<Option<Millis>>(row, "stands_at")?.filter(|&at| at > due_to[0]),
        })),
        Part::DeletedGroups => Dumped::DeletedGroup(name()?),
        Part::Checkpoints => {
            let revision = get::<i64>(row, "revision")? as u64;
            let state = Bytes::copy_from_slice(get(row, "state")?);
            Dumped::Checkpoint(name()?, Checkpoint { revision, state })
        }
        Part::Timeline | Part::Cancelled => {
            let state = match position(row)? {
                [at, ..] if part == Part::Cancelled => DumpedState::Cancelled { at },
                [joined_at, seq, _] if [joined_at, seq] <= due_to => DumpedState::Due { joined_at },
                _ => DumpedState::Scheduled,
            };
            Dumped::Message(Box::new(DumpedMessage {
                message: message(row)?,
                state,
                chain_began_at: get(row, "chain_began_at")?,
                events: read_events(get(row, "events")?, None)?,
                progress: Vec::new(),
            }))
        }
        Part::FirstAnswers => Dumped::FirstAnswer(FirstAnswer {
            key: string("key")?,
            tag: string("tag")?,
            dedup_id: string("dedup_id")?.unwrap_or_default(),
            created_at: position(row)?[0],
            id: get(row, "id")?,
            due_at: get(row, "due_at")?,
        }),
    })
}
