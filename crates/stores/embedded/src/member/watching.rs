//! What a node asks the journal at each beat, and what follows from the answer.

use laterq_core::journal::{ABSENCE_MS, NodeReport, Survey};
use laterq_core::{Millis, NodeInfo, SetInfo};

use super::folder::{self, AFTER_LOSS};
use super::{Activity, BEAT_MS, Member};
use crate::fault::{Fault, Result};
use crate::files::{Membership, Replaced, oldest_frozen};

/// A node that has not reported for so long is not listed.
const SILENCE_MS: i64 = 3_000;
/// A journal without the set may be one that is being restored, or the wrong server for a moment.
const MOST_ABSENT_MS: i64 = 60_000;
pub(super) const ABSENT: &str = "no longer holds this set";

impl Member {
    pub(super) fn beat(&mut self) -> Result<()> {
        self.beat_at = self.steady_ms() + BEAT_MS;
        let asked_at = self.store.shared.clock.now().millis();
        let survey = match self.renew().and_then(|()| self.survey(&self.report(false))) {
            Ok(Ok(survey)) => survey,
            Ok(Err(cause)) => return Err(self.strand(&cause)),
            Err(fault) => {
                self.survey = None;
                if let Activity::Following(following) = &mut self.activity {
                    following.forget_lead();
                }
                return Err(fault);
            }
        };
        let (now, trimmable) = (self.steady_ms(), trimmable(&survey));
        let lead = survey.lead.clone();
        let (first, last) = (survey.first, survey.last);
        self.survey = Some(survey);
        match &mut self.activity {
            Activity::Following(following) => {
                following.note(lead, last, asked_at, now);
                // Left to the followers, so that it never delays a renewal.
                if let Some(until) = trimmable.filter(|until| *until > first) {
                    self.setting.journal.trim(until).map_err(Fault::temporary)?;
                }
                Ok(())
            }
            Activity::TakingOver { epoch } | Activity::Leading { epoch }
                if *epoch != lead.epoch =>
            {
                tracing::warn!("another node has taken the lead; following it");
                self.reopen()
            }
            _ => Ok(()),
        }
    }

    /// The inner error says how the journal lacks a frame that this node knows to be confirmed.
    fn survey(&mut self, report: &NodeReport) -> Result<Result<Survey, String>> {
        self.note_seen();
        let (seen, journal) = (self.seen, &self.setting.journal);
        let survey =
            journal.survey(self.charter.id, report, seen.frame).map_err(Fault::temporary)?;
        let now = self.steady_ms();
        self.absent_since = survey.is_none().then(|| self.absent_since.unwrap_or(now));
        Ok(match survey {
            None if self.absent_since > Some(now - MOST_ABSENT_MS) => {
                return Err(Fault::temporary(format!("the journal {} {ABSENT}", journal.name())));
            }
            None => Err(ABSENT.into()),
            Some(Survey { last, .. }) if last < seen.frame => Err(format!("ends at frame {last}")),
            Some(Survey { checksum: Some(checksum), .. }) if checksum != seen.checksum => {
                Err(format!("has another frame {}", seen.frame))
            }
            Some(survey) => Ok(survey),
        })
    }

    /// At the start nothing is only in memory, so a wrong journal leaves the folder as it is. And a
    /// node that is refused again and again must not hold frames back.
    pub(super) fn check_journal(&mut self) -> Result<()> {
        let report = NodeReport { saved: None, ..self.report(false) };
        self.survey(&report)?.map(drop).map_err(|cause| self.loss(&cause))
    }

    pub(super) fn report(&self, is_stopping: bool) -> NodeReport {
        let saved = self.chain.saved().frame;
        let (saved, lag_ms) = match &self.activity {
            Activity::Following(following) => (saved, following.lag_ms),
            Activity::Copying(_) => (0, None),
            Activity::TakingOver { .. } | Activity::Leading { .. } => (saved, Some(0)),
        };
        // Operators wait for a lag of 0 before they stop another node.
        let now = self.steady_ms();
        let lag_ms = lag_ms.unwrap_or((now - self.behind_since).max(1));
        let saved = (now - self.progress_at < ABSENCE_MS).then_some(saved);
        NodeReport { url: self.setting.url.clone(), saved, lag_ms, is_stopping }
    }

    /// Tells the other nodes too.
    fn loss(&self, cause: &str) -> Fault {
        let detail = format!("the journal {cause}, so the node {} has stopped", self.setting.url);
        _ = self.setting.journal.note_loss(self.charter.id, &detail);
        Fault::new(format!(
            "the journal {} {cause}, and the data folder {} holds confirmed changes up to frame {}. \
             Check that it is the right journal. If it has lost them: {AFTER_LOSS}",
            self.setting.journal.name(),
            self.setting.disk.path().display(),
            self.chain.place().frame
        ))
    }

    /// Saves what is in memory, which may be its only copy, and keeps the folder out of the set.
    pub(super) fn strand(&mut self, cause: &str) -> Fault {
        self.chain.end_term_at(Millis::MIN);
        self.store.stop();
        let is_copying = matches!(self.activity, Activity::Copying(_));
        if !is_copying && let Err(fault) = self.save_as_stranded() {
            tracing::error!("cannot save what only this node's memory holds: {fault}");
        }
        self.loss(cause)
    }

    fn save_as_stranded(&self) -> Result<()> {
        let (files, tables) =
            (&self.store.shared.files, &mut self.store.shared.queues.lock().tables);
        let mut manifest = files.manifest.lock().clone();
        tables.freeze();
        while tables.frozen() > 0 {
            let runs = files.write_memtables(&oldest_frozen(tables), manifest.first_log)?;
            manifest.runs.extend(runs.into_iter().map(|run| run.keep().number));
            manifest.first_log += 1;
            Replaced::OldestLog(None).apply(tables, &[]);
        }
        let (set, place) = (self.charter.id, self.chain.place());
        manifest.membership = Some(Membership { set, place, is_stranded: true });
        folder::replace_manifest(&*self.setting.disk, manifest)
    }
}

pub(super) fn describe(survey: &Survey) -> SetInfo {
    let nodes = running(survey).map(|node| NodeInfo {
        url: node.url.clone(),
        is_leader: survey.lead.url.as_ref() == Some(&node.url),
        lag_ms: node.lag_ms,
    });
    SetInfo { nodes: nodes.collect(), journal_bytes: survey.bytes }
}

fn running(survey: &Survey) -> impl Iterator<Item = &NodeReport> {
    let nodes = survey.nodes.iter();
    nodes.filter(|(node, age_ms)| !node.is_stopping && *age_ms < SILENCE_MS).map(|(node, _)| node)
}

/// Frames go only once two running nodes have them in synced runs, and no other node needs them.
fn trimmable(survey: &Survey) -> Option<u64> {
    let least = survey.nodes.iter().filter_map(|(node, _)| node.saved).min();
    least.filter(|_| running(survey).filter(|node| node.saved.is_some()).count() >= 2)
}
