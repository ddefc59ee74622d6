//! Moves that are killed, raced and called off.

use std::process::Stdio;
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Mutex};

use laterq_client::{Client, Receive};
use serde_json::{Value, json};

use super::{fill, listed, moving, run_move};
use crate::proxy::before;
use crate::support::{Broker, Process, column, finish, laterq};

/// Its requests are small, so a few messages take several.
fn narrow() -> Broker {
    Broker::start_with(&["--max-request-size", "8KiB", "--max-body-size", "4KiB"])
}

/// A mover whose requests pass one gate.
struct Gated {
    process: Process,
    arrived: Receiver<()>,
    go_on: Sender<()>,
}

impl Gated {
    /// It stands still before the first request for which `stops` holds, or else has ended.
    fn start(
        old: &Broker,
        new: &Broker,
        topic: &str,
        stops: impl FnMut(&str) -> bool + Send + 'static,
    ) -> Self {
        let ((arrive, arrived), (go_on, let_through)) = (mpsc::channel(), mpsc::channel());
        let gate = Arc::new(Mutex::new((stops, Some(let_through))));
        let [from, to] = [old, new].map(|broker| {
            let (gate, arrive) = (gate.clone(), arrive.clone());
            before(&broker.url, move |line| {
                let (stops, let_through) = &mut *gate.lock().unwrap();
                let let_through = let_through.take_if(|_| stops(line))?;
                arrive.send(()).unwrap();
                let_through.recv().err().map(|_| "400 Bad Request\r\n\r\n".to_owned())
            })
        });
        let mut command = laterq(&["move", topic, "--url", &from, "--to", &to]);
        Self { process: Process::start(command.stderr(Stdio::null())), arrived, go_on }
    }

    fn stopped_before(old: &Broker, new: &Broker, request: &'static str, nth: usize) -> Self {
        let mut seen = 0;
        let gated = Self::start(old, new, "t", move |line| {
            seen += usize::from(line.contains(request));
            seen == nth
        });
        gated.arrived.recv().unwrap();
        gated
    }

    fn finish(mut self) -> Option<i32> {
        self.go_on.send(()).unwrap();
        self.process.wait()
    }
}

#[test]
fn a_move_that_is_killed_before_any_request_goes_on_when_run_again() {
    let (old, new) = (Broker::start(), narrow());
    let prepare = |topic: &str| {
        fill(&old, topic, 5, 3000);
        old.ok(&format!("schedule set {topic} s --every 1d"));
    };
    prepare("counted");
    let (count, counted) = mpsc::channel();
    let mut whole = Gated::start(&old, &new, "counted", move |_| count.send(()).is_err());
    assert_eq!(whole.process.wait(), Some(0));

    // The last few requests are the ones that change anything.
    let requests = counted.try_iter().count();
    for allowed in requests - 14..requests {
        let (topic, mut seen) = (format!("t{allowed}"), 0);
        prepare(&topic);
        let messages = listed(&old, &topic);
        let mut gated = Gated::start(&old, &new, &topic, move |_| {
            seen += 1;
            seen > allowed
        });
        gated.arrived.recv().unwrap();
        gated.process.kill();
        drop(gated);
        if allowed == requests - 14 {
            assert_eq!((moving(&old, &topic), moving(&new, &topic)), (Value::Null, Value::Null));
        }

        assert_eq!(run_move(&old, &new, &topic).ok(), format!("Moved {topic}: 5 messages\n"));
        assert_eq!(listed(&new, &topic), messages);
        new.ok(&format!("schedule show {topic} s"));
        assert_eq!((moving(&old, &topic), moving(&new, &topic)), (json!("leaving"), Value::Null));
    }
}

#[test]
fn a_long_copy_goes_on_where_it_was_after_all_three_are_killed() {
    let (mut old, mut new) = (Broker::start(), Broker::start());
    fill(&old, "t", 40, 200_000);
    let messages = listed(&old, "t");
    Gated::stopped_before(&old, &new, "/restore", 3).process.kill();
    for broker in [&mut old, &mut new] {
        broker.process.kill();
        broker.start_again();
    }
    new.run("send t").fails(1, "laterq move");
    old.run("cancel t --key 0").fails(1, "laterq move");

    let resumed = run_move(&old, &new, "").fails(0, "t: going on after ");
    assert_eq!(resumed.stdout, "Moved t: 40 messages\n");
    assert!(listed(&new, "t") == messages);
}

