//! Seeded mutation fuzzing as ordinary tests. The targets with a public way in are this crate's tests.
//!
//! `LATERQ_FUZZ_ROUNDS` replaces each target's number of rounds. Every round has its own seed, which
//! a failure prints, and `LATERQ_FUZZ_SEED` sets the first.

mod mutator;
pub mod sample;

pub use mutator::Mutator;

/// Runs `round` once for each seed.
pub fn fuzz(default_rounds: u64, mut round: impl FnMut(&mut Mutator)) {
    let first_seed = variable("LATERQ_FUZZ_SEED").unwrap_or(0);
    let rounds = variable("LATERQ_FUZZ_ROUNDS").unwrap_or(default_rounds);
    for seed in first_seed..first_seed + rounds {
        let _report = ReportOnPanic { seed };
        round(&mut Mutator::new(seed));
    }
}

fn variable(name: &str) -> Option<u64> {
    let text = std::env::var(name).ok()?;
    Some(text.parse().unwrap_or_else(|_| panic!("{name} must be a whole number, not {text:?}")))
}

struct ReportOnPanic {
    seed: u64,
}

impl Drop for ReportOnPanic {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("the round that failed has LATERQ_FUZZ_SEED={}", self.seed);
        }
    }
}
