//! How the requests of a load were answered.

use std::collections::BTreeMap;

use laterq_loadgen::Latency;

use super::client::Reply;
use crate::figures::Figures;

#[derive(Default)]
pub struct Tally {
    statuses: BTreeMap<Option<u16>, u64>,
    refusals_us: Vec<i64>,
}

impl Tally {
    pub fn add(&mut self, reply: &Reply) {
        *self.statuses.entry(reply.status).or_default() += 1;
        if reply.is_refusal() {
            self.refusals_us.push(reply.took.as_micros() as i64);
        }
    }

    pub fn report(self, figures: &mut Figures) {
        let mut counts = [0; 5];
        for (status, count) in self.statuses {
            let kind = match status {
                Some(200..300) => 0,
                Some(413 | 431) => 1,
                Some(429) => 2,
                Some(other) => {
                    figures.broken.push(format!("{count} requests were answered with {other}"));
                    3
                }
                None => 4,
            };
            counts[kind] += count;
        }
        let kinds = ["2xx", "413 or 431", "429", "another status", "no reply"];
        for (kind, count) in kinds.into_iter().zip(counts) {
            figures.add(kind, "requests", count as f64);
        }
        figures.add_latency("refusal", Latency::of(self.refusals_us));
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn only_refusals_are_timed_and_only_other_statuses_fail() {
        let (mut tally, mut figures) = (Tally::default(), Figures::default());
        for status in [200, 201, 413, 429, 429, 429, 503] {
            tally.add(&Reply::without_body(Some(status), Duration::from_millis(status.into())));
        }
        tally.add(&Reply::without_body(None, Duration::from_secs(9)));
        tally.report(&mut figures);
        let values: Vec<_> = figures.values.iter().map(|(_, value)| *value).collect();
        assert_eq!(values, [2.0, 1.0, 3.0, 1.0, 1.0, 429.0, 429.0, 429.0]);
        assert_eq!(figures.broken, ["1 requests were answered with 503"]);
    }
}