#[test]
fn a_second_mover_that_wakes_late_revives_nothing() {
    for (request, nth) in [("/restore", 1), ("/restore", 2), ("/dump", 1)] {
        let (old, new) = (Broker::start(), narrow());
        fill(&old, "t", 5, 3000);
        let slow = Gated::stopped_before(&old, &new, request, nth);
        run_move(&old, &new, "").ok();
        new.ok("cancel t --key-prefix 0");
        new.ok("clock advance 31d");
        new.ok("cancel t --force --key 1 --key 2 --key 3");
        assert_eq!(slow.finish(), Some(0));
        assert_eq!(column(&listed(&new, "t"), "key"), json!(["4"]));
    }
}

#[test]
fn a_move_that_is_called_off_cannot_finish_and_a_later_one_starts_afresh() {
    let (old, mut new) = (Broker::start(), narrow());
    fill(&old, "t", 5, 3000);
    let slow = Gated::stopped_before(&old, &new, "/restore", 2);
    assert_eq!(run_move(&old, &new, "--call-off").ok(), "Called off the move of t\n");
    assert_eq!(new.ok("topic list"), "No topics\n");
    assert_eq!(slow.finish(), Some(1));
    old.ok("cancel t --key 0");

    // This time the new server is away, and keeps its partial copy.
    Gated::stopped_before(&old, &new, "/restore", 2).process.kill();
    new.process.kill();
    let away = before(&old.url, |_| Some("502 Bad Gateway\r\n\r\n".to_owned()));
    old.run(&format!("move --to {away} --call-off")).fails(0, "without the new server");
    old.ok("cancel t --key 1");
    new.start_again();
    assert_eq!(moving(&new, "t"), "arriving");

    run_move(&old, &new, "").ok();
    assert_eq!(column(&listed(&new, "t"), "key"), json!(["2", "3", "4"]));
}

#[test]
fn a_finished_move_is_undone_only_by_force_and_without_its_copy() {
    let (old, new, third) = (Broker::start(), Broker::start(), Broker::start());
    old.ok("send t hello");
    run_move(&old, &new, "").ok();
    for target in [&new, &third] {
        run_move(&old, target, "--call-off").fails(4, "too late for t");
    }
    run_move(&old, &third, "").fails(2, "was moved to another server");
    run_move(&old, &new, "--call-off --force").fails(2, "required");
    run_move(&old, &new, "t --call-off --force").fails(2, "delete it there");
    assert_eq!(
        (moving(&old, "t"), third.ok("topic list")),
        (json!("leaving"), "No topics\n".into())
    );

    new.ok("topic delete t");
    run_move(&old, &new, "t --call-off --force").ok();
    assert_eq!(old.ok("recv t --wait 0s"), "hello\n");
}

#[tokio::test]
async fn it_waits_for_leases_so_that_what_is_acked_does_not_come_again() {
    let (old, new) = (Broker::start(), Broker::start());
    let mut receipts = Vec::new();
    for topic in ["t", "u"] {
        old.ok(&format!("send {topic} {topic}"));
        let group = Client::new(&old.url).unwrap().topic(topic).group("default");
        let delivery = group.receive(Receive::new().lease("12h")).await.unwrap().remove(0);
        receipts.push((group, delivery.receipt));
    }
    // Its look at the groups, at the settings, and two at the leases.
    let waiting = Gated::stopped_before(&old, &new, "GET /v1/topics/t ", 4);
    assert_eq!(moving(&old, "t"), "leaving");
    assert_eq!(receipts[0].0.ack([&receipts[0].1]).await.unwrap().done, 1);
    assert_eq!(waiting.finish(), Some(0));

    let impatient = &mut old.command("move u --wait 0s --to", &[&new.url]);
    finish(impatient, b"").fails(0, "going on with 1 leased message");
    assert_eq!(new.ok("recv u --wait 0s"), "");
    new.ok("clock advance 13h");
    assert_eq!(new.ok("recv t --wait 0s") + &new.ok("recv u --wait 0s"), "u\n");
}

#[test]
fn ticks_that_fall_due_during_a_move_come_once_and_from_the_new_server() {
    let (old, new) = (Broker::start(), Broker::start());
    for topic in ["t", "other"] {
        old.ok(&format!("schedule set {topic} s tick --every 1d --missed all"));
    }
    old.ok("clock advance 25h");
    let gated = Gated::stopped_before(&old, &new, "/restore", 1);
    for broker in [&old, &new] {
        broker.ok("clock set 2027-01-04T12:00:00Z");
    }
    assert_eq!(gated.finish(), Some(0));
    assert_eq!(new.ok("recv t --count 3"), "tick\n".repeat(3));
    let fired =
        |broker: &Broker, topic| broker.json(&format!("schedule show {topic} s"))["fired"].take();
    assert_eq!([fired(&new, "t"), fired(&old, "t"), fired(&old, "other")], [3, 1, 3]);
}
