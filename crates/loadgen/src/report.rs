//! The outcome of `laterq bench`.

use std::fmt;

use indicatif::HumanCount;
use serde::Serialize;

use crate::{Faults, Measurement};

/// Displays as a table for people, and serializes for programs.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Report {
    pub workloads: Vec<Measurement>,
}

impl Report {
    /// Whether no message was lost, early, repeated or wrong.
    pub fn is_faultless(&self) -> bool {
        self.workloads.iter().all(|measurement| measurement.faults.is_none())
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "workload     messages  seconds  per second    lost   early  repeated   wrong")?;
        for measurement in &self.workloads {
            let Measurement { workload, seconds, .. } = measurement;
            let Faults { lost, early, repeated, wrong } = measurement.faults;
            let grouped = |count| HumanCount(count).to_string();
            let messages = grouped(measurement.messages);
            let rate = measurement.per_second.map_or("-".into(), |rate| grouped(rate as u64));
            write!(f, "\n{workload:9}{messages:>12}{seconds:>9.2}{rate:>12}")?;
            write!(f, "{lost:>8}{early:>8}{repeated:>10}{wrong:>8}")?;
        }
        let lateness = self.workloads.iter().filter_map(|it| Some(("lateness", it.lateness?)));
        let queries = self.workloads.iter().flat_map(|it| &it.queries);
        let mut gap = "\n";
        for (name, latency) in lateness.chain(queries.map(|it| (it.query, it.latency))) {
            write!(f, "{}\n{name:20}{latency}", std::mem::take(&mut gap))?;
        }
        let late_cancels: u64 = self.workloads.iter().filter_map(|it| it.late_cancels).sum();
        if late_cancels > 0 {
            write!(f, "\n{:20}{}", "cancels too late", HumanCount(late_cancels))?;
        }
        Ok(())
    }
}
