//! The results as a Markdown table, with its notes.

use std::fmt;

use laterq_workloads::Faults;

use super::{Results, Row, Spread, TrialResults};
use crate::figures::round;
use crate::peers::PeerName;

/// Each is a column, if both sides were measured.
const RATIOS: [Ratio; 4] = [
    Ratio { ours: PeerName::Laterq, peer: None },
    Ratio { ours: PeerName::LaterqClient, peer: None },
    Ratio { ours: PeerName::LaterqRedis, peer: Some(PeerName::Redis) },
    Ratio { ours: PeerName::LaterqPostgres, peer: Some(PeerName::Postgres) },
];

#[derive(Clone, Copy)]
struct Ratio {
    ours: PeerName,
    /// Without one, the best of each row.
    peer: Option<PeerName>,
}

impl fmt::Display for Results {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let heading = |peer: &PeerName| Some(peer.heading());
        self.write_row(f, ["Workload", "Figure"], heading, |ratio| Some(ratio.heading()))?;
        self.write_row(f, ["---", "---"], |_| Some("--:".into()), |_| Some("--:".into()))?;
        self.trials.iter().try_for_each(|trial| self.write_trial(f, trial))?;
        self.write_notes(f)
    }
}

impl Results {
    fn write_trial(&self, f: &mut fmt::Formatter<'_>, trial: &TrialResults) -> fmt::Result {
        let mut name = trial.name.as_str();
        for row in &trial.figures {
            let labels = [std::mem::take(&mut name), &row.name];
            let cell = |peer: &_| {
                let skipped = || trial.skipped.get(peer).map(|_| "–".to_owned());
                row.peers.get(peer).map(Spread::to_string).or_else(skipped)
            };
            self.write_row(f, labels, cell, |ratio| ratio.of(row))?;
        }
        if !trial.faults.is_empty() {
            let cell = |peer: &_| {
                let Faults { lost, early, repeated, wrong, .. } = trial.faults.get(peer)?;
                Some(format!("{lost} / {early} / {repeated} / {wrong}"))
            };
            self.write_row(f, [name, "lost / early / repeated / wrong"], cell, |_| None)?;
        }
        if !trial.reduced.is_empty() {
            let cell = |peer: &_| trial.reduced.get(peer).cloned();
            self.write_row(f, ["", "with fewer messages"], cell, |_| None)?;
        }
        let fewer_runs = |peer: &_| {
            let runs = trial.figures.first()?.peers.get(peer)?.runs.len();
            (runs < self.runs as usize).then(|| runs.to_string())
        };
        if self.versions.keys().any(|peer| fewer_runs(peer).is_some()) {
            self.write_row(f, ["", "with fewer runs"], fewer_runs, |_| None)?;
        }
        Ok(())
    }

    fn write_row(
        &self,
        f: &mut fmt::Formatter<'_>,
        [workload, figure]: [&str; 2],
        cell: impl Fn(&PeerName) -> Option<String>,
        ratio: impl Fn(Ratio) -> Option<String>,
    ) -> fmt::Result {
        write!(f, "| {workload} | {figure} |")?;
        for peer in self.versions.keys() {
            write!(f, " {} |", cell(peer).unwrap_or_default())?;
        }
        for column in RATIOS.into_iter().filter(|&it| self.has_both_sides(it)) {
            write!(f, " {} |", ratio(column).unwrap_or_default())?;
        }
        writeln!(f)
    }

    fn has_both_sides(&self, Ratio { ours, peer }: Ratio) -> bool {
        let is_other_side = |it: &PeerName| peer.map_or(!it.is_laterq(), |peer| peer == *it);
        self.versions.contains_key(&ours) && self.versions.keys().any(is_other_side)
    }

    fn write_notes(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "\n- Median (range) of {} interleaved runs; faults are totals.", self.runs)?;
        for peer in self.versions.keys() {
            if let Some(weakness) = peer.weakness() {
                writeln!(f, "- † {peer}: {weakness}.")?;
            }
        }
        for TrialResults { name, skipped, failures, .. } in &self.trials {
            for (peer, reason) in skipped {
                writeln!(f, "- Skipped on {peer}: {name}, as {reason}.")?;
            }
            for (peer, cause) in failures {
                writeln!(f, "- One run failed on {peer}: {name}: {cause}.")?;
            }
        }
        for version in self.versions.values() {
            writeln!(f, "- {version}.")?;
        }
        write!(f, "- {}.", self.machine)
    }
}

impl Ratio {
    fn heading(self) -> String {
        format!("{} ÷ {}", self.ours, self.peer.map_or("best peer".into(), |it| it.to_string()))
    }

    fn of(self, row: &Row) -> Option<String> {
        let best = row.best_peer()?;
        let ratio = round(row.ratio([self.ours, self.peer.unwrap_or(best)])?);
        Some(if self.peer.is_some() { ratio } else { format!("{ratio} ({})", best.heading()) })
    }
}
