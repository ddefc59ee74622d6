//! What a run yields, and the table of all runs.

use std::collections::BTreeMap;

use serde::Deserialize;

use crate::Comparison;

/// As `java/load/Load.java` prints them.
#[derive(Debug, Clone, Deserialize)]
pub struct Figures {
    /// From the first send to the last arrival, less the longest delay.
    pub per_second: u64,
    pub late_p50_ms: u64,
    pub late_p99_ms: u64,
    pub lost: u64,
    pub early: u64,
    pub repeated: u64,
    /// Per message, by process.
    pub cpu_us: BTreeMap<String, f64>,
}

impl Figures {
    pub fn is_faultless(&self) -> bool {
        self.lost == 0 && self.early == 0
    }
}

/// Markdown, with the medians of the timings and the sums of the faults.
pub fn table(comparison: &Comparison, runs: &[Vec<Figures>]) -> String {
    let mut table = format!(
        "| {} | Messages/s | Slowest to fastest | laterq is | Late p50, ms | Late p99, ms \
         | Lost | Early | Repeated | CPU, µs per message |\n|---|--:|--:|--:|--:|--:|--:|--:|--:|---|\n",
        comparison.name
    );
    let bridge_rate = median(&runs[0], |it| it.per_second);
    for (contender, runs) in comparison.contenders.iter().zip(runs) {
        let (rate, rates) = (median(runs, |it| it.per_second), sorted(runs, |it| it.per_second));
        let sum = |figure: fn(&Figures) -> u64| runs.iter().map(figure).sum::<u64>();
        table += &format!(
            "| {contender} | {rate} | {} to {} | {:.2} × | {} | {} | {} | {} | {} | {} |\n",
            rates[0],
            rates[rates.len() - 1],
            bridge_rate as f64 / rate as f64,
            median(runs, |it| it.late_p50_ms),
            median(runs, |it| it.late_p99_ms),
            sum(|it| it.lost),
            sum(|it| it.early),
            sum(|it| it.repeated),
            cpu(runs, rate),
        );
    }
    table
}

/// Of the median run.
fn cpu(runs: &[Figures], rate: u64) -> String {
    let processes =
        runs.iter().find(|it| it.per_second == rate).into_iter().flat_map(|it| &it.cpu_us);
    processes.map(|(name, micros)| format!("{name} {micros:.1}")).collect::<Vec<_>>().join(", ")
}

fn median(runs: &[Figures], figure: fn(&Figures) -> u64) -> u64 {
    sorted(runs, figure)[runs.len() / 2]
}

fn sorted(runs: &[Figures], figure: fn(&Figures) -> u64) -> Vec<u64> {
    let mut values: Vec<_> = runs.iter().map(figure).collect();
    values.sort_unstable();
    values
}
