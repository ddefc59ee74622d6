//! The last minutes, second by second.

use std::collections::VecDeque;

use laterq_core::{Millis, Now};

use super::lateness::{Lateness, Spread};
use super::traffic::Flow;

pub const HISTORY_SECONDS: usize = 300;

/// One second on the store's clock.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Sample {
    pub from: Millis,
    pub flow: Flow,
    /// `None` if no first attempt went out.
    pub lateness: Option<Lateness>,
}

/// Holds only the seconds in which something happened.
#[derive(Default)]
pub(super) struct History {
    past: VecDeque<Sample>,
    latest: Sample,
    latest_spread: Spread,
}

impl History {
    pub fn add(&mut self, now: Now, flow: Flow, late_micros: impl Iterator<Item = u64>) {
        let from = second_of(now);
        // A step of one second back is two threads that read the clock in the other order.
        if from > self.latest.from || from < self.latest.from - 1000 {
            self.past.push_back(self.closed_latest());
            let kept = from - HISTORY_SECONDS as i64 * 1000..from;
            self.past.retain(|sample| kept.contains(&sample.from));
            (self.latest, self.latest_spread) =
                (Sample { from, ..Sample::default() }, Spread::default());
        }
        self.latest.flow += flow;
        late_micros.for_each(|micros| self.latest_spread.add(micros));
    }

    pub fn samples(&self, now: Now) -> Vec<Sample> {
        let first = second_of(now) - HISTORY_SECONDS as i64 * 1000;
        let quiet = |index| Sample { from: first + index as i64 * 1000, ..Sample::default() };
        let mut samples: Vec<_> = (0..HISTORY_SECONDS).map(quiet).collect();
        for sample in self.past.iter().copied().chain([self.closed_latest()]) {
            let index = usize::try_from((sample.from - first) / 1000).ok();
            if let Some(slot) = index.and_then(|index| samples.get_mut(index)) {
                *slot = sample;
            }
        }
        samples
    }

    fn closed_latest(&self) -> Sample {
        Sample { lateness: self.latest_spread.summary(), ..self.latest }
    }
}

fn second_of(now: Now) -> Millis {
    now.millis().div_euclid(1000) * 1000
}

#[cfg(test)]
mod tests {
    use super::*;

    fn publish(history: &mut History, at: Millis) {
        let flow = Flow { published: 1, ..Flow::default() };
        history.add(Now::from_millis(at), flow, std::iter::empty());
    }

    fn busy_seconds(history: &History, now: Millis) -> Vec<(Millis, u64)> {
        let samples = history.samples(Now::from_millis(now));
        assert_eq!(samples.len(), HISTORY_SECONDS);
        let counts = samples.iter().map(|sample| (sample.from, sample.flow.published));
        counts.filter(|&(_, published)| published > 0).collect()
    }

    #[test]
    fn a_second_shows_once_it_has_ended_and_until_it_is_old() {
        let mut history = History::default();
        [900_100, 900_900, 903_000].into_iter().for_each(|at| publish(&mut history, at));
        assert_eq!(busy_seconds(&history, 903_500), [(900_000, 2)]);
        assert_eq!(busy_seconds(&history, 904_000), [(900_000, 2), (903_000, 1)]);
        assert_eq!(busy_seconds(&history, 1_201_000), [(903_000, 1)]);
    }

    #[test]
    fn a_clock_put_back_drops_the_future() {
        let mut history = History::default();
        [900_000, 5_000_000, 901_000].into_iter().for_each(|at| publish(&mut history, at));
        assert_eq!(busy_seconds(&history, 902_000), [(901_000, 1)]);
    }
}
