//! send, list, show, cancel and reschedule, and what all client commands share.

use serde_json::json;

use crate::support::{Broker, closed_pipe, column, finish, laterq};

#[test]
fn a_sent_message_is_listed_and_shown() {
    let broker = Broker::start();
    let flags = "--key A-1 --tag timeout --header trace=a=b --expires-after 5m";
    let local = ["--at", "2027-03-01 09:00", "--time-zone", "Asia/Shanghai", "--json"];
    let sent = broker.run_with(&format!("send orders close {flags}"), &local).ok();
    let sent: serde_json::Value = serde_json::from_str(&sent).unwrap();
    assert_eq!(sent["due_at"], "2027-03-01T01:00:00.000Z");
    let id = sent["id"].as_str().unwrap();

    let table = broker.ok("list orders");
    let row: Vec<_> = table.lines().nth(1).unwrap().split_whitespace().collect();
    assert_eq!(row, [id, "2027-03-01T01:00:00.000Z", "scheduled", "A-1", "timeout", "close"]);
    let shown = broker.json(&format!("show orders {id}"));
    assert_eq!(
        [&shown["headers"], &shown["expires_after"]],
        [&json!({"trace": "a=b"}), &json!("5m")]
    );
    assert!(broker.ok(&format!("show orders {id}")).contains("trace=a=b"));
}

#[test]
fn a_body_is_text_unless_its_type_is_named() {
    let broker = Broker::start();
    broker.ok("send t [1]");
    broker.ok("send t [1] --body-type json");
    broker.ok("send t");
    broker.pipe([0, 255], "send t - --body-type binary").ok();
    let listed = &broker.json("list t")["messages"];
    assert_eq!(column(listed, "body"), json!(["[1]", [1], "", null]));
    assert_eq!(listed[3]["body_base64"], "AP8=");

    broker.pipe([255], "send t -").fails(2, "--body-type binary");
    broker.run("send t [1 --body-type json").fails(2, "body: not JSON");
}

#[test]
fn repeats_are_reported_by_their_outcome() {
    let broker = Broker::start();
    let outcome = |flags| broker.json(&format!("send t --in 1h --key k {flags}"))["outcome"].take();
    assert_eq!(outcome("--dedup-id 1 --spread 1m"), "created");
    assert_eq!(outcome("--dedup-id 1"), "duplicate");
    assert_eq!(outcome("--if-exists replace"), "replaced");
}

#[test]
fn lists_are_filtered_and_paged() {
    let broker = Broker::start();
    let rows: String = (0..1205).map(|n| format!("{{\"body\":{n},\"delay\":\"1h\"}}\n")).collect();
    broker.pipe(rows, "import t -").ok();
    broker.ok("send t now --tag urgent");

    let first = broker.json("list t --state scheduled --limit 2");
    assert_eq!(column(&first["messages"], "body"), json!([0, 1]));
    let cursor = first["next"].as_str().unwrap();
    let rest = broker.json(&format!("list t --state scheduled --all --cursor {cursor}"));
    assert_eq!(column(&rest["messages"], "body"), (2..1205).collect::<serde_json::Value>());
    assert_eq!(rest["next"], json!(null));

    assert_eq!(column(&broker.json("list t --tag urgent")["messages"], "body"), json!(["now"]));
    assert_eq!(broker.json("list t --key none"), json!({"messages": [], "next": null}));
    assert!(broker.run("list t").stderr.contains("--all"));
}

#[test]
fn cancel_and_reschedule_exit_with_their_outcome() {
    let broker = Broker::start();
    broker.ok("send t --key paid --in 30m");
    broker.ok("send t --key late");

    let moved = broker.json("reschedule t --key paid --at 2027-02-01T00:00:00Z");
    assert_eq!(moved["messages"][0]["due_at"], "2027-02-01T00:00:00.000Z");
    broker.run("reschedule t --key late --in 1h").fails(4, "too late");
    broker.run("reschedule t --key paid").fails(2, "--in");

    assert!(broker.ok("cancel t --key paid").ends_with("1 cancelled, 0 too late\n"));
    assert!(broker.ok("cancel t --key paid").contains("already_cancelled"));
    broker.run("cancel t --key nobody").fails(3, "no message matched");
    broker.run("cancel t --key late").fails(4, "too late");
    broker.ok("cancel t --key late --force");
    assert_eq!(broker.ok("list t"), "No messages\n");
}

#[test]
fn control_characters_never_reach_the_terminal() {
    let broker = Broker::start();
    let text = "a\x1b[2J\u{9b}b";
    let header = format!("h={text}");
    broker.run_with("send t", &[text, "--key", text, "--tag", text, "--header", &header]).ok();
    let id = broker.json("list t")["messages"][0]["id"].as_str().unwrap().to_owned();
    for command in ["list t", &format!("show t {id}"), "recv t --count 1"] {
        let shown = broker.ok(command);
        assert!(shown.contains(r"a\u{1b}[2J\u{9b}b"), "{shown}");
        assert!(!shown.contains(['\x1b', '\u{9b}']), "{shown:?}");
    }
}

#[test]
fn mistakes_name_their_fix() {
    let broker = Broker::start();
    broker.run("send t --in 5000").fails(2, "\"5000ms\"");
    broker.run("send t --at 2027-03-01T09:00").fails(2, "--time-zone");
    broker.run("send t --in 1m --at 2027-03-01T09:00Z").fails(2, "cannot be used with");
    broker.run("send a/b").fails(2, "topic: ");
    broker.run("list t").fails(3, "does not exist");
}

#[test]
fn an_absent_server_is_explained() {
    // Bound but not listening: the port refuses connections, and no other test can take it.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let url = format!("http://{}", socket.local_addr().unwrap());
    for command in [&["topic", "list"][..], &["recv", "t"], &["import", "t", "-"], &["bench"]] {
        let run = finish(laterq(command).env("LATERQ_URL", &url), b"");
        run.fails(5, &url).fails(5, "`laterq serve`");
    }
}

#[test]
fn a_closed_pipe_ends_a_command_quietly() {
    let broker = Broker::start();
    broker.ok("send t --in 1h");
    for words in ["list t", "list t --json", "export t", "topic forecast t", "completions bash"] {
        let output = broker.command(words, &[]).stdout(closed_pipe()).output().unwrap();
        assert_eq!((output.status.code(), &output.stderr[..]), (Some(141), &b""[..]), "{words}");
    }
}
