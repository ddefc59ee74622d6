//! Pause, resume and seek.

use laterq_core::{GroupInfo, Steer};

use super::GroupOp;
use crate::fault::Result;

impl GroupOp<'_> {
    /// `None` means that a seek has left work, which the group's next steps do before all else.
    pub fn steer(&mut self, steer: Steer) -> Result<Option<GroupInfo>> {
        match steer {
            Steer::Seek(start) => self.seek(start),
            Steer::Pause | Steer::Resume => {
                self.group.paused = steer == Steer::Pause;
                self.group.save_settings(self.tables, self.timeline.id);
            }
        }
        self.wake_by(self.now.millis());
        self.finish_seek()?.then(|| self.info()).transpose()
    }
}
