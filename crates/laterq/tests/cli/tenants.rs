//! Tenants, priorities, histories, and changes to all messages that match.

use serde_json::json;

use crate::proxy::through;
use crate::support::{Broker, column, finish};

#[test]
fn the_new_fields_go_from_send_and_import_to_lists_and_commands() {
    let broker = Broker::start();
    broker.ok("send t low --key a-1 --tenant a");
    let sent = broker.json("send t high --key b-1 --tenant b --priority 9 --order-key o");
    broker.pipe("body,key,Tenant,priority,order_key\nmiddle,a-2,a,5,p\n", "import t -").ok();
    broker.run("send t --priority 10").fails(2, "--priority");
    broker.pipe("body,priority\nx,10\n", "import t -").fails(2, "line 2: priority");
    broker.pipe("body,priority\nx,-1\n", "import t -").fails(2, "line 2: priority");

    let keys = |filter| column(&broker.json(&format!("list t {filter}"))["messages"], "key");
    assert_eq!(
        (keys("--tenant a"), keys("--key-prefix b-")),
        (json!(["a-1", "a-2"]), json!(["b-1"]))
    );
    broker.ok("group set t default");
    assert_eq!(
        broker.ok("group tenants t default"),
        "TENANT  READY  LEASED\na       2      0\nb       1      0\n"
    );

    let script = r#"echo "$(cat) $LATERQ_TENANT $LATERQ_PRIORITY $LATERQ_ORDER_KEY""#;
    let printed = broker.run_with("recv t --count 3 --exec", &[script]).ok();
    assert_eq!(printed, "high b 9 o\nmiddle a 5 p\nlow a 0 \n");
    let shown = broker.ok(&format!("show t {}", sent["id"].as_str().unwrap()));
    for part in ["priority    9", "done (acked)", "published", "acked      -   default  1"] {
        assert!(shown.contains(part), "{part}: {shown}");
    }
}

#[test]
fn max_wait_bounds_a_replacement() {
    let broker = Broker::start();
    broker.run("send t --key a --in 1h --max-wait 1h").fails(2, "max_wait");
    let sent = broker.json("send t --key a --in 2d --if-exists replace --max-wait 1d");
    assert!(sent["due_at"].as_str().unwrap().starts_with("2027-01-02T"), "{sent}");
}

#[test]
fn all_that_matches_is_counted_shifted_and_cancelled() {
    let broker = Broker::start();
    for (key, tenant) in [("a-1", "a"), ("a-2", "a"), ("b-1", "b")] {
        broker
            .ok(&format!("send t --key {key} --tenant {tenant} --tag x --at 2027-02-01T12:00:00Z"));
    }
    let due = || column(&broker.json("list t")["messages"], "due_at");
    let before = due();
    assert_eq!(broker.ok("cancel t --tenant a --dry-run"), "2 would be cancelled, 0 too late\n");
    assert!(broker.ok("reschedule t --tag x --all --shift 1h --dry-run").starts_with("3 would be"));
    for too_wide in ["cancel t", "cancel t --tag x", "cancel t --all", "cancel t --dry-run"] {
        broker.run(too_wide).fails(2, "required");
    }
    broker.run("cancel t --key a-1 --tenant a").fails(2, "cannot be used with");
    broker.run("cancel t --key a-1 --id 1").fails(2, "cannot be used with");
    broker.run_with("cancel t --key-prefix", &[""]).fails(2, "key_prefix");
    broker.run("cancel t --tenant c").fails(3, "no message matched");
    assert_eq!(due(), before);

    broker.ok("reschedule t --key-prefix b- --shift -30m");
    assert_eq!(broker.json("cancel t --tenant a --until 2027-03-01T00:00:00Z")["cancelled"], 2);
    assert_eq!(due(), json!(["2027-02-01T11:30:00.000Z"]));
}

