//! How long after their due time messages are first handed out.

use laterq_core::{Delivery, Now};

/// Each doubling is split in this many, so a percentile is at most a quarter too high.
const STEPS: usize = 4;
/// Up to 2^40 µs, about 12 days.
const BUCKETS: usize = 40 * STEPS;

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Lateness {
    pub p50_ms: f64,
    pub p99_ms: f64,
    pub max_ms: f64,
}

/// In microseconds. A message published with a past due time counts from its publishing.
pub(super) fn of_first_attempts(
    deliveries: &[Delivery],
    now: Now,
) -> impl Iterator<Item = u64> + Clone {
    deliveries.iter().filter(|delivery| delivery.attempt == 1).map(move |delivery| {
        let since = delivery.message.due_at.max(delivery.message.created_at);
        now.micros.saturating_sub(since.saturating_mul(1000)).max(0) as u64
    })
}

pub(super) struct Spread {
    counts: [u32; BUCKETS],
    most_micros: u64,
}

impl Spread {
    pub fn add(&mut self, micros: u64) {
        let doublings = micros.max(1).ilog2() as usize;
        let step = ((u128::from(micros) * STEPS as u128) >> doublings) as usize % STEPS;
        self.counts[(doublings * STEPS + step).min(BUCKETS - 1)] += 1;
        self.most_micros = self.most_micros.max(micros);
    }

    pub fn summary(&self) -> Option<Lateness> {
        let total: u64 = self.counts.iter().map(|&count| u64::from(count)).sum();
        let max_ms = self.most_micros as f64 / 1e3;
        let percentile_ms = |percent: u64| {
            let mut seen = 0;
            let bucket = self.counts[..BUCKETS - 1].iter().position(|&count| {
                seen += u64::from(count);
                seen * 100 >= total * percent
            });
            bucket.map_or(max_ms, |bucket| upper_bound_ms(bucket).min(max_ms))
        };
        (total > 0).then(|| Lateness {
            p50_ms: percentile_ms(50),
            p99_ms: percentile_ms(99),
            max_ms,
        })
    }
}

impl Default for Spread {
    fn default() -> Self {
        Self { counts: [0; BUCKETS], most_micros: 0 }
    }
}

fn upper_bound_ms(bucket: usize) -> f64 {
    let doubling = (1u64 << (bucket / STEPS)) as f64;
    doubling * (1.0 + (bucket % STEPS + 1) as f64 / STEPS as f64) / 1e3
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_percentile_is_never_low_and_at_most_a_quarter_high() {
        let mut spread = Spread::default();
        assert_eq!(spread.summary(), None);
        (1..=1000).for_each(|millis| spread.add(millis * 1000));
        let Lateness { p50_ms, p99_ms, max_ms } = spread.summary().unwrap();
        assert!((500.0..=625.0).contains(&p50_ms), "{p50_ms}");
        assert!((990.0..=1000.0).contains(&p99_ms), "{p99_ms}");
        assert_eq!(max_ms, 1000.0);
    }

    #[test]
    fn the_extremes_have_a_bucket() {
        let mut spread = Spread::default();
        [0, u64::MAX].into_iter().for_each(|micros| spread.add(micros));
        let lateness = spread.summary().unwrap();
        assert!(lateness.p50_ms < 0.01);
        assert_eq!(lateness.p99_ms, lateness.max_ms);
    }
}
