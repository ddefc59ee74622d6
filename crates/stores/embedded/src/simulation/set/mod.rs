//! Several nodes on one journal, under faults, judged by the history checker.

mod journal;
mod story;

use std::panic::{AssertUnwindSafe, catch_unwind};

use self::story::Story;
use super::try_seeds;
use super::world::World;

const SEEDS: u64 = 2_000;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Bug {
    /// The journal takes a deposed leader's frames.
    NoFence,
    /// A successor does not treat what its predecessor may have handed out as due.
    NoHorizon,
    /// The journal drops frames that no node has saved.
    EarlyTrim,
}

#[test]
fn the_promises_hold_through_takeovers() {
    try_seeds(SEEDS, |world| Story::new(world, None).run());
}

#[test]
fn a_seed_replays_exactly() {
    for seed in 1..=10 {
        let play = || {
            let world = World::new(seed);
            (Story::new(&world, None).run(), world.history.transcript())
        };
        assert!(play() == play(), "seed {seed} went two ways");
    }
}

#[test]
fn each_planted_bug_is_found_out() {
    for (bug, symptom) in [
        (Bug::NoFence, "of another history"),
        (Bug::NoHorizon, "CancelledReturned"),
        (Bug::EarlyTrim, "no node can lead"),
    ] {
        let shows_it = |seed| {
            let world = World::new(seed);
            let outcome = catch_unwind(AssertUnwindSafe(|| Story::new(&world, Some(bug)).run()));
            outcome.is_ok_and(|outcome| outcome.is_err_and(|failure| failure.contains(symptom)))
        };
        assert!((1..=SEEDS).any(shows_it), "no seed showed {bug:?}");
    }
}
