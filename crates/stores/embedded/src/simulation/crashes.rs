//! Single crashes at chosen moments. The log is written only while a call waits for it.

use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use laterq_core::*;

use super::clients::TOPIC;
use super::process::{Process, Work};
use super::world::World;
use crate::queue::HORIZON_MS;

const GROUP: &str = "workers";
const DELAY_MS: i64 = 60_000;

#[test]
fn what_was_handed_out_or_too_late_stays_so_after_a_crash_with_the_clock_put_back() {
    for is_handed_out in [true, false] {
        let (world, mut process) = start();
        let published_at = world.now();
        publish(&process, "K", published_at + DELAY_MS);
        world.clock.advance(DELAY_MS);
        if is_handed_out {
            assert_eq!(receive(&process).deliveries.len(), 1);
        } else {
            assert_eq!(cancel(&process, "K").too_late, 1);
        }
        world.clock.set(published_at);
        for _ in 0..2 {
            process = crash(&world, process);
            assert_eq!(cancel(&process, "K").too_late, 1);
        }
    }
}

#[test]
fn the_horizon_spares_a_hand_out_the_sync_and_makes_nothing_early() {
    let (world, mut process) = start();
    let (published_at, due_at) = (world.now(), world.now() + DELAY_MS);
    publish(&process, "K", due_at);
    publish(&process, "past the horizon", due_at + HORIZON_MS);
    while world.now() < due_at {
        let next_at = receive(&process).next_at.unwrap();
        process.work(Work::Log);
        world.clock.set(next_at);
    }
    let received = at_once(process.store.receive(TOPIC, GROUP, Receive::up_to(9)));
    assert_eq!(received.expect("no sync is awaited").unwrap().deliveries.len(), 1);

    world.clock.set(published_at);
    process = crash(&world, process);
    publish(&process, "newcomer", due_at);
    process = crash(&world, process);
    assert_eq!(cancel(&process, "K").too_late, 1);
    assert_eq!(cancel(&process, "newcomer").changed, 1);
    assert_eq!(cancel(&process, "past the horizon").changed, 1);
    world.clock.set(due_at - 1);
    assert_eq!(receive(&process).deliveries, []);
    world.clock.set(due_at);
    assert_eq!(receive(&process).deliveries.len(), 1);
}

#[test]
fn an_idle_topic_writes_nothing() {
    let (world, process) = start();
    publish(&process, "K", world.now() + 100 * DELAY_MS);
    process.wait_for(process.store.steer_group(TOPIC, GROUP, Steer::Pause)).unwrap();
    for _ in 0..10 {
        world.clock.advance(DELAY_MS);
        assert!(at_once(process.store.topic(TOPIC)).is_some());
        assert!(at_once(process.store.receive(TOPIC, GROUP, Receive::up_to(9))).is_some());
        assert!(!process.has_unsynced_commits());
    }
}

#[test]
fn the_next_message_of_a_key_waits_for_the_sync_of_the_ack() {
    for is_queued_first in [true, false] {
        let (world, process) = start();
        publish(&process, "K", world.now());
        if is_queued_first {
            publish(&process, "K", world.now());
        }
        let first = receive(&process).deliveries.remove(0);
        if !is_queued_first {
            publish(&process, "K", world.now());
        }
        let ack = process.store.settle(TOPIC, GROUP, vec![first.receipt], &Settlement::Ack);
        assert_eq!(at_once(ack), None);
        let second = receive(&process).deliveries.remove(0);

        let process = crash(&world, process);
        assert_eq!(receive(&process).deliveries.remove(0).message, second.message);
    }
}

#[test]
fn a_reply_that_writes_nothing_waits_for_the_write_that_it_reports() {
    let (world, process) = start();
    let store = &process.store;
    let message =
        NewMessage { dedup_id: Some("once".into()), ..message("K", world.now() + DELAY_MS) };
    let kept = NewMessage { dedup_id: None, if_exists: IfExists::Keep, ..message.clone() };
    for message in [message.clone(), message, kept] {
        assert_eq!(at_once(store.publish(TOPIC, vec![message], false)), None);
    }
    process.work(Work::Log);
    for _ in 0..2 {
        assert_eq!(at_once(store.cancel(TOPIC, &by_key("K"), false)), None);
    }
    process.work(Work::Log);
    for _ in 0..2 {
        assert_eq!(at_once(store.save_checkpoint(TOPIC, "c", Checkpoint::default(), vec![])), None);
    }
    process.work(Work::Log);
    for _ in 0..2 {
        assert_eq!(at_once(store.delete_topic(TOPIC)), None);
        assert_eq!(at_once(store.topic(TOPIC)), None);
    }
}

fn start() -> (World, Arc<Process>) {
    let mut world = World::new(1);
    world.options.memtable_bytes = 1 << 20;
    let process = world.set_up();
    let settings = GroupSettings { ordered: true, ..Default::default() };
    process.wait_for(process.store.put_group(TOPIC, GROUP, settings)).unwrap();
    (world, process)
}

pub(super) fn crash(world: &World, process: Arc<Process>) -> Arc<Process> {
    drop(process);
    world.disk.state().lose_power();
    Process::start(&world.disk, &world.options, &world.clients).unwrap()
}

/// The reply, unless the call waits. It is then abandoned.
pub(super) fn at_once<T>(call: impl Future<Output = T>) -> Option<T> {
    match pin!(call).poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(reply) => Some(reply),
        Poll::Pending => None,
    }
}

fn message(key: &str, due_at: Millis) -> NewMessage {
    let content = Content { key: Some(key.into()), ..Default::default() };
    NewMessage { content, created_at: due_at, due_at, ..Default::default() }
}

fn by_key(key: &str) -> Selection {
    Selection { by: SelectBy::Keys(vec![key.into()]), tag: None }
}

fn publish(process: &Process, key: &str, due_at: Millis) {
    process.wait_for(process.store.publish(TOPIC, vec![message(key, due_at)], false)).unwrap();
}

fn receive(process: &Process) -> Received {
    process.wait_for(process.store.receive(TOPIC, GROUP, Receive::up_to(9))).unwrap()
}

fn cancel(process: &Process, key: &str) -> ChangeReport {
    process.wait_for(process.store.cancel(TOPIC, &by_key(key), false)).unwrap()
}
