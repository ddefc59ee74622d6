//! All runs together: medians and ranges, as Markdown or JSON.

mod chart;
mod page;
mod table;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::fmt;

use anyhow::Result;
use laterq_loadgen::Faults;
use serde::Serialize;

use crate::bare_sleep;
use crate::figures::{Outcome, round};
use crate::machine::Machine;
use crate::peers::PeerName;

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
    /// The size, where it was smaller than the name says.
    reduced: BTreeMap<PeerName, String>,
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
                trial.reduced.extend(figures.reduced.map(|size| (peer, size)));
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
}

impl Row {
    fn add(&mut self, peer: PeerName, value: f64) {
        self.peers.entry(peer).or_default().add(value);
        self.ratio_to_redis = self.ratio([PeerName::Laterq, PeerName::Redis]);
    }

    fn is_rate(&self) -> bool {
        self.name.ends_with("k/s")
    }

    /// The best first.
    fn ranking(&self) -> Vec<(PeerName, &Spread)> {
        let mut ranking: Vec<_> = self.peers.iter().map(|(&peer, spread)| (peer, spread)).collect();
        ranking.sort_by(|(_, one), (_, other)| one.median.total_cmp(&other.median));
        if self.is_rate() {
            ranking.reverse();
        }
        ranking
    }

    /// A bare sleep measures the machine, so no system is better at it than another.
    fn is_of_machine(&self) -> bool {
        self.name.starts_with(bare_sleep::FIGURE)
    }

    /// Of those that are not laterq.
    fn best_peer(&self) -> Option<PeerName> {
        self.ranking().into_iter().map(|(peer, _)| peer).find(|it| !it.is_laterq())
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
