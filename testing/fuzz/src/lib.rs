//! Seeded fuzzing as ordinary tests. The targets with a public way in are this crate's tests.
//!
//! proptest draws the choices of each round, and shrinks those of a failure. `PROPTEST_CASES`
//! replaces each target's number of rounds, and `PROPTEST_RNG_SEED` the seed.

mod mutator;
pub mod sample;

use std::cell::RefCell;

use proptest::prelude::any;
use proptest::test_runner::{Config, RngSeed, TestRunner, contextualize_config};

pub use mutator::Mutator;

pub fn fuzz(cases: u32, round: impl FnMut(&mut Mutator)) {
    let config = Config {
        cases,
        rng_seed: RngSeed::Fixed(0),
        failure_persistence: None,
        max_shrink_time: 10_000,
        ..Config::default()
    };
    let round = RefCell::new(round);
    let outcome =
        TestRunner::new(contextualize_config(config)).run(&any::<[u64; 32]>(), |choices| {
            round.borrow_mut()(&mut Mutator::new(choices.map(u64::to_le_bytes).as_flattened()));
            Ok(())
        });
    outcome.unwrap_or_else(|failure| panic!("{failure}"));
}
