//! The sample file against the real binary.

use std::env;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::LazyLock;

use clap::Parser;

use crate::tally::Summary;
use crate::{Options, orders, replay};

const SAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/sample-orders.csv");

/// `cargo xtask test` names the binary that it has built. Cargo builds none for this package alone.
static LATERQ: LazyLock<PathBuf> =
    LazyLock::new(|| env::var_os("ORDER_REPLAY_LATERQ").map_or_else(build_laterq, PathBuf::from));

#[tokio::test]
async fn the_unpaid_and_late_orders_of_the_sample_time_out() {
    let summary = replay_sample("--kills 0").await;
    assert_eq!((summary.orders, summary.cancelled, summary.timed_out), (24, 13, 11));
    assert_eq!(summary.redelivered, 0);
}

#[tokio::test]
async fn kills_change_nothing() {
    for seed in [1, 2] {
        let summary = replay_sample(&format!("--kills 20 --seed {seed}")).await;
        assert_eq!((summary.cancelled, summary.timed_out, summary.kills), (13, 11, 20));
        assert!(summary.repeated_requests > 0, "seed {seed}:\n{summary}");
    }
}

#[tokio::test]
async fn a_window_shorter_than_a_restart_is_kept_exactly() {
    let summary = replay_sample("--window 1ms --kills 5").await;
    assert_eq!((summary.cancelled, summary.timed_out), (2, 22));
}

async fn replay_sample(flags: &str) -> Summary {
    let mut options = Options::parse_from(["replay", SAMPLE].into_iter().chain(flags.split(' ')));
    options.laterq = LATERQ.clone();
    let orders = orders::read(std::fs::File::open(SAMPLE).unwrap(), options.window_ms).unwrap();
    let summary = replay(&orders, &options).await.unwrap();
    assert!(summary.is_right(), "{flags}:\n{summary}");
    summary
}

fn build_laterq() -> PathBuf {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["build", "--package", "laterq", "--message-format", "json-render-diagnostics"]);
    let output = cargo.stderr(Stdio::inherit()).output().unwrap();
    assert!(output.status.success(), "laterq does not build");
    let events = serde_json::Deserializer::from_slice(&output.stdout).into_iter();
    let mut events = events.map(Result::<serde_json::Value, _>::unwrap);
    events.find_map(|event| event["executable"].as_str().map(PathBuf::from)).unwrap()
}