#[test]
fn what_is_due_is_only_counted_by_conditions_and_is_no_failure() {
    let broker = Broker::start();
    broker.ok("send t --key due --tenant a");
    broker.ok("send t --key later --tenant a --in 1h");
    for words in ["reschedule t --tenant a --shift 1h", "cancel t --tenant a"] {
        broker.ok(&format!("{words} --dry-run"));
        let report = broker.json(words);
        assert_eq!(report["too_late"], 1);
        assert_eq!(column(&report["messages"], "key"), json!(["later"]));
    }
    broker.run("cancel t --key due").fails(4, "too late");
}

#[test]
fn a_shift_of_unknown_outcome_does_not_ask_for_a_repeat() {
    let broker = Broker::start();
    let run = |words| {
        let gateway = |_: &str| Some("504 Gateway Timeout\r\n\r\n".to_owned());
        finish(&mut through(&broker.url, words, gateway), b"")
    };
    run("reschedule t --tenant a --shift 1h").fails(1, "shift those again");
    run("reschedule t --tenant a --in 1h").fails(5, "504");
}

#[test]
fn dead_letters_are_counted_and_taken_by_their_error() {
    let broker = Broker::start();
    broker.ok("group set t default --max-attempts 1");
    broker.pipe("body,tenant\n3,a\n3,b\n4,b\n", "import t -").ok();
    broker.run_with("recv t --count 3 --exec", &["exit $(cat)"]).ok();

    let summary = broker.json("dead summary t");
    assert_eq!(column(&summary["errors"], "count"), json!([2, 1]));
    assert!(broker.ok("dead summary t --tenant a").contains("1 dead letter died by"));
    let (error, died_by) = (&summary["errors"][0]["error"], &summary["died_by"]);
    let filter = ["--error", error.as_str().unwrap(), "--died-by", died_by.as_str().unwrap()];
    assert_eq!(broker.run_with("dead discard t", &filter).ok(), "Discarded 2 dead letters\n");
    broker.run("dead redrive t --id 1 --tenant b").fails(2, "cannot be used with");
    assert_eq!(broker.ok("dead redrive t --tenant b"), "Redrove 1 dead letter\n");
}

#[test]
fn the_new_settings_are_set_kept_and_removed() {
    let broker = Broker::start_with(&["--webhook-hosts", "127.0.0.1"]);
    let limits = |words| {
        let group = broker.json(words);
        json!([group["tenant_concurrency"], group["tenant_rate"], group["timeout"]])
    };
    broker.ok("group set t g --tenant-concurrency 2 --tenant-rate 0.5 --timeout 5m");
    assert_eq!(limits("group set t g --lease 1m"), json!([2, 0.5, "5m"]));
    let removed = limits("group set t g --no-tenant-concurrency --no-tenant-rate --no-timeout");
    assert_eq!(removed, json!([null, null, null]));

    let hook = format!("group set t g --webhook {}/hook --webhook-header X-A=hidden", broker.url);
    let first = broker.json(&hook)["webhook"]["secret"].take();
    let headers = |words| broker.json(words)["webhook"]["headers"].take();
    assert_eq!(headers("group set t g --webhook-header X-B=hidden"), json!({"X-A": "", "X-B": ""}));
    let with_header = |text| broker.run_with("group set t g --json --webhook-header", &[text]);
    assert!(with_header("Authorization: Basic hidden==").ok().contains(r#""Authorization""#));
    for bad in ["Bearer hidden", "Bearer hidden=="] {
        let refused = with_header(bad);
        assert!(!refused.stderr.contains("hidden"), "{}", refused.stderr);
        refused.fails(2, "header");
    }
    assert_eq!(headers("group set t g --no-webhook-headers"), json!(null));
    let rotated = broker.json("group rotate-secret t g --overlap 2d");
    assert!(rotated["secret"].is_string() && rotated["secret"] != first, "{rotated}");
    assert!(rotated["old_secret_until"].as_str().unwrap().starts_with("2027-01-03T"));

    broker.ok("schedule set t s --every 1h --overlap skip --tenant a --priority 2");
    let schedule = broker.json("schedule set t s --count 3");
    assert_eq!(json!([schedule["overlap"], schedule["message"]["tenant"]]), json!(["skip", "a"]));
}
