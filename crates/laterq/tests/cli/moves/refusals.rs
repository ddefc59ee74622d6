//! What is found out before the old server stops serving anything.

use serde_json::{Value, json};

use super::{fill, listed, moving, run_move};
use crate::proxy::before;
use crate::support::Broker;

#[track_caller]
fn assert_untouched(old: &Broker, new: &Broker) {
    for broker in [old, new] {
        let topics = broker.json("topic list")["topics"].take();
        assert!(topics.as_array().unwrap().iter().all(|it| it["moving"].is_null()), "{topics}");
    }
    new.run("topic show first").fails(3, "first");
}

#[test]
fn a_topic_with_other_data_is_refused_and_an_empty_one_is_taken() {
    let (old, new) = (Broker::start(), Broker::start());
    old.ok("send first");
    old.ok("topic set t --retention 7d");
    old.ok("send t hello");
    for other in ["send t other", "group set t g", "schedule set t s --every 1d"] {
        new.ok(other);
        run_move(&old, &new, "").fails(2, "topic `t` has other data on the new server");
        assert_untouched(&old, &new);
        new.ok("topic delete t");
    }
    // No list shows this.
    new.ok("send t --key a --in 1h");
    new.ok("cancel t --key a");
    run_move(&old, &new, "t").fails(1, "topic `t` has other data on the new server");
    assert_untouched(&old, &new);
    new.ok("topic delete t");

    new.ok("topic set t");
    assert_eq!(run_move(&old, &new, "--dry-run").ok(), "Can move first\nCan move t\n");
    assert_untouched(&old, &new);
    let report: Value = run_move(&old, &new, "t --json").ok().parse().unwrap();
    assert_eq!(report, json!({"topics": [{"topic": "t", "outcome": "moved", "messages": 1}]}));
    assert_eq!(new.json("topic show t")["retention"], "7d");
    assert_eq!(new.ok("recv t --wait 0s"), "hello\n");
    assert_eq!(moving(&old, "first"), Value::Null);
}

#[test]
fn the_same_store_a_missing_topic_and_a_lower_durability_are_refused() {
    let (old, new) = (Broker::start(), Broker::start());
    old.ok("topic set first");
    old.run(&format!("move --to {}", before(&old.url, |_| None))).fails(2, "the same store");
    run_move(&old, &new, "first missing").fails(3, "the old server: topic `missing`");

    let mut readiness = new.json("health");
    readiness["durability"] = "memory".into();
    let weak = before(&new.url, move |line| {
        line.contains("/readyz").then(|| format!("200 OK\r\n\r\n{readiness}"))
    });
    old.run(&format!("move --to {weak}")).fails(2, "--allow-lower-durability");
    assert_untouched(&old, &new);
    old.ok(&format!("move --to {weak} --allow-lower-durability"));
}

#[test]
fn what_is_stored_moves_whatever_the_limits() {
    let old = Broker::start();
    let limits = ["--max-request-size", "8KiB", "--max-body-size", "8KiB", "--max-key-size", "8"];
    let new = Broker::start_with(&limits);
    fill(&old, "t", 20, 5000);
    let huge = "x".repeat(9000);
    old.ok(&format!("send t {huge} --key 123456789 --in 1h"));
    old.ok(&format!("schedule set t s {huge} --every 1d"));
    run_move(&old, &new, "").ok();
    assert!(listed(&new, "t") == listed(&old, "t"));
    assert_eq!(new.json("schedule show t s")["message"]["body"], huge);
}

#[test]
fn quotas_and_webhook_hosts_are_checked_for_all_topics_first() {
    let old = Broker::start_with(&["--webhook-hosts", "127.0.0.1"]);
    let quotas = ["--max-topics", "3", "--max-groups-per-topic", "1", "--max-schedules", "2"];
    let new = Broker::start_with(&quotas);
    new.ok("schedule set own s --every 1d");
    old.ok("schedule set first s --every 1d");
    for (words, cause) in [
        ("group set t h".to_owned(), "max_groups_per_topic is 1; raise that to at least 2"),
        ("schedule set t s --every 1d".to_owned(), "max_schedules is 2; raise that to at least 3"),
        (format!("group set t g --webhook {}", old.url), "webhook_hosts"),
        ("topic set u".to_owned(), "max_topics is 3; raise that to at least 4"),
    ] {
        old.ok("group set t g");
        old.ok(&words);
        for flag in ["--dry-run", ""] {
            run_move(&old, &new, flag).fails(2, cause);
        }
        assert_untouched(&old, &new);
        old.ok("topic delete t");
    }
    run_move(&old, &new, "").ok();
}

#[test]
fn the_largest_bodies_fit_the_default_limits() {
    let (old, new) = (Broker::start(), Broker::start());
    for byte in 0..5 {
        old.pipe(vec![b'a' + byte; 4 << 20], "send t -").ok();
    }
    run_move(&old, &new, "").ok();
    let received = new.run_with("recv t --wait 0s --exec", &["wc -c"]).ok();
    assert_eq!(received.split_whitespace().collect::<Vec<_>>(), ["4194304"; 5]);
}
