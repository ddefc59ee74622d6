//! What one run yields.

use std::fmt;
use std::time::Duration;

use laterq_loadgen::{Faults, Latency};

pub enum Outcome {
    Measured(Figures),
    /// With the reason.
    Skipped(String),
}

#[derive(Default)]
pub struct Figures {
    /// Each name ends in its unit.
    pub values: Vec<(String, f64)>,
    /// Absent for a check that does not follow messages.
    pub faults: Option<Faults>,
    /// What the server should have done and did not. Each fails the run, but keeps its figures.
    pub broken: Vec<String>,
    /// The size of the run, if the peer was too slow for the one asked for.
    pub reduced: Option<String>,
}

impl Figures {
    pub fn add(&mut self, name: &str, unit: &str, value: f64) {
        self.values.push((format!("{name}, {unit}"), value));
    }

    pub fn add_bytes(&mut self, name: &str, bytes: u64) {
        self.add(name, "MiB", bytes as f64 / f64::from(1 << 20));
    }

    pub fn add_time(&mut self, name: &str, time: Duration) {
        self.add(name, "ms", time.as_secs_f64() * 1e3);
    }

    pub fn add_percentiles(&mut self, name: &str, latency: Latency) {
        self.add(&format!("{name} p50"), "ms", latency.p50_us as f64 / 1e3);
        self.add(&format!("{name} p99"), "ms", latency.p99_us as f64 / 1e3);
    }

    /// The percentiles and the maximum, if there were samples.
    pub fn add_latency(&mut self, name: &str, latency: Option<Latency>) {
        if let Some(latency) = latency {
            self.add_percentiles(name, latency);
            self.add(&format!("{name} max"), "ms", latency.max_us as f64 / 1e3);
        }
    }

    pub fn append(&mut self, other: Self) {
        self.values.extend(other.values);
        self.broken.extend(other.broken);
        self.reduced = other.reduced.or(self.reduced.take());
        if let Some(faults) = other.faults {
            *self.faults.get_or_insert_default() += faults;
        }
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let figures = match self {
            Self::Measured(figures) => figures,
            Self::Skipped(reason) => return write!(f, "skipped: {reason}"),
        };
        let values =
            figures.values.iter().map(|(name, value)| format!("{name}: {}", round(*value)));
        let faults = figures.faults.filter(|faults| !faults.is_none()).map(|it| format!("{it:?}"));
        let broken = figures.broken.iter().map(|broken| format!("failed: {broken}"));
        f.write_str(&values.chain(faults).chain(broken).collect::<Vec<_>>().join("; "))
    }
}

/// About three significant digits.
pub fn round(value: f64) -> String {
    let decimals = match value.abs() {
        0.0 | 100.0.. => 0,
        10.0.. => 1,
        0.1.. => 2,
        _ => 3,
    };
    format!("{value:.decimals$}")
}
