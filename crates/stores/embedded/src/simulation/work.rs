//! How much work a request causes, and whom it holds up. Work is counted in bytes, not timed.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use laterq_core::*;

use super::clients::TOPIC;
use super::crashes::{at_once, crash};
use super::process::{Process, Work};
use super::world::World;

pub(super) const GROUP: &str = "workers";
const BATCH: usize = 1000;

#[test]
fn a_start_and_the_first_requests_cost_the_same_for_any_number_of_leases() {
    let [few, many] = [20, 80].map(|batches| {
        let (world, process) = start(32 << 20);
        for _ in 0..batches {
            publish(&process, TOPIC, BATCH, "");
            assert_eq!(receive(&process, TOPIC).len(), BATCH);
        }
        process.rotate();
        process.work_all();

        let read = count_reads(&world, || true);
        let process = crash(&world, process);
        let GroupCounts { ready, leased, .. } = counts(&process);
        assert_eq!((ready as usize, leased), (batches * BATCH, 0));
        assert_eq!(receive(&process, TOPIC).len(), BATCH);
        [read.load(Relaxed), process.written_bytes()]
    });
    assert!(many[0] < 2 * few[0] && many[1] < 2 * few[1], "{few:?}, then {many:?}");
}

#[test]
fn a_busy_topic_waits_for_flushes_and_merges_and_a_quiet_one_does_not() {
    for flushes in [false, true] {
        let (_world, process) = start(64 << 10);
        let store = &process.store;
        publish(&process, "quiet", 1, "");
        receive(&process, "quiet");
        publish(&process, TOPIC, 20 * BATCH, "");
        process.work_all();
        let is_waiting = (0..500).any(|_| {
            if flushes {
                process.rotate();
                process.work(Work::Flush);
            }
            let request =
                Receive { create: true, ..Receive::up_to(if flushes { 400 } else { 100 }) };
            with_log(&process, store.receive(TOPIC, GROUP, request)).is_none()
        });
        assert!(is_waiting, "the busy topic is never slowed down");

        let message = NewMessage { due_at: store.now().millis(), ..Default::default() };
        with_log(&process, store.publish("quiet", vec![message], false))
            .expect("a publish waits")
            .unwrap();
        let received = with_log(&process, store.receive("quiet", GROUP, Receive::up_to(9)));
        let receipts = receipts(&received.expect("a receive waits").unwrap().deliveries);
        let acked = with_log(&process, store.settle("quiet", GROUP, receipts, &Settlement::Ack));
        assert_eq!(acked.expect("an ack waits").unwrap().done, 1);
    }
}

#[test]
fn a_long_error_is_written_once_for_all_the_receipts_of_a_nack() {
    let (_world, process) = start(32 << 20);
    publish(&process, TOPIC, 100, "");
    let deliveries = receive(&process, TOPIC);
    let (before, error) = (process.written_bytes(), Some("x".repeat(32 << 10)));
    let nack = Settlement::Nack { error: error.clone(), delay_ms: Some(0), dead: false };
    process.wait_for(process.store.settle(TOPIC, GROUP, receipts(&deliveries), &nack)).unwrap();
    assert_eq!(receive(&process, TOPIC).len(), 100);
    let events = 100 * EVENT_ERROR_BYTES;
    assert!(process.written_bytes() - before < 4 * (32 << 10) + events);
    for Delivery { message, .. } in deliveries {
        let traced = process.wait_for(process.store.message(TOPIC, &message.id)).unwrap();
        assert_eq!(traced.groups[0].error, error);
    }
}

#[test]
fn a_receive_reads_large_bodies_outside_the_lock() {
    let (world, process) = start(32 << 20);
    let body = "x".repeat(30_000);
    publish(&process, TOPIC, 4, &body);
    process.rotate();
    process.work_all();
    publish(&process, TOPIC, 1, &body);

    let watched = Arc::downgrade(&process);
    let read = count_reads(&world, move || watched.upgrade().is_some_and(|it| it.is_locked()));
    let bodies = receive(&process, TOPIC).into_iter().map(|it| it.message.content.body);
    assert!(bodies.eq(vec![Body::text(&body); 5]));
    assert!(read.load(Relaxed) < body.len(), "{read:?} bytes were read under the lock");
}

pub(super) fn start(memtable_bytes: usize) -> (World, Arc<Process>) {
    let mut world = World::new(1);
    (world.options.memtable_bytes, world.options.memory_bytes) = (memtable_bytes, 1 << 30);
    let process = Process::start(&world.disk, &world.options, &world.clients).unwrap();
    (world, process)
}

/// From now on, adds up the bytes that are read from the disk while `counts` holds.
pub(super) fn count_reads(
    world: &World,
    counts: impl Fn() -> bool + Send + Sync + 'static,
) -> Arc<AtomicUsize> {
    let read = Arc::new(AtomicUsize::new(0));
    let sum = read.clone();
    world.disk.state().on_read = Some(Box::new(move |bytes| {
        sum.fetch_add(if counts() { bytes } else { 0 }, Relaxed);
    }));
    read
}

/// The reply, unless the call waits for more than the log.
fn with_log<T>(process: &Process, mut call: impl Future<Output = T> + Unpin) -> Option<T> {
    (0..4).find_map(|_| {
        process.work(Work::Log);
        at_once(&mut call)
    })
}

fn publish(process: &Process, topic: &str, count: usize, body: &str) {
    let content = Content { body: Body::text(body), ..Default::default() };
    let message =
        NewMessage { content, due_at: process.store.now().millis(), ..Default::default() };
    process.wait_for(process.store.publish(topic, vec![message; count], true)).unwrap();
}

fn receive(process: &Process, topic: &str) -> Vec<Delivery> {
    let request = Receive { create: true, ..Receive::up_to(BATCH) };
    process.wait_for(process.store.receive(topic, GROUP, request)).unwrap().deliveries
}

pub(super) fn receipts(deliveries: &[Delivery]) -> Vec<String> {
    deliveries.iter().map(|delivery| delivery.receipt.clone()).collect()
}

fn counts(process: &Process) -> GroupCounts {
    process.wait_for(process.store.topic(TOPIC)).unwrap().groups[0].counts
}
