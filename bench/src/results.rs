//! All runs together: medians and ranges, as Markdown or JSON.

use std::collections::BTreeMap;
use std::fmt;

use anyhow::Result;
use laterq_workloads::Faults;
use serde::Serialize;

use crate::figures::{Outcome, round};
use crate::machine::Machine;
use crate::peers::PeerName;

/// Each is a column of the table, if both were measured.
const RATIOS: [[PeerName; 2]; 4] = [
    [PeerName::Laterq, PeerName::Redis],
    [PeerName::Laterq, PeerName::Postgres],
    [PeerName::LaterqRedis, PeerName::Redis],
    [PeerName::LaterqPostgres, PeerName::Postgres],
];

#[derive(Serialize)]
pub struct Results {
    machine: Machine,
    versions: BTreeMap<PeerName, String>,
    runs: u32,
    trials: Vec<TrialResults>,
}

#[derive(Default, Serialize)]
struct TrialResults {
    name: String,
    figures: Vec<Row>,
    /// Summed over the runs.
    faults: BTreeMap<PeerName, Faults>,
    skipped: BTreeMap<PeerName, String>,
    failures: Vec<(PeerName, String)>,
}

#[derive(Default, Serialize)]
struct Row {
    name: String,
    peers: BTreeMap<PeerName, Spread>,
    /// laterq's median divided by Redis's.
    ratio_to_redis: Option<f64>,
}

#[derive(Default, Serialize)]
struct Spread {
    median: f64,
    min: f64,
    max: f64,
    /// In the order they ran.
    runs: Vec<f64>,
}

impl Results {
    pub fn new(machine: Machine, versions: BTreeMap<PeerName, String>, runs: u32) -> Self {
        Self { machine, versions, runs, trials: Vec::new() }
    }

    pub fn record(&mut self, name: &str, peer: PeerName, outcome: Result<Outcome>) {
        let trial = find_or_add(&mut self.trials, name, |trial| &mut trial.name);
        match outcome {
            Ok(Outcome::Measured(figures)) => {
                for (name, value) in figures.values {
                    find_or_add(&mut trial.figures, &name, |row| &mut row.name).add(peer, value);
                }
                trial.failures.extend(figures.broken.into_iter().map(|cause| (peer, cause)));
                if let Some(faults) = figures.faults {
                    *trial.faults.entry(peer).or_default() += faults;
                }
            }
            Ok(Outcome::Skipped(reason)) => drop(trial.skipped.insert(peer, reason)),
            Err(error) => {
                let cause = format!("{error:#}").lines().next().unwrap_or_default().to_owned();
                trial.failures.push((peer, cause));
            }
        }
    }

    pub fn is_faultless(&self) -> bool {
        self.trials
            .iter()
            .all(|it| it.failures.is_empty() && it.faults.values().all(Faults::is_none))
    }

    fn write_row(
        &self,
        f: &mut fmt::Formatter<'_>,
        [workload, figure]: [&str; 2],
        cell: impl Fn(&PeerName) -> Option<String>,
        ratio: impl Fn([PeerName; 2]) -> Option<String>,
    ) -> fmt::Result {
        write!(f, "| {workload} | {figure} |")?;
        for peer in self.versions.keys() {
            write!(f, " {} |", cell(peer).unwrap_or_default())?;
        }
        for pair in
            RATIOS.into_iter().filter(|pair| pair.iter().all(|it| self.versions.contains_key(it)))
        {
            write!(f, " {} |", ratio(pair).unwrap_or_default())?;
        }
        writeln!(f)
    }
}

impl fmt::Display for Results {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ratio_head = |[ours, peer]: [PeerName; 2]| Some(format!("{ours} ÷ {peer}"));
        self.write_row(f, ["Workload", "Figure"], |peer| Some(peer.to_string()), ratio_head)?;
        self.write_row(f, ["---", "---"], |_| Some("--:".into()), |_| Some("--:".into()))?;
        for trial in &self.trials {
            let mut name = trial.name.as_str();
            for row in &trial.figures {
                let labels = [std::mem::take(&mut name), &row.name];
                let cell = |peer: &_| row.peers.get(peer).map(Spread::to_string);
                self.write_row(f, labels, cell, |pair| row.ratio(pair).map(round))?;
            }
            if !trial.faults.is_empty() {
                let cell = |peer: &_| {
                    let Faults { lost, early, repeated, wrong, .. } = trial.faults.get(peer)?;
                    Some(format!("{lost} / {early} / {repeated} / {wrong}"))
                };
                self.write_row(f, [name, "lost / early / repeated / wrong"], cell, |_| None)?;
            }
        }
        writeln!(f, "\n- Median (range) of {} interleaved runs; faults are totals.", self.runs)?;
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

impl Row {
    fn add(&mut self, peer: PeerName, value: f64) {
        self.peers.entry(peer).or_default().add(value);
        self.ratio_to_redis = self.ratio(RATIOS[0]);
    }

