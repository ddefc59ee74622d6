//! Making a node's folder a single server's again.

use std::path::Path;
use std::sync::Arc;

use laterq_core::Error;
use laterq_core::journal::Journal;

use super::{Activity, Member, watching};
use crate::disk::{Disk, Folder};
use crate::fault::{Fault, OpenError, Result};
use crate::files::{Manifest, Membership};
use crate::options::Options;

/// Brings the folder up to date, and then removes its set from the journal. No other node may run.
pub fn leave(folder: &Path, journal: Arc<dyn Journal>) -> Result<(), OpenError> {
    Folder::lock(folder).and_then(|disk| membership(&disk)).map_err(OpenError)?;
    let mut member = Member::join(Options::new(folder), journal, URL.into(), [0; 32])?;
    let epoch = loop {
        let pause = member.step(|| Err(Error::unavailable("it is too far behind the journal")))?;
        member.check_alone().map_err(OpenError)?;
        match member.activity {
            Activity::Leading { epoch } => break epoch,
            _ => std::thread::sleep(pause),
        }
    };
    member.dissolve(epoch).map_err(OpenError)
}

/// Gives up what only the journal had. Returns the last frame that the folder holds.
pub fn leave_without_journal(folder: &Path) -> Result<u64, OpenError> {
    let leave = || {
        membership(&Folder::lock(folder)?)?;
        end_membership(&Folder::create(folder)?)
    };
    leave().map_err(OpenError)
}

/// What the journal knows this command by.
const URL: &str = "laterq leave";

impl Member {
    fn check_alone(&self) -> Result<()> {
        self.trouble.clone().map_or(Ok(()), Err)?;
        let mut nodes = self.survey.iter().flat_map(|survey| watching::describe(survey).nodes);
        let Some(other) = nodes.find(|node| node.url != URL) else { return Ok(()) };
        _ = self.setting.journal.survey(self.charter.id, &self.report(true), 0);
        Err(Fault::new(format!("the node {} is running; stop all nodes first", other.url)))
    }

    /// After a crash before the last step, leaving without the journal loses nothing.
    fn dissolve(&self, epoch: u64) -> Result<()> {
        self.flush()?;
        self.store.stop();
        if !self.setting.journal.dissolve(epoch).map_err(Fault::temporary)? {
            return Err(Fault::new("another node has taken the lead; stop all nodes first"));
        }
        end_membership(&*self.setting.disk).map(drop)
    }
}

fn membership(disk: &dyn Disk) -> Result<Membership> {
    let path = disk.path().display();
    let is_none = || Fault::new(format!("the folder {path} belongs to no replicated set"));
    super::membership_of(disk)?.ok_or_else(is_none)
}

fn end_membership(disk: &dyn Disk) -> Result<u64> {
    let frame = membership(disk)?.place.frame;
    Manifest { membership: None, ..Manifest::read(disk)? }.write(disk).map(|()| frame)
}
