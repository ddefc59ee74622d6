//! A seeded property test: random operations on a store and on the model must get the same replies.

mod aliases;
mod audit;
mod consume;
mod generate;
mod ops;
mod produce;
mod run;
mod subject;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::{Duration, Instant};

use crate::support::seed_variable;
use ops::Op;
use run::Run;
pub use subject::{Retention, Subject};

/// Runs `seeds` random histories, each on a fresh subject.
///
/// `LATERQ_SEEDS` sets another number of seeds, and `LATERQ_SEED` replays one.
///
/// # Panics
///
/// At the first difference, with its seed and as few operations as still show one.
pub fn check_against_model<S: Subject>(retention: Retention, seeds: u64, fresh: impl Fn() -> S) {
    let seeds = match seed_variable("LATERQ_SEED") {
        Some(seed) => seed..=seed,
        None => 1..=seed_variable("LATERQ_SEEDS").unwrap_or(seeds),
    };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let difference = |ops: &[Op]| {
        let run = AssertUnwindSafe(|| runtime.block_on(Run::check(&fresh(), retention, ops)));
        catch_unwind(run).unwrap_or_else(|_| Err("a panic, printed above".into())).err()
    };
    for seed in seeds {
        let ops = generate::history(seed, retention);
        if let Some(found) = difference(&ops) {
            let (ops, found) = shrink(ops, found, difference);
            let listed = ops.iter().enumerate().map(|(step, op)| format!("{step:4} {op:?}\n"));
            panic!("LATERQ_SEED={seed} fails:\n{}{found}", listed.collect::<String>());
        }
    }
}

const SHRINK_FOR: Duration = Duration::from_secs(30);

/// Leaves out ever smaller runs of operations while a difference remains.
fn shrink(
    mut ops: Vec<Op>,
    mut found: String,
    difference: impl Fn(&[Op]) -> Option<String>,
) -> (Vec<Op>, String) {
    let started = Instant::now();
    for run_length in [128, 64, 32, 16, 8, 4, 2, 1, 1, 1] {
        let mut end = ops.len();
        while end > 0 && started.elapsed() < SHRINK_FOR {
            let start = end.saturating_sub(run_length);
            let fewer = [&ops[..start], &ops[end..]].concat();
            if let Some(still) = difference(&fewer) {
                (ops, found) = (fewer, still);
            }
            end = start;
        }
    }
    (ops, found)
}
