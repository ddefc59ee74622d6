//! topic, group, dead, schedule, clock, bench and completions.

use serde_json::json;

use crate::proxy::through;
use crate::support::{Broker, column, finish, laterq};

#[test]
fn topic_set_changes_only_what_is_named() {
    let broker = Broker::start();
    assert_eq!(broker.ok("topic list"), "No topics\n");
    broker.ok("topic set t --retention 7d");
    let topic = broker.json("topic set t --dedup-window 5m");
    assert_eq!([&topic["retention"], &topic["dedup_window"]], ["7d", "5m"]);

    broker.ok("send t --in 1h");
    assert!(broker.ok("topic show t").contains("scheduled     1\n"));
    assert_eq!(column(&broker.json("topic list")["topics"], "name"), json!(["t"]));
    assert_eq!(broker.json("topic delete t"), json!({"deleted": "t"}));
    broker.run("topic show t").fails(3, "does not exist");
}

#[test]
fn the_forecast_is_a_bar_chart() {
    let broker = Broker::start();
    broker.pipe("delay\n30m\n150m\n150m\n", "import t -").ok();
    let chart = broker.ok("topic forecast t --span 3h");
    let bars: Vec<_> = chart.lines().map(|line| line.matches('█').count()).collect();
    assert_eq!(bars, [20, 0, 40, 0], "{chart}");
    assert!(chart.starts_with("2027-01-01 00:0"), "{chart}");
    assert!(chart.ends_with("3 messages due in the next 3h\n"), "{chart}");
    let buckets = &broker.json("topic forecast t --span 4h --step 2h")["buckets"];
    assert_eq!(column(buckets, "count"), json!([1, 2]));
}

#[test]
fn group_set_changes_only_what_is_named() {
    let broker = Broker::start_with(&["--webhook-hosts", "127.0.0.1"]);
    let flags = "--start now --tags a,b --lease 1m --max-attempts 3 --backoff 2s,1h --jitter 0.5 \
                 --ordered --rate 2.5 --webhook-timeout 3s --webhook-concurrency 2";
    let created = broker.ok(&format!("group set t g {flags} --webhook {}/hook", broker.url));
    assert!(created.contains("whsec_"), "{created}");

    let mut expected = broker.json("group show t g");
    assert_eq!(
        [&expected["tags"], &expected["backoff"]],
        [&json!(["a", "b"]), &json!(["2s", "1h"])]
    );
    assert_eq!([&expected["ordered"], &expected["rate"]], [&json!(true), &json!(2.5)]);
    expected["max_attempts"] = json!(4);
    expected["webhook"]["timeout"] = json!("9s");
    assert_eq!(broker.json("group set t g --max-attempts 4 --webhook-timeout 9s"), expected);

    let cleared = broker.json("group set t g --all-tags --no-ordered --no-rate --no-webhook");
    let left = ["tags", "ordered", "rate", "webhook", "lease"].map(|name| &cleared[name]);
    assert_eq!(json!(left), json!([null, false, null, null, "1m"]));
    broker.run("group set t g --webhook-timeout 1s").fails(2, "--webhook URL");
    broker.run("group set t g --rate nan").fails(2, "write a number");
}

#[test]
fn set_keeps_a_change_that_comes_between_its_read_and_its_write() {
    let broker = Broker::start();
    broker.ok("schedule set t s --every 1h");
    let races = [
        (
            "topic",
            "t",
            "--retention 7d",
            "--dedup-window 5m",
            json!({"retention": "7d", "dedup_window": "5m"}),
        ),
        ("group", "t new", "--lease 1m", "--rate 2.5", json!({"lease": "1m", "rate": 2.5})),
        ("group", "t new", "--lease 2m", "--rate 3.5", json!({"lease": "2m", "rate": 3.5})),
        ("schedule", "t s", "--count 2", "--missed skip", json!({"count": 2, "missed": "skip"})),
    ];
    for (kind, name, mine, theirs, both) in races {
        let mut rival = Some(broker.command(&format!("{kind} set {name} {theirs}"), &[]));
        let mut set = through(&broker.url, &format!("{kind} set {name} {mine}"), move |line| {
            if let Some(mut rival) = rival.take_if(|_| !line.starts_with("GET")) {
                finish(&mut rival, b"").ok();
            }
            None
        });
        finish(&mut set, b"").ok();
        let shown = broker.json(&format!("{kind} show {name}"));
        for (setting, value) in both.as_object().unwrap() {
            assert_eq!(&shown[setting], value, "{kind} {setting}");
        }
    }
}

