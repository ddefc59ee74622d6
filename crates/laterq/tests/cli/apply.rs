//! `apply`.

use std::fs;

use serde_json::json;

use crate::proxy::through;
use crate::support::{Broker, Finished, finish};

fn apply(broker: &Broker, file: &str, flags: &str) -> Finished {
    fs::write(broker.path("laterq.toml"), file).unwrap();
    broker.run(&format!("apply laterq.toml {flags}"))
}

fn manuals_example() -> &'static str {
    let page = include_str!("../../../../docs/reference/cli.md");
    page.split_once("```toml\n").unwrap().1.split_once("```").unwrap().0
}

#[test]
fn a_file_is_previewed_applied_and_then_changes_nothing() {
    let (broker, file) = (Broker::start(), manuals_example());
    let planned = apply(&broker, file, "--dry-run").ok();
    assert!(planned.contains("+ group orders/closer\n") && planned.contains("max_attempts: 4\n"));
    assert!(planned.ends_with("4 to create, 0 to change, 0 unchanged\n"), "{planned}");
    assert_eq!(broker.ok("topic list"), "No topics\n");

    assert!(apply(&broker, file, "").ok().ends_with("4 created, 0 changed, 0 unchanged\n"));
    assert_eq!(broker.json("topic show orders")["retention"], "7d");
    assert_eq!(
        broker.json("schedule show reports daily")["message"]["body"],
        json!({"report": "sales"})
    );
    let respelled = file.replace("\"7d\"", "\"168 hours\"");
    assert_eq!(apply(&broker, &respelled, "").ok(), "0 created, 0 changed, 4 unchanged\n");
}

#[test]
fn what_the_file_leaves_out_stays_but_a_listed_group_is_as_listed() {
    let broker = Broker::start();
    for words in
        ["topic set t --retention 7d", "group set t g --rate 5", "group set t other", "send u"]
    {
        broker.ok(words);
    }
    broker.ok("group pause t g");
    broker.ok("schedule set t s --every 1h");
    let applied = apply(&broker, "[topics.t.groups.g]\nstart = 'now'\nlease = '60s'", "").ok();
    let changes = "    lease: \"30s\" -> \"1m\"\n    rate: 5.0 -> -\n";
    assert_eq!(applied, format!("~ group t/g\n{changes}0 created, 1 changed, 1 unchanged\n"));
    let topic = broker.json("topic show t");
    assert_eq!(json!([topic["retention"], topic["groups"][0]["paused"]]), json!(["7d", true]));
    for words in ["group show t other", "schedule show t s", "topic show u"] {
        broker.ok(words);
    }
}

#[test]
fn one_bad_entry_keeps_the_whole_file_from_being_applied() {
    let broker = Broker::start();
    let good = "[topics.a]\n[topics.a.groups.g]\n";
    let hook = format!("[topics.z.groups.g.webhook]\nurl = '{}'", broker.url);
    for (bad, problem) in [
        ("[topics.z]\nretention = '1 month'", "topic z: retention"),
        ("[topics.z.groups.g]\nmax_atempts = 3", "group z/g: max_atempts"),
        ("[topics.z.groups.g]\nrate = nan", "NaN"),
        ("[topics.z.groups.'a b']", "a character that names cannot have"),
        (&hook, "webhook_hosts"),
        ("[topics.z.schedules.s]\ncron = '61 * * * *'", "schedule z/s: cron"),
        ("[topics.z.schedules.s]\nevery = '1h'\nmessage.priority = 10", "message.priority"),
        ("[[topics.z.groups]]\nname = 'g'", "[topics.z.groups.NAME]"),
        ("[topic.z]", "\"topic\" is not known"),
        ("[topics.z]\nretention = 7d", "line 4: "),
    ] {
        apply(&broker, &format!("{good}{bad}"), "")
            .fails(2, problem)
            .fails(2, "nothing was applied");
    }
    assert_eq!(broker.ok("topic list"), "No topics\n");
}

#[test]
fn a_changed_secret_is_applied_and_never_shown() {
    let broker = Broker::start_with(&["--webhook-hosts", "127.0.0.1"]);
    let run = |settings: &str, flags| {
        let file = format!("[topics.t.groups.g.webhook]\nurl = '{}/hush'\n{settings}", broker.url);
        let run = apply(&broker, &file, flags);
        assert!(!["hush", "whsec_"].iter().any(|it| format!("{run:?}").contains(it)), "{run:?}");
        run
    };
    run("headers.X-Key = 'hush1'", "").fails(0, "rotate-secret t g");
    assert!(run("headers.X-Key = 'hush1'", "").ok().starts_with("0 created, 0 changed"));
    let changed = format!("headers.X-Key = 'hush2'\nsecret = 'whsec_{}'", "hush".repeat(8));
    assert!(run(&changed, "--dry-run --json").ok().contains("webhook.secret"));
    assert!(run(&changed, "").ok().contains("webhook.headers.X-Key: \"(secret)\" -> \"(secret)\""));
    assert!(run(&changed, "").ok().starts_with("0 created, 0 changed"));
    for bad in ["secret = hush", "headers = 'X-Key: hush'", "secret = 'hush'"] {
        run(bad, "").fails(2, "nothing was applied");
    }
}

#[test]
fn a_change_that_comes_between_is_not_overwritten() {
    let broker = Broker::start();
    broker.ok("group set t g");
    fs::write(broker.path("laterq.toml"), "[topics.t.groups.g]\nlease = '1m'").unwrap();
    let mut other = broker.command("group set t g --max-attempts 3", &[]);
    let mut command = through(&broker.url, "apply laterq.toml", move |line| {
        line.starts_with("PUT").then(|| finish(&mut other, b"").ok()).and(None)
    });
    finish(command.current_dir(broker.folder.path()), b"").fails(1, "changed it meanwhile");
    let group = broker.json("group show t g");
    assert_eq!(json!([group["lease"], group["max_attempts"]]), json!(["30s", 3]));
}
