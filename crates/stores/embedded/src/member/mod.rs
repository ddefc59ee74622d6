//! The store as a node of a replicated set, whose log is a journal. See `docs/internals/journal.md`.
//!
//! One thread calls [`Member::step`] again and again. It follows the journal, takes the lead when that
//! is free, and keeps it. How nodes reach each other is not known here.

mod copying;
mod folder;
mod following;
mod leading;
mod leaving;
mod watching;

use std::sync::Arc;
use std::time::{Duration, Instant};

use laterq_core::journal::{Charter, Journal, Place, Survey};
use laterq_core::{BackupFile, Clock, Error, Millis, SetInfo};

use self::copying::Copying;
pub(crate) use self::folder::{membership_of, needs_journal};
use self::following::Following;
pub use self::leaving::{leave, leave_without_journal};
use crate::clock::SteadyClock;
use crate::disk::{Disk, Folder};
use crate::fault::{Fault, OpenError, OrTemporary, Result};
use crate::log::{Chain, CommitNumber};
use crate::open::EmbeddedStore;
use crate::options::Options;

/// A leader serves for so long after it began a renewal that succeeded.
pub(crate) const TERM_MS: i64 = 1_700;
/// A follower takes over once it has seen no renewal for so long. That is longer than a term and
/// the horizon at its end, so all that the last leader may have handed out is due by then.
pub(crate) const TAKEOVER_MS: i64 = 2_000;
/// Between two renewals, and between two surveys.
const BEAT_MS: i64 = 200;

pub struct Member {
    setting: Setting,
    charter: Charter,
    store: Arc<EmbeddedStore>,
    chain: Arc<Chain>,
    activity: Activity,
    /// The furthest frame that it has known to be confirmed, also before it dropped its memory.
    seen: Place,
    /// The latest, unless the journal has failed since.
    survey: Option<Survey>,
    beat_at: Millis,
    /// When it has last read the journal, copied a piece or stored a commit, or had no need to.
    progress_at: Millis,
    /// The log's last confirmed commit at the last beat.
    durable: CommitNumber,
    /// When it began to follow, or to copy.
    behind_since: Millis,
    /// Since when the journal has not known the set.
    absent_since: Option<Millis>,
    /// Why the last step failed.
    trouble: Option<Fault>,
}

/// What a member is given.
pub(crate) struct Setting {
    pub disk: Arc<dyn Disk>,
    pub options: Options,
    pub journal: Arc<dyn Journal>,
    pub url: String,
    pub steady: Arc<dyn Clock>,
    /// `None` in the simulation, which does the threads' work itself.
    pub folder: Option<Arc<Folder>>,
}

enum Activity {
    Following(Following),
    /// The journal no longer has what follows its folder.
    Copying(Option<Copying>),
    /// It has the lead, and still has frames to apply.
    TakingOver {
        epoch: u64,
    },
    Leading {
        epoch: u64,
    },
}

/// Where a node's requests must go.
#[derive(Clone)]
pub enum Standing {
    Leads { epoch: u64, store: Arc<EmbeddedStore> },
    Follows { epoch: u64, url: String },
    Leaderless,
}

/// The files of a backup.
pub struct FolderCopy {
    pub files: Vec<BackupFile>,
    /// The last frame that they hold, if they are a node's.
    pub place: Option<Place>,
}

impl Member {
    /// Founds the set if the journal has none. The store's clock is the journal's. Other nodes reach
    /// this one at `url`, and `secret` is for a new set.
    pub fn join(
        mut options: Options,
        journal: Arc<dyn Journal>,
        url: String,
        secret: [u8; 32],
    ) -> Result<Self, OpenError> {
        options.clock = journal.clone();
        let disk = Arc::new(Folder::create(&options.folder).map_err(OpenError)?);
        let (folder, steady) = (Some(disk.clone()), Arc::new(SteadyClock(Instant::now())));
        let setting = Setting { disk, options, journal, url, steady, folder };
        Self::start(setting, secret, crate::open::random_hash_key()).map_err(OpenError)
    }

    pub(crate) fn start(setting: Setting, secret: [u8; 32], new_key: [u64; 2]) -> Result<Self> {
        let charter = folder::enter(&setting, secret, new_key)?;
        let (store, chain) = folder::open(&setting)?;
        let now = setting.steady.now().millis();
        let mut member = Self {
            setting,
            charter,
            store,
            seen: chain.place(),
            chain,
            activity: Activity::Following(Following::default()),
            survey: None,
            beat_at: Millis::MIN,
            progress_at: now,
            durable: 0,
            behind_since: now,
            absent_since: None,
            trouble: None,
        };
        member.check_journal().map(|()| member)
    }

