use std::sync::mpsc;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::proxy::through;
use crate::support::{Broker, Process, closed_pipe, column, finish};

#[test]
fn it_prints_and_acks_no_more_than_its_count() {
    let broker = Broker::start();
    broker.pipe("body,delay\none,30m\ntwo,30m\nthree,30m\n", "import t -").ok();
    assert_eq!(broker.ok("recv t --wait 0s"), "");
    broker.ok("clock advance 30m");

    assert_eq!(broker.ok("recv t --count 2"), "one\ntwo\n");
    let group = broker.json("group show t default");
    assert_eq!([&group["ready"], &group["leased"]], [1, 0]);
    let short = broker.run("recv t --count 2 --wait 0s").fails(7, "1 of 2 messages");
    assert_eq!(short.stdout, "three\n");
    assert_eq!(broker.ok("recv t --group other --wait 0s"), "one\ntwo\nthree\n");
}

#[test]
fn json_is_one_delivery_a_line() {
    let broker = Broker::start();
    broker.pipe("{\n\"a\": 1\n}", "send t - --body-type json").ok();
    broker.pipe("two\nlines", "send t -").ok();
    let printed = broker.ok("recv t --count 2 --json");
    let lines: Value = printed.lines().map(|line| line.parse::<Value>().unwrap()).collect();
    assert_eq!(column(&lines, "body"), json!([{"a": 1}, "two\nlines"]));
}

#[test]
fn odd_json_is_printed_as_it_was_sent() {
    let broker = Broker::start();
    let deep = "[".repeat(100_000) + &"]".repeat(100_000);
    let bodies = ["9".repeat(5000), deep, r#"["\ud800"]"#.to_owned(), "7".to_owned()];
    for body in &bodies {
        broker.pipe(body, "send t - --body-type json").ok();
    }
    assert!(broker.ok("recv t --count 4").lines().eq(&bodies));
    let lines = broker.ok("recv t --group other --count 4 --json");
    assert!(lines.lines().zip(&bodies).all(|(line, body)| line.contains(body)));
}

#[test]
fn once_running_it_outlasts_refusals_and_says_why() {
    let broker = Broker::start();
    broker.pipe("body\none\ntwo\n", "import t -").ok();
    let page = "404 Not Found\r\n\r\n<html>";
    let token = "401 Unauthorized\r\n\r\n\
                 {\"status\": 401, \"code\": \"unauthorized\", \"detail\": \"no such token\"}";
    // Two receives and their acks, each refused before it is passed on.
    let mut replies = [page, "", token, "", token, page, "", page].into_iter();
    let mut recv = through(&broker.url, "recv t --count 2 --exec cat", move |line| {
        let counts = line.contains("/receive ") || line.contains("/ack ");
        counts.then(|| replies.next())?.filter(|reply| !reply.is_empty()).map(str::to_owned)
    });
    let run = finish(&mut recv, b"").fails(0, "no such token; trying again");
    assert_eq!(run.stdout, "onetwo");
    assert_eq!(broker.json("group show t default")["leased"], 0);
}

#[test]
fn it_waits_out_a_retry_after() {
    let broker = Broker::start();
    broker.ok("send t");
    let (arrived, arrivals) = mpsc::channel();
    let mut busy = Some("429 Too Many Requests\r\nretry-after: 2\r\n\r\n".to_owned());
    let mut recv = through(&broker.url, "recv t --count 1", move |line| {
        line.contains("/receive ").then(|| arrived.send(Instant::now()))?.ok().and(busy.take())
    });
    finish(&mut recv, b"").ok();
    let arrivals: Vec<_> = arrivals.try_iter().collect();
    assert!(arrivals[1] - arrivals[0] >= Duration::from_secs(2));
}

#[test]
fn what_cannot_be_printed_is_handed_back_with_no_attempt_spent() {
    let broker = Broker::start();
    broker.ok("send t precious");
    let status = broker.command("recv t", &[]).stdout(closed_pipe()).status().unwrap();
    assert_eq!(status.code(), Some(141));
    let again = broker.json("recv t --count 1 --wait 0s");
    assert_eq!([&again["body"], &again["attempt"]], [&json!("precious"), &json!(1)]);
}

#[test]
fn a_signal_ends_it_with_everything_printed_acked() {
    let broker = Broker::start();
    let mut recv = Process::start(&mut broker.command("recv t", &[]));
    broker.ok("send t hello");
    assert_eq!(recv.next_line(), "hello");
    recv.signal("INT");
    assert_eq!(recv.wait(), Some(0));
    let group = broker.json("group show t default");
    assert_eq!([&group["ready"], &group["leased"]], [0, 0]);
}

#[test]
fn exec_gets_the_body_and_metadata_as_data() {
    let broker = Broker::start();
    let text = "$(echo run); `echo run` '\"";
    broker.run_with("send t --header h=v", &[text, "--key", text]).ok();
    let script = r#"cat; printf '|%s' "$LATERQ_KEY" "$LATERQ_ATTEMPT" "$LATERQ_HEADERS""#;
    let printed = broker.run_with("recv t --count 1 --exec", &[script]).ok();
    assert_eq!(printed, format!("{text}|{text}|1|{{\"h\":\"v\"}}"));
    assert_eq!(broker.json("group show t default")["leased"], 0);
}

#[test]
fn exec_need_not_read_a_large_body() {
    let broker = Broker::start();
    broker.pipe("x".repeat(1 << 20), "send t -").ok();
    let run = broker.run("recv t --count 1 --exec true");
    assert_eq!((run.code, run.stderr.as_str()), (Some(0), ""));
}

#[test]
fn a_failed_command_is_a_nack() {
    let broker = Broker::start();
    broker.ok("group set t default --max-attempts 2 --backoff 0s");
    broker.ok("send t");
    broker.run_with("recv t --count 2 --exec", &["exit 3"]).fails(0, "attempt 2");
    let dead = &broker.json("dead list t")["messages"][0];
    assert_eq!(dead["error"], "the command failed (exit status: 3)");
}

#[test]
fn a_running_command_keeps_its_lease() {
    let broker = Broker::start();
    broker.ok("group set t default --lease 1s --backoff 1h");
    let id = broker.json("send t")["id"].as_str().unwrap().to_owned();
    let state = || broker.json(&format!("show t {id}"))["groups"][0]["state"].take();
    let script = "echo started; while [ -d data ] && [ ! -e done ]; do sleep 0.05; done";
    let mut recv = Process::start(&mut broker.command("recv t --count 1 --exec", &[script]));
    assert_eq!(recv.next_line(), "started");

    // This ends the lease, which nothing but an extension can bring back.
    broker.ok("clock advance 1m");
    assert!((0..2000).any(|_| state() == "leased"), "the lease was never extended");
    std::fs::write(broker.folder.path().join("done"), "").unwrap();
    assert_eq!(recv.wait(), Some(0));
    assert_eq!(state(), "done");
}

#[test]
fn a_command_that_outlasts_the_groups_timeout_is_killed() {
    let broker = Broker::start();
    broker.ok("group set t default --timeout 200ms --max-attempts 1");
    broker.ok("send t");
    let script = "while [ -d data ]; do sleep 0.05; done";
    broker.run_with("recv t --count 1 --exec", &[script]).fails(0, "past the group's timeout");
    assert_eq!(broker.json("group show t default")["dead"], 1);
}
