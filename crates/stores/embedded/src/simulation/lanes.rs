//! How much lanes and history write and read. Work is counted in bytes, not timed.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use laterq_core::*;

use super::clients::TOPIC;
use super::crashes::crash;
use super::process::{Process, Work};
use super::work::{GROUP, count_reads, receipts, start};
use super::world::World;

const BACKLOG: usize = 50_000;

#[test]
fn the_acks_of_a_batch_share_a_few_rows_of_history() {
    let (_world, process) = start(32 << 20);
    publish(&process, 1000, |_| None);
    let mut deliveries = receive(&process, 1000);
    fastrand::shuffle(&mut deliveries);
    let before = process.written_bytes();
    let ack = Settlement::Ack;
    let acked = process.store.settle_by(TOPIC, GROUP, receipts(&deliveries), &ack, Some("mailer"));
    assert_eq!(process.wait_for(acked).unwrap().done, 1000);
    // The delete of a lease counts as 72 bytes.
    assert!(process.written_bytes() - before < 1000 * (72 + 4));
    for Delivery { message, .. } in deliveries {
        let traced = process.wait_for(process.store.message(TOPIC, &message.id)).unwrap();
        assert_eq!(traced.groups[0].outcome, Some(Outcome::Acked));
        assert_eq!(traced.events[0].by.as_deref(), Some("mailer"));
    }
}

#[test]
fn sorting_takes_a_few_bytes_for_a_message_and_goes_on_after_a_crash() {
    let (world, process) = start(32 << 20);
    publish(&process, BACKLOG, |_| Some(0));
    publish(&process, 1, |_| Some(1));
    assert_eq!(tenants_of(&receive(&process, 2)), ["0", "0"]);
    process.rotate();
    process.work_all();

    let process = crash(&world, process);
    let before = process.written_bytes();
    sort(&process);
    assert!(process.written_bytes() - before < 8 * BACKLOG);
    let mut tenants = tenants_of(&receive(&process, 2));
    tenants.sort();
    assert_eq!(tenants, ["0", "1"]);
}

#[test]
fn a_receive_reads_little_among_many_tenants_that_are_gone_or_at_their_limit() {
    for tenant_concurrency in [None, Some(1)] {
        let (world, process) = start(32 << 20);
        let settings = GroupSettings { tenant_concurrency, ..GroupSettings::default() };
        process.wait_for(process.store.put_group(TOPIC, GROUP, settings)).unwrap();
        publish(&process, BACKLOG, |number| Some(number / 2));
        let mut leased = receive(&process, 1).len();
        sort(&process);
        flush(&process);
        while let count @ 1.. = receive(&process, 1000).len() {
            leased += count;
        }
        assert_eq!(leased, if tenant_concurrency.is_some() { BACKLOG / 2 } else { BACKLOG });
        flush(&process);

        assert!(bytes_read_for_newcomers(&world, &process) < 256 << 10);
    }
}

/// The second receive counts, since the first passes what has been deleted since the one before.
fn bytes_read_for_newcomers(world: &World, process: &Arc<Process>) -> usize {
    let [_, read] = [BACKLOG, BACKLOG + 1].map(|tenant| {
        publish(process, 1, |_| Some(tenant));
        let read = count_reads(world, || true);
        assert_eq!(tenants_of(&receive(process, 9)), [tenant.to_string()]);
        read.load(Relaxed)
    });
    read
}

fn flush(process: &Process) {
    process.rotate();
    process.work(Work::Flush);
}

fn sort(process: &Process) {
    while process.wait_for(process.store.upkeep()).unwrap() == Some(process.store.now().millis()) {}
}

fn publish(process: &Process, count: usize, tenant: impl Fn(usize) -> Option<usize>) {
    let messages = (0..count).map(|number| {
        let content =
            Content { tenant: tenant(number).map(|it| it.to_string()), ..Content::default() };
        NewMessage { content, due_at: process.store.now().millis(), ..NewMessage::default() }
    });
    process.wait_for(process.store.publish(TOPIC, messages.collect(), true)).unwrap();
}

/// Empty only if nothing can go out.
fn receive(process: &Process, max: usize) -> Vec<Delivery> {
    loop {
        let request = Receive { create: true, ..Receive::up_to(max) };
        let received = process.wait_for(process.store.receive(TOPIC, GROUP, request)).unwrap();
        if !received.deliveries.is_empty() || received.next_at != Some(process.store.now().millis())
        {
            return received.deliveries;
        }
    }
}

fn tenants_of(deliveries: &[Delivery]) -> Vec<String> {
    deliveries.iter().map(|delivery| delivery.message.content.tenant.clone().unwrap()).collect()
}
