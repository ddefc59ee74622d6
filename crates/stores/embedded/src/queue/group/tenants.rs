//! Splitting a group's counts by tenant, by going through every table that holds some of them.

use std::collections::BTreeMap;
use std::ops::Range;

use laterq_core::{DeliveryState, Error, Page, PageRequest, TenantCounts};

use super::GroupOp;
use super::lane::Lane;
use crate::codec::{Put, Reader};
use crate::fault::Result;
use crate::queue::head::Head;
use crate::queue::labels::Labels;
use crate::queue::pager::MAX_STEPS;
use crate::queue::rows::{Area, Position, Table, tree_of};
use crate::queue::{STEP_ROWS, token};
use crate::tree::Key;

const CURSOR_KIND: u8 = b't';
const TABLES: [Table; 6] = [
    Table::Leased,
    Table::Lanes,
    Table::LinedByTime,
    Table::Retries,
    Table::Parked,
    Table::Timeline,
];

/// How far a page has come.
pub(crate) struct TenantWalk {
    limit: usize,
    steps: usize,
    /// An index into [`TABLES`], and a row there without its first word.
    table: usize,
    from: Key,
    /// Ready and leased, by tenant. No tenant has an empty name.
    counts: BTreeMap<String, (u64, u64)>,
    is_full: bool,
}

impl TenantWalk {
    pub fn new(page: &PageRequest) -> Result<Self, Error> {
        let (table, from) = match &page.cursor {
            None => (0, Key::default()),
            Some(cursor) => token::parse_long_cursor(CURSOR_KIND, cursor, |reader| {
                let (table, from) = (reader.byte()?.into(), Key::decode(Key::default(), reader)?);
                Ok((table < TABLES.len()).then_some((table, from)))
            })?,
        };
        let (limit, counts) = (page.limit.max(1), BTreeMap::new());
        Ok(Self { limit, steps: 0, table, from, counts, is_full: false })
    }

    pub fn into_page(self) -> Page<TenantCounts> {
        let next = (self.table < TABLES.len()).then(|| {
            token::long_cursor(CURSOR_KIND, |out| {
                out.put_uint(self.table as u64);
                self.from.encode(Key::default(), out);
            })
        });
        let items = self.counts.into_iter().map(|(name, (ready, leased))| TenantCounts {
            tenant: Some(name).filter(|name| !name.is_empty()),
            ready,
            leased,
        });
        Page { items: items.collect(), next }
    }

    fn add(&mut self, tenant: Option<&str>, ready: u64, leased: u64) {
        let name = tenant.unwrap_or_default();
        if let Some(counts) = self.counts.get_mut(name) {
            *counts = (counts.0.saturating_add(ready), counts.1 + leased);
        } else if self.counts.len() < self.limit {
            self.counts.insert(name.to_owned(), (ready, leased));
        } else {
            self.is_full = true;
        }
    }
}

impl GroupOp<'_> {
    /// Takes one step towards a page, and says whether it is ready.
    pub fn count_tenants(&self, walk: &mut TenantWalk) -> Result<bool> {
        while let Some(&table) = TABLES.get(walk.table) {
            let rows = self.counted_rows(table);
            let rows =
                rows.start.max(Key(rows.start.0, walk.from.1, walk.from.2, walk.from.3))..rows.end;
            let mut refused = None;
            let rest =
                self.tables.tree(tree_of(rows.start)).visit(rows, STEP_ROWS, |row, value| {
                    self.count_row(table, row, &mut Reader(value), walk)?;
                    refused = walk.is_full.then_some(row);
                    Ok(!walk.is_full && !self.tables.is_spent())
                })?;
            if let Some(rest) = refused.or(rest) {
                (walk.from, walk.steps) = (Key(0, rest.1, rest.2, rest.3), walk.steps + 1);
                return Ok(walk.is_full || walk.steps >= MAX_STEPS);
            }
            (walk.table, walk.from) = (walk.table + 1, Key::default());
        }
        Ok(true)
    }

    fn counted_rows(&self, table: Table) -> Range<Key> {
        let (group, timeline) = (&*self.group, self.timeline);
        match table {
            Table::Timeline => table.between(timeline.id, group.cursor..timeline.scheduled_from()),
            Table::Retries => self.retries_before(self.now.millis() + 1),
            _ => table.all(group.generation),
        }
    }

    fn count_row(
        &self,
        table: Table,
        row: Key,
        reader: &mut Reader,
        walk: &mut TenantWalk,
    ) -> Result<()> {
        let (position, ready, leased) = match table {
            Table::Timeline => {
                let position = Position::of(row);
                if position < self.group.replay_until && self.dead(position)?.is_some() {
                    return Ok(());
                }
                let head = Head::decode(Area::Timeline.at(position), reader)?;
                walk.add(Labels::decode(&head, reader.0)?.tenant, 1, 0);
                return Ok(());
            }
            Table::Lanes => {
                let lane = Lane::decode(reader)?;
                let Some(first) = lane.front.front() else { return Ok(()) };
                (first.position, lane.sorted(), 0)
            }
            Table::Leased => match self.leased(Position::of(row))? {
                Some((DeliveryState::Leased, ..)) => (Position::of(row), 0, 1),
                Some((DeliveryState::Waiting, ..)) => (Position::of(row), 1, 0),
                _ => return Ok(()),
            },
            _ => (Position::under(row), 1, 0),
        };
        self.timeline.with_labels(self.tables, position, |it| walk.add(it.tenant, ready, leased))
    }
}
