//! Pause, resume, seek, and new settings.

use laterq_core::{GroupInfo, GroupSettings, Steer};

use super::GroupOp;
use crate::fault::Result;

impl GroupOp<'_> {
    /// `None` means that a seek has left work, which the group's next steps do before all else.
    pub fn steer(&mut self, steer: Steer) -> Result<Option<GroupInfo>> {
        match steer {
            Steer::Seek(start) => self.seek(start)?,
            Steer::Pause | Steer::Resume => {
                self.group.paused = steer == Steer::Pause;
                self.group.save_settings(self.tables, self.timeline.id);
            }
        }
        self.wake_by(self.now.millis());
        self.finish_seek()?.then(|| self.info()).transpose()
    }

    pub(in crate::queue) fn replace_settings(&mut self, settings: GroupSettings) -> Result<()> {
        if settings.tags != self.group.settings.tags {
            self.end_stretch()?;
        }
        let group = &mut *self.group;
        let limits = |it: &GroupSettings| (it.tenant_concurrency, it.tenant_rate);
        if limits(&settings) != limits(&group.settings) {
            group.tenant_limits.review();
        }
        group.memory.shrink(group.settings.size());
        group.settings.replace(settings);
        group.memory.grow(group.settings.size());
        group.save_settings(self.tables, self.timeline.id);
        Ok(())
    }
}
