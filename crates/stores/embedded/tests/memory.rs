//! The store stays within `memory_bytes`, and starts in the memory that it ran in.
//!
//! This program counts what it allocates, so its tests take turns.

#[path = "folder/support.rs"]
#[allow(dead_code)]
mod support;

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use laterq_core::*;
use support::*;
use tokio::sync::{Mutex, MutexGuard};

const MEMORY_BYTES: usize = 48 << 20;

#[tokio::test]
async fn long_errors_of_leased_messages_stay_on_disk() {
    let (_turn, site) = site().await;
    let store = site.open();
    let settings = GroupSettings { max_attempts: 3, ..Default::default() };
    store.put_group("t", "g", settings).await.unwrap();
    publish_many(&store, 3000, |number| message(&number.to_string(), "", START, START)).await;
    let error = Some("x".repeat(32 << 10));
    let nack = Settlement::Nack { error: error.clone(), delay_ms: Some(1), dead: false };
    assert_eq!(settle_all(&store, "g", &nack).await, 3000);
    site.clock.advance(1);
    let id = receive(&store, "t", "g").await.unwrap().remove(0).message.id;
    lease_all(&store, "g").await;
    assert_eq!(store.group("t", "g").await.unwrap().counts.leased, 3000);
    assert_eq!(store.message("t", &id).await.unwrap().groups[0].error, error);
    store.close().await.unwrap();
    drop(store);

    let store = site.open();
    let reject = Settlement::Nack { error: None, delay_ms: None, dead: true };
    assert_eq!(settle_all(&store, "g", &reject).await, 3000);
    let (all, redrive) =
        (DeadSelection::All(DeadFilter::default()), DeadAction::Redrive { spread_ms: 0 });
    assert_eq!(store.resolve_dead("t", "g", &all, redrive).await, Ok(3000));
    assert_eq!(settle_all(&store, "g", &Settlement::Ack).await, 3000);
    assert_peak_is_within_the_share();
}

#[tokio::test]
async fn many_leases_are_held_ended_and_found_again_in_little_memory() {
    let (_turn, mut site) = site().await;
    let groups = ["a", "b", "c", "d"];
    // The first store keeps its leases in memory, and so writes them as format 1 does.
    site.memory_bytes = 1 << 30;
    let store = site.open();
    publish_many(&store, 60_000, |_| NewMessage { due_at: START, ..Default::default() }).await;
    for group in groups {
        lease_all(&store, group).await;
    }
    store.close().await.unwrap();
    drop(store);

    PEAK.store(0, Relaxed);
    site.memory_bytes = MEMORY_BYTES;
    let store = site.open();
    for group in groups {
        assert_eq!(lease_all(&store, group).await, 60_000);
    }
    store.publish("other", vec![message("K", "", START, START)], true).await.unwrap();
    assert_eq!(keys_of(&drain(&store, "other", "g").await.unwrap()), ["K"]);
    site.clock.advance(HOUR);
    for GroupInfo { counts, .. } in store.topic("t").await.unwrap().groups {
        assert_eq!((counts.leased, counts.ready), (0, 60_000));
    }
    assert_peak_is_within_the_share();
}

#[tokio::test]
async fn a_key_with_large_bodies_is_moved_delivered_and_merged_in_little_memory() {
    let (_turn, site) = site().await;
    let store = site.open();
    let large = message("K", &"x".repeat(1 << 20), START, START + HOUR);
    for _ in 0..120 {
        store.publish("t", vec![large.clone()], true).await.unwrap();
    }
    let report = store.reschedule("t", &by_keys(["K"]), START + 2 * HOUR).await.unwrap();
    assert_eq!((report.changed, report.messages.len()), (120, 120));
    store.settle_files().unwrap();
    site.clock.advance(2 * HOUR);
    assert_eq!(settle_all(&store, "g", &Settlement::Ack).await, 120);
    assert_peak_is_within_the_share();
}

#[tokio::test]
async fn groups_are_refused_past_the_share_and_deleted_ones_take_none_of_it() {
    let (_turn, site) = site().await;
    let store = site.open();
    let settings = GroupSettings { tags: Some(vec!["x".repeat(128); 1000]), ..Default::default() };
    let put =
        async |number: usize| store.put_group("t", &number.to_string(), settings.clone()).await;
    let mut count = 0;
    let refusal = loop {
        match put(count).await {
            Ok(_) => count += 1,
            Err(refusal) => break refusal,
        }
    };
    assert!(
        refusal.kind == ErrorKind::Overloaded && refusal.detail.contains("max_memory"),
        "{refusal}"
    );
    put(0).await.unwrap();
    for number in 0..2 * count {
        store.delete_group("t", &number.to_string()).await.unwrap();
        put(number + count).await.unwrap();
    }
    assert_eq!(receive(&store, "t", "0").await.unwrap_err().kind, ErrorKind::NotFound);
    assert_peak_is_within_the_share();
}

#[tokio::test]
async fn the_share_of_a_small_server_holds_ten_thousand_topics() {
    let (_turn, mut site) = site().await;
    site.memory_bytes = 160 << 20;
    let store = site.open();
    let create = Receive { create: true, ..Receive::up_to(1) };
    for number in 0..10_000 {
        store.receive(&format!("a-topic-of-tenant-{number}"), "its-workers", create).await.unwrap();
    }
    assert_peak_is_within_the_share();
}

async fn site() -> (MutexGuard<'static, ()>, Site) {
    static TURN: Mutex<()> = Mutex::const_new(());
    let turn = TURN.lock().await;
    PEAK.store(0, Relaxed);
    let mut site = Site::new(4 << 20);
    site.memory_bytes = MEMORY_BYTES;
    (turn, site)
}

async fn lease_all(store: &dyn Store, group: &str) -> usize {
    let mut count = 0;
    while let more @ 1.. = receive(store, "t", group).await.unwrap().len() {
        count += more;
    }
    count
}

/// The share is the store's alone, and the test holds a reply beside it.
fn assert_peak_is_within_the_share() {
    let peak = PEAK.load(Relaxed);
    assert!(peak < MEMORY_BYTES + REPLY_BYTES, "{} MiB were allocated", peak >> 20);
}

static ALLOCATED: AtomicUsize = AtomicUsize::new(0);
static PEAK: AtomicUsize = AtomicUsize::new(0);

#[global_allocator]
static COUNTING: Counting = Counting;

struct Counting;

// SAFETY: every call is passed on unchanged to the system's allocator.
#[allow(unsafe_code)]
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        PEAK.fetch_max(ALLOCATED.fetch_add(layout.size(), Relaxed) + layout.size(), Relaxed);
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        ALLOCATED.fetch_sub(layout.size(), Relaxed);
        unsafe { System.dealloc(pointer, layout) }
    }

    unsafe fn realloc(&self, pointer: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        ALLOCATED.fetch_sub(layout.size(), Relaxed);
        PEAK.fetch_max(ALLOCATED.fetch_add(size, Relaxed) + size, Relaxed);
        unsafe { System.realloc(pointer, layout, size) }
    }
}
