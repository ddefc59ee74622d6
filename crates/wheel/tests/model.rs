//! Random operations on a wheel and on a sorted map must agree. A seed replays a failure.

use std::collections::BTreeMap;

use fastrand::Rng;
use laterq_wheel::{TimerId, Wheel};

#[test]
fn the_wheel_agrees_with_a_sorted_map() {
    for seed in 0..200 {
        let mut pair = Pair::new(seed);
        // Without removals, `next_deadline` has no excuse for being early.
        let removals = seed % 4 != 0;
        for _ in 0..1_000 {
            match pair.rng.u8(..10) {
                0 if removals => pair.cancel(),
                1 if removals => pair.reschedule(),
                2 => pair.now = pair.tick_near_now(),
                3 => pair.now = pair.wheel.next_deadline().unwrap_or(pair.now),
                4 | 5 => _ = pair.pop(),
                _ => pair.insert(),
            }
            pair.check_summary();
        }
        pair.now = u64::MAX;
        while pair.pop() {}
        assert!(pair.wheel.is_empty(), "seed {seed}");
    }
}

#[test]
fn a_stale_id_does_not_touch_the_timer_that_took_its_place() {
    let mut wheel = Wheel::new(0);
    let stale = wheel.insert(5, "old");
    assert_eq!(wheel.pop_expired(5), Some("old"));
    wheel.insert(9, "new");
    assert_eq!(wheel.cancel(stale), None);
    assert!(!wheel.reschedule(stale, 1));
    assert_eq!((wheel.len(), wheel.next_deadline()), (1, Some(9)));
}

struct Pair {
    seed: u64,
    rng: Rng,
    now: u64,
    wheel: Wheel<usize>,
    /// Keyed by deadline and value.
    model: BTreeMap<(u64, usize), TimerId>,
    /// By value: every id ever given out, with its latest deadline.
    issued: Vec<(TimerId, u64)>,
    abandoned_deadlines: Vec<u64>,
}

impl Pair {
    fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let now = [0, 1_800_000_000_000, u64::MAX - 5_000][rng.usize(..3)];
        let (model, issued, abandoned_deadlines) = Default::default();
        Self { seed, rng, now, wheel: Wheel::new(now), model, issued, abandoned_deadlines }
    }

    /// Distances of every magnitude up to the seed's own limit, some of them into the past.
    fn tick_near_now(&mut self) -> u64 {
        let least_shift = (self.seed % 60) as u32;
        let distance = self.rng.u64(..) >> self.rng.u32(least_shift..64);
        match self.rng.u8(..8) {
            0 => self.now.saturating_sub(distance),
            _ => self.now.saturating_add(distance),
        }
    }

    fn insert(&mut self) {
        let (deadline, value) = (self.tick_near_now(), self.issued.len());
        let id = self.wheel.insert(deadline, value);
        self.model.insert((deadline, value), id);
        self.issued.push((id, deadline));
    }

    fn cancel(&mut self) {
        let Some((id, value, live)) = self.abandon_one() else { return };
        assert_eq!(self.wheel.cancel(id), live.then_some(value), "seed {}", self.seed);
    }

    fn reschedule(&mut self) {
        let Some((id, value, live)) = self.abandon_one() else { return };
        let deadline = self.tick_near_now();
        assert_eq!(self.wheel.reschedule(id, deadline), live, "seed {}", self.seed);
        if live {
            self.model.insert((deadline, value), id);
            self.issued[value].1 = deadline;
        }
    }

    /// Takes any timer ever issued out of the model, and says whether it was still there.
    fn abandon_one(&mut self) -> Option<(TimerId, usize, bool)> {
        let value = self.rng.choice(0..self.issued.len())?;
        let (id, deadline) = self.issued[value];
        let live = self.model.remove(&(deadline, value)).is_some();
        self.abandoned_deadlines.extend(live.then_some(deadline));
        Some((id, value, live))
    }

    fn pop(&mut self) -> bool {
        let expected = self.earliest().filter(|&deadline| deadline <= self.now);
        let popped = self.wheel.pop_expired(self.now).map(|value| (self.issued[value].1, value));
        assert_eq!(popped.map(|(deadline, _)| deadline), expected, "seed {}", self.seed);
        let settled = match popped {
            Some(key) => self.model.remove(&key).is_some(),
            None => self.wheel.next_deadline().is_none_or(|deadline| deadline > self.now),
        };
        assert!(settled, "seed {}", self.seed);
        popped.is_some()
    }

    fn check_summary(&self) {
        assert_eq!(self.wheel.len(), self.model.len(), "seed {}", self.seed);
        let (reported, earliest) = (self.wheel.next_deadline(), self.earliest());
        let excused = |deadline| self.abandoned_deadlines.contains(&deadline);
        assert!(
            reported == earliest || (reported < earliest && reported.is_some_and(excused)),
            "seed {}: reported {reported:?}, earliest {earliest:?}",
            self.seed
        );
    }

    fn earliest(&self) -> Option<u64> {
        self.model.first_key_value().map(|(&(deadline, _), _)| deadline)
    }
}