    /// Does a bounded piece of work, and says how long to pause. `copy` asks the leader for its files.
    /// An error is for good.
    pub fn step(
        &mut self,
        copy: impl FnOnce() -> Result<FolderCopy, Error>,
    ) -> Result<Duration, OpenError> {
        let mut pause_ms = BEAT_MS;
        let outcome = self.work(copy).map(|wanted| pause_ms = wanted).or_temporary();
        let trouble = outcome.map_err(|fault| OpenError(self.fail(fault)))?.err();
        match (&self.trouble, &trouble) {
            (None, Some(fault)) => tracing::error!("{fault}; trying again"),
            (Some(_), None) => tracing::info!("this node keeps up with its set again"),
            _ => {}
        }
        self.trouble = trouble;
        Ok(Duration::from_millis(pause_ms.max(0) as u64))
    }

    pub fn standing(&self) -> Standing {
        let lead = self.survey.as_ref().map(|survey| &survey.lead);
        match (&self.activity, lead.and_then(|lead| Some((lead.epoch, lead.url.clone()?)))) {
            (&Activity::Leading { epoch }, _) => {
                Standing::Leads { epoch, store: self.store.clone() }
            }
            (Activity::TakingOver { .. }, _) | (_, None) => Standing::Leaderless,
            (_, Some((epoch, url))) => Standing::Follows { epoch, url },
        }
    }

    /// What the journal last said, or why it has said nothing since.
    pub fn info(&self) -> Result<(SetInfo, laterq_core::Health), Error> {
        let Some(survey) = &self.survey else {
            let unasked = || Error::unavailable("the journal has not answered yet");
            return Err(self.trouble.clone().map_or_else(unasked, Error::from));
        };
        Ok((watching::describe(survey), survey.health.clone()))
    }

    /// Whether it has had all that the journal held, so that it could take over.
    pub fn has_caught_up(&self) -> bool {
        match &self.activity {
            Activity::Following(following) => following.caught_up_at.is_some(),
            Activity::Copying(_) => false,
            Activity::TakingOver { .. } | Activity::Leading { .. } => true,
        }
    }

    /// Whatever its role, for the figures of its folder.
    pub fn store(&self) -> Arc<EmbeddedStore> {
        self.store.clone()
    }

    pub fn secret(&self) -> [u8; 32] {
        self.charter.secret
    }

    /// Hands the lead over if it has it, and saves all that it holds.
    pub fn stop(mut self) -> Result<(), OpenError> {
        if self.absent_since.is_some() {
            return Err(OpenError(self.strand(watching::ABSENT)));
        }
        let outcome = self.hand_over().and_then(|()| self.flush());
        // The others soon notice that it is gone anyway.
        _ = self.setting.journal.survey(self.charter.id, &self.report(true), 0);
        outcome.map_err(OpenError)
    }

    fn work(&mut self, copy: impl FnOnce() -> Result<FolderCopy, Error>) -> Result<i64> {
        if self.steady_ms() >= self.beat_at {
            if !matches!(self.activity, Activity::Copying(_)) {
                self.store.shared.check_folder()?;
            }
            self.beat()?;
        }
        let pause_ms = match self.activity {
            Activity::Following(_) => self.follow()?,
            Activity::Copying(_) => self.copy(copy)?,
            Activity::TakingOver { epoch } => self.take_over(epoch)?,
            Activity::Leading { .. } => BEAT_MS,
        };
        Ok(pause_ms.min(self.beat_at - self.steady_ms()))
    }

    /// Drops all that is not in its runs, which hold nothing unconfirmed.
    fn reopen(&mut self) -> Result<()> {
        self.store.stop();
        self.note_seen();
        (self.store, self.chain) = folder::open(&self.setting).map_err(Fault::lasting)?;
        self.activity = Activity::Following(Following::default());
        self.behind_since = self.steady_ms();
        Ok(())
    }

    fn note_seen(&mut self) {
        self.seen = std::cmp::max_by_key(self.chain.place(), self.seen, |place| place.frame);
    }

    fn flush(&self) -> Result<()> {
        if matches!(self.activity, Activity::Copying(_)) {
            return Ok(());
        }
        crate::background::rotate(&self.store.shared);
        crate::background::flush_all(&self.store.shared)
    }

    fn fail(&mut self, fault: Fault) -> Fault {
        self.store.stop();
        tracing::error!("{fault}");
        fault
    }

    fn steady_ms(&self) -> Millis {
        self.setting.steady.now().millis()
    }
}

/// Dropping it without stopping it is as safe as a crash.
impl Drop for Member {
    fn drop(&mut self) {
        self.store.stop();
        self.setting.folder.iter().for_each(|folder| folder.unlock());
    }
}