    fn ratio(&self, pair: [PeerName; 2]) -> Option<f64> {
        let [ours, peer] = pair.map(|peer| self.peers.get(&peer).map(|spread| spread.median));
        Some(ours? / peer?).filter(|ratio| ratio.is_finite())
    }
}

impl Spread {
    fn add(&mut self, value: f64) {
        self.runs.push(value);
        let mut sorted = self.runs.clone();
        sorted.sort_by(f64::total_cmp);
        let last = sorted.len() - 1;
        (self.min, self.max) = (sorted[0], sorted[last]);
        self.median = sorted[last / 2].midpoint(sorted[last.div_ceil(2)]);
    }
}

impl fmt::Display for Spread {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&round(self.median))?;
        if self.runs.len() > 1 {
            write!(f, " ({}–{})", round(self.min), round(self.max))?;
        }
        Ok(())
    }
}

fn find_or_add<'a, T: Default>(
    list: &'a mut Vec<T>,
    name: &str,
    name_of: fn(&mut T) -> &mut String,
) -> &'a mut T {
    let position = list.iter_mut().position(|item| name_of(item) == name).unwrap_or(list.len());
    if position == list.len() {
        list.push(T::default());
        *name_of(&mut list[position]) = name.to_owned();
    }
    &mut list[position]
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::figures::Figures;

    fn results() -> Results {
        let machine = Machine {
            cpu: "A CPU".into(),
            cores: 2,
            memory_bytes: 8 << 30,
            kernel: "6.1".into(),
            file_system: "ext4".into(),
            sync_ms: 0.2,
        };
        let versions = [PeerName::Laterq, PeerName::Redis].map(|peer| (peer, peer.to_string()));
        Results::new(machine, versions.into(), 3)
    }

    fn rate(value: f64, lost: u64) -> Result<Outcome> {
        let mut faults = Faults::default();
        faults.lost = lost;
        let values = vec![("rate, k/s".into(), value)];
        Ok(Outcome::Measured(Figures { values, faults: Some(faults), broken: Vec::new() }))
    }

    #[test]
    fn the_table_gives_median_range_ratio_and_total_faults() {
        let mut results = results();
        for value in [900.0, 200.0, 300.0] {
            results.record("burst", PeerName::Laterq, rate(value, 0));
        }
        assert!(results.is_faultless());
        for value in [110.0, 90.0] {
            results.record("burst", PeerName::Redis, rate(value, 2));
        }
        let table = results.to_string();
        assert!(table.contains("| burst | rate, k/s | 300 (200–900) | 100 (90.0–110) | 3.00 |"));
        assert!(table.contains("| 0 / 0 / 0 / 0 | 4 / 0 / 0 / 0 |"), "{table}");
        assert!(!results.is_faultless());
    }

    #[test]
    fn a_broken_promise_fails_the_run_and_keeps_its_figures() {
        let mut figures = Figures { broken: vec!["it grew".into()], ..Figures::default() };
        figures.add_bytes("peak memory", 2 << 30);
        let mut results = results();
        results.record("flood", PeerName::Laterq, Ok(Outcome::Measured(figures)));
        let table = results.to_string();
        assert!(table.contains("| 2048 |") && table.contains("flood: it grew."), "{table}");
        assert!(!results.is_faultless());
    }

    #[test]
    fn skipped_and_failed_runs_are_named() {
        let mut results = results();
        results.record("backlog", PeerName::Redis, Ok(Outcome::Skipped("memory is short".into())));
        assert!(results.is_faultless());
        results.record("backlog", PeerName::Laterq, Err(anyhow::anyhow!("it ended")));
        let table = results.to_string();
        assert!(table.contains("Skipped on Redis: backlog, as memory is short."));
        assert!(table.contains("One run failed on laterq: backlog: it ended."));
        assert!(!results.is_faultless());
    }
}
