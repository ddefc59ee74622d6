//! What a run of a workload found.

use std::fmt;
use std::ops::AddAssign;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde::Serialize;

use crate::{Connection, Key, Workload};

/// For each kind of query.
const QUERY_TIME_LIMIT: Duration = Duration::from_secs(10);

#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Measurement {
    pub workload: Workload,
    pub messages: u64,
    /// The timed part of the run.
    pub seconds: f64,
    /// Absent for `lateness`, whose rate is fixed.
    pub per_second: Option<f64>,
    /// In a `backlog` of several millions, the publish rate over the first million.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub first_per_second: Option<f64>,
    /// The same over the last tenth, which is long enough to include merges.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_per_second: Option<f64>,
    /// Present where the server's process can be watched.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub server_cpu_us_per_message: Option<f64>,
    /// Receive time minus due time.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lateness: Option<Latency>,
    /// The look-ups after `backlog`, or the sends and cancels of `checkout`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub queries: Vec<QueryTime>,
    /// In `checkout`, the cancels that came after their due time and removed nothing.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub late_cancels: Option<u64>,
    #[serde(flatten)]
    pub faults: Faults,
}

/// Messages that the server mishandled.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Faults {
    /// Confirmed, and then neither delivered nor counted.
    pub lost: u64,
    /// Delivered before their due time.
    pub early: u64,
    /// Delivered or counted more than once.
    pub repeated: u64,
    /// Delivered although cancelled or never published, or with another body.
    pub wrong: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Latency {
    pub p50_us: i64,
    pub p99_us: i64,
    pub max_us: i64,
}

/// How long one kind of request took.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct QueryTime {
    pub query: &'static str,
    #[serde(flatten)]
    pub latency: Latency,
}

impl QueryTime {
    /// Makes one request at a time, until there are enough `samples` or the time is up.
    pub(crate) async fn of(
        query: &'static str,
        samples: usize,
        mut request: impl AsyncFnMut(usize) -> Result<()>,
    ) -> Result<Self> {
        let deadline = Instant::now() + QUERY_TIME_LIMIT;
        let mut samples_us = Vec::new();
        while samples_us.len() < samples && Instant::now() < deadline {
            let started = Instant::now();
            request(samples_us.len()).await.context(query)?;
            samples_us.push(started.elapsed().as_micros() as i64);
        }
        Self::of_samples(query, samples_us)
    }

    pub(crate) async fn of_cancels(connection: &mut impl Connection, keys: &[Key]) -> Result<Self> {
        let cancel = async |sample: usize| {
            let cancelled = connection.cancel(&keys[sample..=sample]).await?;
            ensure!(cancelled == 1, "the key of one scheduled message cancelled {cancelled}");
            Ok(())
        };
        Self::of("cancel by key", keys.len(), cancel).await
    }

    pub(crate) fn of_samples(query: &'static str, samples_us: Vec<i64>) -> Result<Self> {
        Ok(Self { query, latency: Latency::of(samples_us).context("nothing to time")? })
    }
}

impl Faults {
    pub fn is_none(&self) -> bool {
        *self == Self::default()
    }

    /// Compares the server's count of messages with how many it should have.
    pub fn add_miscount(&mut self, expected: u64, counted: u64) {
        self.lost += expected.saturating_sub(counted);
        self.repeated += counted.saturating_sub(expected);
    }
}

impl AddAssign for Faults {
    fn add_assign(&mut self, other: Self) {
        self.lost += other.lost;
        self.early += other.early;
        self.repeated += other.repeated;
        self.wrong += other.wrong;
    }
}

impl Latency {
    /// Percentiles by nearest rank, or `None` without samples.
    pub fn of(mut samples_us: Vec<i64>) -> Option<Self> {
        samples_us.sort_unstable();
        let max_us = *samples_us.last()?;
        let rank = |percent: usize| samples_us[(samples_us.len() * percent).div_ceil(100) - 1];
        Some(Self { p50_us: rank(50), p99_us: rank(99), max_us })
    }
}

impl fmt::Display for Latency {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [p50, p99, max] = [self.p50_us, self.p99_us, self.max_us].map(|us| us as f64 / 1e3);
        write!(f, "p50 {p50:.2} ms, p99 {p99:.2} ms, max {max:.2} ms")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn percentiles_go_by_nearest_rank() {
        let of_200 = Latency::of((1..=200).rev().collect());
        assert_eq!(of_200, Some(Latency { p50_us: 100, p99_us: 198, max_us: 200 }));
        assert_eq!(Latency::of(vec![7]), Some(Latency { p50_us: 7, p99_us: 7, max_us: 7 }));
        assert_eq!(Latency::of(Vec::new()), None);
    }
}
