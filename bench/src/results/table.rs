//! The results as Markdown tables, with their notes.

use std::fmt;

use laterq_loadgen::Faults;

use super::{Results, Row, Spread, TrialResults};
use crate::figures::round;
use crate::peers::PeerName;

/// A trial with more figures gets several tables.
const MOST_COLUMNS: usize = 6;
/// Each is a line, if both sides were measured.
const RATIOS: [Ratio; 7] = [
    Ratio { ours: PeerName::Laterq, peer: None },
    Ratio { ours: PeerName::LaterqClient, peer: None },
    Ratio { ours: PeerName::LaterqRedis, peer: Some(PeerName::Redis) },
    Ratio { ours: PeerName::LaterqPostgres, peer: Some(PeerName::Postgres) },
    Ratio { ours: PeerName::LaterqJournal, peer: Some(PeerName::Postgres) },
    Ratio { ours: PeerName::LaterqJournalFollower, peer: Some(PeerName::Postgres) },
    Ratio { ours: PeerName::LaterqJournal, peer: Some(PeerName::LaterqPostgres) },
];

#[derive(Clone, Copy)]
struct Ratio {
    ours: PeerName,
    /// Without one, the best of each row.
    peer: Option<PeerName>,
}

impl fmt::Display for Results {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for trial in &self.trials {
            write!(f, "### {}\n\n{}", trial.name, self.tables(trial))?;
        }
        write!(f, "{}", self.notes())
    }
}

impl Results {
    /// A line for each system, and then what went wrong or was left out.
    pub(super) fn tables(&self, trial: &TrialResults) -> impl fmt::Display {
        fmt::from_fn(move |f| {
            for figures in trial.figures.chunks(MOST_COLUMNS) {
                write_line(f, "", figures, |row| Some(row.name.clone()))?;
                write_line(f, "---", figures, |_| Some("--:".into()))?;
                for peer in self.versions.keys() {
                    let cell = |row: &Row| row.peers.get(peer).map(Spread::to_string);
                    write_line(f, &self.label(trial, peer), figures, cell)?;
                }
                for ratio in RATIOS {
                    write_line(f, &ratio.heading(), figures, |row| ratio.of(row))?;
                }
                writeln!(f)?;
            }
            let remarks = trial.remarks();
            if remarks.is_empty() { Ok(()) } else { writeln!(f, "{}\n", remarks.join(" ")) }
        })
    }

    pub(super) fn notes(&self) -> impl fmt::Display {
        fmt::from_fn(|f| {
            writeln!(f, "### Set-up\n\n- Median (range) of {} interleaved runs.", self.runs)?;
            for peer in self.versions.keys() {
                if let Some(weakness) = peer.weakness() {
                    writeln!(f, "- † {peer}: {weakness}.")?;
                }
            }
            for version in self.versions.values() {
                writeln!(f, "- {version}.")?;
            }
            write!(f, "- {}.", self.machine)
        })
    }

    /// Says where a peer got fewer messages or fewer runs.
    fn label(&self, trial: &TrialResults, peer: &PeerName) -> String {
        let runs =
            trial.figures.first().and_then(|row| row.peers.get(peer)).map(|it| it.runs.len());
        let runs = runs.filter(|runs| *runs < self.runs as usize);
        let runs = runs.map(|runs| format!("{runs} of {} runs", self.runs));
        let parts = [Some(peer.heading()), trial.reduced.get(peer).cloned(), runs];
        parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
    }
}

impl TrialResults {
    fn remarks(&self) -> Vec<String> {
        let mut remarks = Vec::new();
        for (peer, faults) in self.faults.iter().filter(|(_, faults)| !faults.is_none()) {
            let Faults { lost, early, repeated, wrong, .. } = faults;
            remarks.push(format!(
                "On {peer}, all runs together had {lost} lost, {early} early, {repeated} repeated \
                 and {wrong} wrong."
            ));
        }
        if remarks.is_empty() && !self.faults.is_empty() {
            remarks.push("No message was lost, early, repeated or wrong.".into());
        }
        let skipped =
            self.skipped.iter().map(|(peer, why)| format!("Skipped on {peer}, as {why}."));
        let failed =
            self.failures.iter().map(|(peer, why)| format!("One run failed on {peer}: {why}."));
        remarks.into_iter().chain(skipped).chain(failed).collect()
    }
}

/// Leaves out a line that would be empty.
fn write_line(
    f: &mut fmt::Formatter<'_>,
    label: &str,
    figures: &[Row],
    cell: impl Fn(&Row) -> Option<String>,
) -> fmt::Result {
    let cells: Vec<String> = figures.iter().map(|row| cell(row).unwrap_or_default()).collect();
    if cells.iter().all(String::is_empty) {
        return Ok(());
    }
    writeln!(f, "| {label} | {} |", cells.join(" | "))
}

impl Ratio {
    fn heading(self) -> String {
        format!("{} ÷ {}", self.ours, self.peer.map_or("best peer".into(), |it| it.to_string()))
    }

    fn of(self, row: &Row) -> Option<String> {
        let peer = self.peer.or(row.best_peer()).filter(|_| !row.is_of_machine())?;
        let ratio = round(row.ratio([self.ours, peer])?);
        Some(if self.peer.is_some() { ratio } else { format!("{ratio} ({})", peer.heading()) })
    }
}
