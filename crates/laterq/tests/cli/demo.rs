//! `laterq demo`.

use serde_json::{Value, json};

use crate::support::{Broker, Process, column, finish, laterq};

#[test]
fn the_demo_has_a_story_to_tell_and_leaves_nothing_behind() {
    let folder = tempfile::tempdir().unwrap();
    let mut process = Process::start(laterq(&["demo"]).env("TMPDIR", folder.path()));
    let line = process.next_line();
    let url = line.strip_prefix("The console is at ").unwrap().to_owned();
    let mut demo = Broker { url, process, folder };
    let entries = |demo: &Broker| demo.folder.path().read_dir().unwrap().count();
    assert_eq!(entries(&demo), 1);

    let topics = column(&demo.json("topic list")["topics"], "name");
    assert_eq!(topics, json!(["notifications", "orders", "payments", "reports"]));
    let states = |key| column(&demo.json(&format!("list orders --key {key}"))["messages"], "state");
    assert_eq!(states("A-1001"), json!(["due", "due"]));
    assert_eq!(states("A-1002"), json!(["cancelled", "cancelled"]));
    let dead = demo.json("dead list orders --group restock --key A-1001");
    assert_eq!(column(&dead["messages"], "reason"), json!(["attempts"]));
    assert_eq!(demo.json("schedule list reports")["schedules"].as_array().unwrap().len(), 2);
    let forecast = demo.json("topic forecast notifications --span 26h");
    let count = |bucket: &Value| bucket["count"].as_u64().unwrap();
    assert!(forecast["buckets"].as_array().unwrap().iter().any(|bucket| count(bucket) > 1500));

    // Only the live traffic makes these.
    demo.ok("group set payments watcher --start now --tags capture");
    assert!(demo.ok("recv payments --group watcher --count 1").contains("total_cents"));

    demo.process.signal("INT");
    assert_eq!(demo.process.wait(), Some(0));
    assert_eq!(entries(&demo), 0);
}

#[test]
fn the_demo_serves_only_its_own_machine() {
    finish(&mut laterq(&["demo", "--listen", "0.0.0.0:0"]), b"").fails(2, "loopback");
}
