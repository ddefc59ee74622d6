//! export, and what import does once a file has passed its check.

use std::process::Stdio;

use serde_json::json;

use crate::support::{Broker, column};

#[test]
fn export_piped_to_import_copies_scheduled_messages_exactly() {
    let (from, to) = (Broker::start(), Broker::start());
    let rows = [
        r#"{"body":{"zz":9007199254740993, "a":[1.10]},"key":" a ","due_at":"2027-02-01T00:00:00.001Z"}"#,
        r#"{"body":null,"key":"=\"007\"","tag":"订单","order_key":"o","tenant":"店","priority":9,"due_at":"2027-02-02T00:00:00.000Z"}"#,
        r#"{"body":"two\nlines","headers":{"b":"1","a":""},"due_at":"2027-02-03T00:00:00.000Z"}"#,
        r#"{"body_base64":"AP8=","due_at":"2027-02-04T00:00:00.000Z","expires_after":"1h 1ms"}"#,
        r#"{"body_json":"{\r\n\t\"a\": 1\n}","due_at":"2027-02-05T00:00:00.000Z"}"#,
    ];
    let rows = rows.join("\n") + "\n";
    from.pipe(&rows, "import t -").ok();
    from.ok("send t already-due");
    from.ok("send t --key gone --in 1h");
    from.ok("cancel t --key gone");

    let mut export = from.command("export t", &[]).stdout(Stdio::piped()).spawn().unwrap();
    let import = to.command("import copy -", &[]).stdin(export.stdout.take().unwrap()).output();
    assert_eq!(import.unwrap().stdout, b"Imported 5 messages into copy\n");
    assert!(export.wait().unwrap().success());

    assert_eq!(to.ok("export copy"), rows);
    to.ok("clock set 2027-02-05T00:00:00Z");
    assert!(to.ok("recv copy --wait 0s --exec cat").ends_with("two\nlines{\r\n\t\"a\": 1\n}"));
}

#[test]
fn an_empty_export_imports_as_nothing() {
    let broker = Broker::start();
    broker.ok("topic set t");
    let imported = broker.pipe(broker.ok("export t"), "import copy -").ok();
    assert_eq!(imported, "Imported 0 messages into copy\n");
}

#[test]
fn more_bytes_than_one_request_holds_are_split() {
    let broker = Broker::start_with(&["--max-request-size", "2MiB", "--max-body-size", "1MiB"]);
    let row = format!("{{\"delay\":\"1h\",\"body\":\"{}\"}}\n", "x".repeat(400_000));
    broker.pipe(row.repeat(7), "import t -").ok();
    assert_eq!(broker.json("topic show t")["scheduled"], 7);
}

#[test]
fn a_failure_midway_says_how_far_it_got_and_how_to_go_on() {
    let broker = Broker::start_with(&["--max-key-size", "32"]);
    let too_long = "d".repeat(33);
    let rows = format!("key,delay\na,1h\nb,1h\n\nc,1h\n{too_long},1h\ne,1h\n");
    let stopped = broker.pipe(&rows, "import t - --batch 2 --json");
    let stopped = stopped.fails(2, "after 2 of 5 messages").fails(2, "--from-line 5");
    let tally: serde_json::Value = stopped.stdout.parse().unwrap();
    let progress = ["imported", "next_line", "unknown_until_line"].map(|name| &tally[name]);
    assert_eq!(json!(progress), json!([2, 5, null]));

    broker.pipe(rows.replace(&too_long, "d"), "import t - --from-line 5").ok();
    assert_eq!(column(&broker.json("list t")["messages"], "key"), json!(["a", "b", "c", "d", "e"]));
}

#[test]
fn an_import_that_is_run_again_stores_nothing_twice_unless_asked_to() {
    let broker = Broker::start();
    let scheduled = || broker.json("topic show t")["scheduled"].clone();
    let rows = "key,delay\na,1d\na,1d\nb,1d\n";
    broker.pipe(rows, "import t - --from-line 3").ok();
    assert_eq!(broker.pipe(rows, "import t -").ok(), "Imported 1 message into t, 2 already sent\n");

    broker.ok("clock advance 59m");
    let repeat = broker.pipe("Delay;Key\n\n1d;a\n1d;a\n1d;b\n", "import t - --batch 2");
    assert!(
        repeat.stderr.contains("3 messages a second time. To do so, add --again"),
        "{repeat:?}"
    );
    assert_eq!(repeat.ok(), "Imported 0 messages into t, 3 already sent\n");
    assert_eq!(scheduled(), 3);

    broker.pipe(rows, "import t - --again").ok();
    assert_eq!(scheduled(), 6);
    broker.ok("clock advance 2m");
    broker.pipe(rows, "import t -").ok();
    assert_eq!(scheduled(), 9);
}

#[test]
fn a_row_that_two_files_share_is_stored_twice_unless_it_has_its_own_dedup_id() {
    let broker = Broker::start();
    let rows = "key,delay,dedup_id\na,1d,\nb,1d,mine\n";
    broker.pipe(rows, "import t -").ok();
    let other = broker.pipe(format!("{rows}c,1d,\n"), "import t -");
    assert_eq!(other.stderr, "");
    assert_eq!(other.ok(), "Imported 2 messages into t, 1 already sent\n");
}

#[test]
fn raised_limits_are_left_to_the_server_on_request() {
    let broker = Broker::start_with(&["--max-key-size", "1000"]);
    let rows = format!("key\n{}\n", "k".repeat(600));
    broker.pipe(&rows, "import t -").fails(2, "line 2: key");
    broker.pipe(&rows, "import t - --no-limits").ok();
}
