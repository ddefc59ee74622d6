//! `laterq export` piped to `laterq import`, from store to store.

use std::process::{Command, Stdio};

use laterq_services::{Laterq, redis, tools};

use crate::support::{DATABASE_URL, unused_name};

#[test]
#[ignore = "needs PostgreSQL and the laterq binary"]
fn messages_go_from_the_embedded_store_to_postgres_and_back() {
    travel([Laterq::start(&[]).unwrap(), on_postgres(), Laterq::start(&[]).unwrap()]);
}

#[test]
#[ignore = "needs PostgreSQL, Redis and the laterq binary"]
fn messages_go_from_postgres_to_redis_and_back() {
    let redis = redis::Server::start("").unwrap();
    travel([on_postgres(), Laterq::start(&["--store", &redis.url()]).unwrap(), on_postgres()]);
}

/// More than a page of messages must arrive at each stop with every field and due time.
fn travel(stops: [Laterq; 3]) {
    let line = |n: u64| {
        let delay_ms = 3_600_000 + n * 7_919 % 600 * 86_400_001;
        format!(
            r#"{{"body":{{"n":{n}}},"key":"订单\u0000{n}","tag":"t","headers":{{"h":"{n}"}},"delay_ms":{delay_ms}}}"#
        ) + "\n"
    };
    let file = stops[0].folder().join("messages.jsonl");
    std::fs::write(&file, (0..1_200).map(line).collect::<String>()).unwrap();
    tools::output(command(&stops[0], "import").arg(file)).unwrap();
    let exported = |node| {
        let text = tools::output(&mut command(node, "export")).unwrap();
        let mut lines: Vec<_> = text.lines().map(str::to_owned).collect();
        lines.sort();
        lines
    };
    let original = exported(&stops[0]);
    assert!(original.len() == 1_200 && original.iter().all(|line| line.contains("\"due_at\"")));
    for [from, to] in stops.array_windows() {
        let mut export =
            command(from, "export").stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let import = command(to, "import").arg("-").stdin(export.stdout.take().unwrap()).output();
        assert!(export.wait().unwrap().success() && import.unwrap().status.success());
        assert!(exported(to) == original, "the messages differ");
    }
}

fn on_postgres() -> Laterq {
    Laterq::start(&["--store", &format!("{}?schema={}", *DATABASE_URL, unused_name())]).unwrap()
}

fn command(node: &Laterq, verb: &str) -> Command {
    let mut command = Laterq::command().unwrap();
    command.args([verb, "orders", "--url", &node.url()]);
    command
}
