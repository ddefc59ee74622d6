//! The names of deleted groups, which a receive must not bring back. They are kept only on disk.

use super::TopicOp;
use super::group::GroupRow;
use super::rows::{Table, has_row, parse_json};
use crate::codec::Put;
use crate::fault::Result;
use crate::tree::Effect;

impl TopicOp<'_> {
    pub(super) fn is_deleted_group(&self, name: &str) -> Result<bool> {
        has_row(self.tables.state(), self.named_row(Table::DeletedGroups, name))
    }

    pub(super) fn note_deleted_group(&mut self, name: &str) {
        let row = self.named_row(Table::DeletedGroups, name);
        self.tables.put(row, Effect::UPDATE, |out| out.put_bytes(name.as_bytes()));
    }

    pub(super) fn forget_deleted_group(&mut self, name: &str) -> Result<()> {
        if self.is_deleted_group(name)? {
            self.tables.remove(self.named_row(Table::DeletedGroups, name));
        }
        Ok(())
    }

    /// Takes the next names out of the table of groups, and says whether none is left there.
    pub(super) fn move_deleted_groups(&mut self) -> Result<bool> {
        let Some(from) = self.topic.deleted_groups_from else { return Ok(true) };
        let end = Table::Groups.all(self.topic.timeline.id).end;
        let (rows, rest) = self.tables.rows_for_step(from..end)?;
        for (row, json) in rows {
            if let GroupRow { name, settings: None, .. } = parse_json(&json)? {
                self.tables.remove(row);
                self.note_deleted_group(&name);
            }
        }
        self.topic.deleted_groups_from = rest;
        Ok(rest.is_none())
    }
}
