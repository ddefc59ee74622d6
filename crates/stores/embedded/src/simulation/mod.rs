//! The real store on a simulated disk and clock, under faults, judged by the history checker.
//!
//! A seed decides everything, so `LATERQ_SIM_SEED` replays a failure and prints its calls.
//! `LATERQ_SIM_SEEDS` sets how many seeds to try, from that one on or from 1. With `--nocapture`
//! the totals are shown.

mod clients;
mod crashes;
mod disk;
mod image;
mod lanes;
mod moves;
mod process;
mod set;
mod work;
mod world;

use std::collections::BTreeMap;
use std::iter::repeat_with;
use std::panic::{AssertUnwindSafe, catch_unwind};

use laterq_core::{Body, Content, NewMessage, SelectBy, Selection};
use laterq_testkit::history::{Event, Outcome, Violation};
use laterq_testkit::seed_variable;

use self::clients::{TOPIC, YEAR_MS};
use self::world::World;

const SEEDS: u64 = 10_000;

#[test]
fn the_promises_hold_under_faults() {
    try_seeds(SEEDS, |world| world.run().map_err(|violations| violations.to_string()));
}

#[test]
fn a_seed_replays_exactly() {
    for seed in 1..=20 {
        let play = || {
            let world = World::new(seed);
            (world.run().ok(), world.history.transcript())
        };
        assert!(play() == play(), "seed {seed} went two ways");
    }
}

#[test]
fn a_log_that_is_not_synced_is_found_out() {
    let plant = |world: &World| world.disk.state().skips_syncs_of = Some("log");
    assert_found(plant, &[Violation::Lost, Violation::AckedReturned, Violation::CancelledReturned]);
}

#[test]
fn an_ignored_receipt_is_found_out() {
    assert_found(|world| world.clients.lock().ignores_receipts = true, &[Violation::WrongReceipt]);
}

#[test]
fn a_full_disk_refuses_publishing_until_it_has_been_drained() {
    for seed in 1..=10 {
        let mut world = World::new(seed);
        // The reserve is two memtables, and must outweigh the zeros that a log writes ahead.
        world.options.memtable_bytes = 1 << 20;
        let mut process = world.set_up();
        world.disk.state().capacity = Some(fastrand::usize(10 << 20..14 << 20));

        let mut stored = 0;
        loop {
            let message = |number: usize| {
                let body =
                    Body::text(String::from_iter(repeat_with(fastrand::alphanumeric).take(4000)));
                let (key, tenant) = (Some(number.to_string()), (number % 3).to_string());
                let tenant = (seed > 5).then_some(tenant);
                let content = Content { key, tenant, body, ..Default::default() };
                let due_at = world.now() + YEAR_MS * (number % 2) as i64;
                NewMessage { content, due_at, ..Default::default() }
            };
            let messages = (stored..stored + 10).map(message).collect();
            match process.call(Event::Publish { messages, outcome: Outcome::Unknown }) {
                Event::Publish { outcome: Outcome::Succeeded(_), .. } => stored += 10,
                Event::Publish { outcome: Outcome::Failed, .. } => break,
                _ => panic!("seed {seed}: a publish on a filling disk has no clear answer"),
            }
            process.work_all();
        }
        if seed % 2 == 0 {
            process = world.restart(process);
            let mut disk = world.disk.state();
            (disk.dies_in, disk.meanwhile) = (None, None);
        }

        for group in process.wait_for(process.store.topic(TOPIC)).unwrap().groups {
            assert_eq!(world::drain(&process, &group.name), stored / 2, "seed {seed}");
        }
        let by = SelectBy::Keys((0..stored).map(|number| number.to_string()).collect());
        let selection = Selection { by, tag: None };
        let cancel = process.call(Event::Cancel { selection, outcome: Outcome::Unknown });
        let Event::Cancel { outcome: Outcome::Succeeded(report), .. } = cancel else {
            panic!("seed {seed}: a cancel failed on a full disk");
        };
        assert_eq!(report.changed as usize, stored / 2);
        let is_resumed = (0..200).any(|_| {
            process.rotate();
            process.work_all();
            let messages = vec![world.clients.lock().message(world.now())];
            let published = process.call(Event::Publish { messages, outcome: Outcome::Unknown });
            matches!(published, Event::Publish { outcome: Outcome::Succeeded(_), .. })
        });
        assert!(is_resumed, "seed {seed}: the disk stays full");
        world.finish(process).unwrap();
    }
}

fn try_seeds(seeds: u64, run: impl Fn(&World) -> Result<Totals, String>) {
    let first = seed_variable("LATERQ_SIM_SEED");
    let count =
        seed_variable("LATERQ_SIM_SEEDS").unwrap_or(if first.is_some() { 1 } else { seeds });
    let (mut totals, mut failures) = (Totals::default(), Vec::new());
    for seed in (first.unwrap_or(1)..).take(count as usize) {
        let world = World::new(seed);
        match catch_unwind(AssertUnwindSafe(|| run(&world))) {
            Ok(Ok(more)) => more.0.into_iter().for_each(|(what, count)| totals.add(what, count)),
            Ok(Err(failure)) => failures.push(format!("LATERQ_SIM_SEED={seed}: {failure}")),
            Err(_) => failures.push(format!("LATERQ_SIM_SEED={seed}: a panic, printed above")),
        }
        if count == 1 {
            println!("{}", world.history.transcript());
        }
        if failures.len() == 10 {
            break;
        }
    }
    totals.0.iter().for_each(|(what, count)| println!("{count:>12} {what}"));
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

/// How often each thing happened.
#[derive(Debug, Clone, Default, PartialEq)]
struct Totals(BTreeMap<&'static str, u64>);

impl Totals {
    fn add(&mut self, what: &'static str, count: u64) {
        *self.0.entry(what).or_default() += count;
    }
}

/// Asserts that with a planted bug, some seeds show each of these violations.
fn assert_found(plant: impl Fn(&World), wanted: &[Violation]) {
    let mut missing = wanted.to_vec();
    for seed in 1..=2_000 {
        let world = World::new(seed);
        drop(world.set_up());
        plant(&world);
        // A seed in which recovery itself notices the bug says nothing about the checker.
        if let Ok(Err(violations)) = catch_unwind(AssertUnwindSafe(|| world.run())) {
            missing.retain(|violation| !violations.contains(*violation));
        }
        if missing.is_empty() {
            return;
        }
    }
    panic!("no seed showed {missing:?}");
}
