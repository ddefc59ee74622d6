//! The history checker over the real binary, which is killed and paused under load.
//!
//! `LATERQ_FAULT_SECONDS` sets the length of the load. `LATERQ_FAULT_SEED` picks the faults and each
//! caller's choices; how those interleave is up to the system, so a failure leaves a transcript.
#![cfg(unix)]

mod server;
#[allow(dead_code, reason = "the tests of the commands use the rest")]
#[path = "../cli/support.rs"]
mod support;

use std::sync::Arc;
use std::time::{Duration, Instant};

use fastrand::Rng;
use laterq_faults::load::{self, Load};
use laterq_faults::{SystemClock, Traffic, create_groups, drain, setting};
use laterq_testkit::history::{History, Violation};
use tokio::task::block_in_place;

use server::{Fault, Server};

#[test]
fn the_promises_hold_under_kills_and_pauses() {
    suffer_faults(Traffic::Plain);
}

#[test]
fn the_promises_to_tenants_hold_under_kills_and_pauses() {
    suffer_faults(Traffic::Tenants);
}

fn suffer_faults(traffic: Traffic) {
    let seed = setting("LATERQ_FAULT_SEED", 1);
    let length = Duration::from_secs(setting("LATERQ_FAULT_SECONDS", 12));
    let (mut rng, runtime) = (Rng::with_seed(seed), tokio::runtime::Runtime::new().unwrap());
    let (mut server, history) = start();
    let caller = server.caller();
    runtime.block_on(create_groups(&caller, traffic));

    let load = Load::start(&runtime, &caller, traffic, &mut rng);
    let began = Instant::now();
    while began.elapsed() < length {
        let mut round = Fault::ROUND;
        rng.shuffle(&mut round);
        for fault in round {
            std::thread::sleep(Duration::from_millis(rng.u64(100..1200)));
            server.suffer(fault, &mut rng);
        }
    }
    runtime.block_on(load.stop());
    // A call whose outcome is unknown could still take effect while its server lives.
    server.restart_on("data");
    let ending = runtime.block_on(drain(&caller));

    let summary = history.check(&ending).unwrap_or_else(|violations| {
        let folder = server.keep_evidence(&violations);
        panic!("seed {seed}, data and transcript in {}: {violations}", folder.display())
    });
    let dead: usize = ending.groups.iter().map(|group| group.dead_letters.len()).sum();
    println!(
        "seed {seed}, {:.0?}: {} kills, {} pauses, {dead} dead letters, {} left scheduled, {summary:?}",
        began.elapsed(),
        server.kills,
        server.pauses,
        ending.scheduled,
    );
    let counts = [summary.unknown_calls, summary.cancelled, summary.deliveries, ending.scheduled];
    assert!(!counts.contains(&0), "the load proved too little: {summary:?}");
    server.stop_and_check();
}

#[tokio::test(flavor = "multi_thread")]
async fn a_server_that_forgets_is_caught() {
    let (mut server, history) = start();
    let (caller, mut rng) = (server.caller(), Rng::with_seed(1));
    create_groups(&caller, Traffic::Plain).await;
    let mut message = |number| load::message(number, None, load::now(), &mut rng);
    let [acked, forgotten] = [message(1), message(2)];

    caller.patient().publish(vec![acked]).await.unwrap();
    block_in_place(|| server.back_up("older"));
    drain(&caller).await;
    caller.patient().publish(vec![forgotten]).await.unwrap();
    block_in_place(|| server.restart_on("older"));

    let violations = history.check(&drain(&caller).await).unwrap_err();
    assert!(violations.contains(Violation::Lost), "{violations}");
    assert!(violations.contains(Violation::AckedReturned), "{violations}");
}

fn start() -> (Server, History) {
    let history = History::new(Arc::new(SystemClock));
    (Server::start(history.clone()), history)
}