#[test]
fn a_group_is_paused_moved_and_deleted() {
    let broker = Broker::start();
    broker.ok("send t one");
    broker.ok("group set t default");
    broker.ok("group pause t default");
    assert_eq!(broker.ok("recv t --wait 0s"), "");
    assert!(broker.ok("topic show t").contains("paused"));
    broker.ok("group resume t default");

    assert_eq!(broker.json("group seek t default now")["ready"], 0);
    assert_eq!(broker.json("group seek t default 2026-01-01T00:00:00Z")["ready"], 1);
    assert_eq!(broker.ok("recv t --wait 0s"), "one\n");
    broker.ok("group seek t default earliest");
    assert_eq!(broker.ok("recv t --wait 0s"), "one\n");

    broker.ok("group delete t default");
    broker.run("recv t").fails(3, "default");
}

#[test]
fn dead_letters_are_listed_redriven_and_discarded() {
    let broker = Broker::start();
    broker.ok("group set t g --max-attempts 1");
    broker.pipe("key,body\na,a\nb,b\nc,c\n", "import t -").ok();
    broker.ok("recv t --group g --count 3 --exec false");
    assert_eq!(broker.ok("dead list t --group g").matches("attempts").count(), 3);

    let first = &broker.json("dead list t --group g --key a")["messages"][0]["id"];
    let by_id = format!("dead redrive t --group g --id {}", first.as_str().unwrap());
    assert_eq!(broker.ok(&by_id), "Redrove 1 dead letter\n");
    broker.run(&by_id).fails(3, "no dead letter");
    broker.run("dead discard t --group g").fails(2, "--all");
    assert_eq!(broker.json("dead discard t --group g --key b"), json!({"done": 1}));
    assert_eq!(broker.json("dead redrive t --group g --all --spread 1m"), json!({"done": 1}));
    broker.ok("clock advance 1m");
    assert_eq!(broker.ok("recv t --group g --wait 0s"), "a\nc\n");
}

#[test]
fn a_schedule_is_set_edited_and_deleted() {
    let broker = Broker::start();
    let set = "schedule set t report tick --key k --time-zone Asia/Shanghai --cron";
    assert!(broker.run_with(set, &["0 9 * * *"]).ok().contains("2027-01-01T01:00:00.000Z"));
    broker.ok("clock advance 1h");
    assert_eq!(broker.ok("recv t --count 1"), "tick\n");
    assert!(broker.ok("schedule list t").contains("0 9 * * * (Asia/Shanghai)"));

    broker.ok("schedule set t report --every 2h --missed skip --tag new");
    let edited = broker.json("schedule show t report");
    assert_eq!(edited["message"], json!({"body": "tick", "key": "k", "tag": "new"}));
    assert_eq!([&edited["every"], &edited["missed"]], ["2h", "skip"]);
    assert_eq!(broker.json("schedule set t report --every 2h --reset")["missed"], "once");

    broker.ok("schedule delete t report");
    broker.run("schedule show t report").fails(3, "no schedule");
    broker.run("schedule set t report").fails(2, "cron");
}

#[test]
fn the_clock_is_read_and_moved() {
    let broker = Broker::start();
    assert!(broker.ok("clock advance 2d").starts_with("2027-01-03T"));
    assert!(broker.json("clock")["now"].as_str().unwrap().starts_with("2027-01-03T"));
}

#[test]
fn bench_reports_and_leaves_no_topic() {
    let broker = Broker::start();
    assert!(broker.ok("bench publish --messages 200").contains("publish"));
    assert!(broker.json("bench publish --messages 200").to_string().contains("\"publish\""));
    assert_eq!(broker.ok("topic list"), "No topics\n");
}

#[test]
fn completions_know_the_commands() {
    for shell in ["bash", "zsh", "fish", "powershell", "elvish"] {
        let script = finish(&mut laterq(&["completions", shell]), b"").ok();
        assert!(script.contains("reschedule") && script.contains("test-clock"), "{shell}");
    }
}

#[test]
fn health_fails_once_the_server_is_gone() {
    let mut broker = Broker::start();
    assert_eq!(broker.ok("health"), "ready: embedded store, synced\n");
    broker.process.signal("TERM");
    broker.process.wait();
    assert_ne!(broker.run("health").code, Some(0));
}
