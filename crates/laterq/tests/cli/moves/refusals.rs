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
fn lower_limits_refuse_only_what_exceeds_them() {
    let old = Broker::start_with(&["--webhook-hosts", "127.0.0.1"]);
    let limits = ["--max-request-size", "8KiB", "--max-body-size", "8KiB", "--max-key-size", "8"];
    let new = Broker::start_with(&limits);
    fill(&old, "first", 20, 5000);
    let [large, huge] = [8000, 9000].map(|bytes| "x".repeat(bytes));
    for (words, cause) in [
        (format!("send t {huge}"), "body: is 9000 bytes"),
        (format!("send t {large}"), "raise max_request_size"),
        ("send t --key 123456789 --in 1h".to_owned(), "key: is 9 bytes"),
        (format!("schedule set t s {huge} --every 1d"), "schedule `s` beyond"),
        (format!("group set t g --webhook {}", old.url), "webhook_hosts"),
    ] {
        old.ok(&words);
        run_move(&old, &new, "").fails(2, cause);
        assert_untouched(&old, &new);
        old.ok("topic delete t");
    }
    run_move(&old, &new, "").ok();
    assert!(listed(&new, "first") == listed(&old, "first"));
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
