//! Cancels, acks and deletes lead out of a full disk, on a small file system of the test's own.

use std::fs::{self, File};
use std::io;
use std::process::Command;

use laterq_core::*;
use laterq_embedded::EmbeddedStore;

use crate::support::*;

/// Retention is cut a little in each round, and is gone after these.
const MOST_ROUNDS: usize = 40;

#[tokio::test]
#[ignore = "mounts a file system"]
async fn cancelling_everything_frees_a_disk_of_small_or_large_messages() {
    for body_bytes in [10, 20_000] {
        let disk = SmallDisk::mount();
        let mut store = disk.0.open();
        let stored = fill(&store, "t", body_bytes, YEAR).await;
        if body_bytes == 10 {
            drop(store);
            store = disk.0.open();
        }
        cancel(&store, (0..stored).collect()).await;
        assert!(refill(&store, body_bytes).await > stored / 2);
    }
}

#[tokio::test]
#[ignore = "mounts a file system"]
async fn cancelling_a_part_of_every_file_frees_that_part() {
    let disk = SmallDisk::mount();
    let store = disk.0.open();
    let stored = fill(&store, "t", 2000, YEAR).await;
    cancel(&store, (0..stored).filter(|number| number % 5 < 2).collect()).await;
    assert!(refill(&store, 2000).await > stored / 8);

    store.delete_topic("other").await.unwrap();
    drop(store);
    disk.0.clock.advance(YEAR);
    let deliveries = drain(&disk.0.open(), "t", "g").await.unwrap();
    let kept = (0..stored).filter(|number| number % 5 >= 2).map(|number| number.to_string());
    assert!(keys_of(&deliveries).into_iter().eq(kept));
    assert!(deliveries.iter().all(|delivery| delivery.message.content.body.bytes.len() == 2000));
}

#[tokio::test]
#[ignore = "mounts a file system"]
async fn acks_free_a_disk_within_the_retention() {
    let disk = SmallDisk::mount();
    let store = disk.0.open();
    let stored = fill(&store, "t", 2000, 0).await;
    assert_eq!(settle_all(&store, "g", &Settlement::Ack).await, stored);
    assert!(refill(&store, 2000).await > stored / 2);
}

#[tokio::test]
#[ignore = "mounts a file system"]
async fn a_group_that_sorts_drains_a_full_disk_and_calls_no_acked_message_skipped() {
    let disk = SmallDisk::mount();
    let store = disk.0.open();
    let (ordered, tenant_concurrency) = (true, Some(1000));
    let settings = GroupSettings { ordered, tenant_concurrency, ..GroupSettings::default() };
    store.put_group("t", "g", settings).await.unwrap();
    // It keeps the messages, so that only the reserve can take what the acks write.
    store.put_group("t", "idle", GroupSettings::default()).await.unwrap();
    let stored = fill(&store, "t", 200, 0).await;
    let deliveries = drain(&store, "t", "g").await.unwrap();
    assert_eq!(deliveries.len(), stored);
    for Delivery { message, .. } in deliveries.iter().step_by(1000) {
        let outcome = store.message("t", &message.id).await.unwrap().groups[0].outcome;
        assert!(matches!(outcome, None | Some(Outcome::Acked)), "{outcome:?}");
    }

    store.delete_group("t", "idle").await.unwrap();
    assert!(refill(&store, 200).await > stored / 2);
}

#[tokio::test]
#[ignore = "mounts a file system"]
async fn a_delete_frees_a_disk_that_another_program_has_filled() {
    let disk = SmallDisk::mount();
    let store = disk.0.open();
    publish_many(&store, 8000, |number| {
        message(&number.to_string(), &noise(number, 2000), START, START + YEAR)
    })
    .await;
    store.settle_files().unwrap();
    let mut other = File::create(disk.0.path().join("other")).unwrap();
    assert_eq!(
        io::copy(&mut io::repeat(1), &mut other).unwrap_err().kind(),
        io::ErrorKind::StorageFull
    );
    fill(&store, "t", 2000, YEAR).await;

    store.delete_topic("t").await.unwrap();
    assert!(refill(&store, 2000).await > 2000);
}

/// A site whose folder is a file system of 32 MiB. Its stores must be dropped before it is.
struct SmallDisk(Site);

impl SmallDisk {
    fn mount() -> Self {
        let disk = Self(Site::new(32 << 20));
        assert!(disk.as_root(&["mount", "-t", "tmpfs", "-o", "size=32m", "tmpfs"]), "cannot mount");
        assert_eq!(fs::read_dir(disk.0.path()).unwrap().count(), 0);
        disk
    }

    fn as_root(&self, words: &[&str]) -> bool {
        let sudo = if rustix::process::geteuid().is_root() { &[][..] } else { &["sudo", "-n"] };
        let words = [sudo, words].concat();
        Command::new(words[0])
            .args(&words[1..])
            .arg(self.0.path())
            .status()
            .is_ok_and(|it| it.success())
    }
}

impl Drop for SmallDisk {
    fn drop(&mut self) {
        assert!(self.as_root(&["umount"]) || std::thread::panicking(), "cannot unmount");
    }
}

/// Publishes until the disk is full, and counts the messages. Their keys count from 0.
async fn fill(store: &dyn Store, topic: &str, body_bytes: usize, delay_ms: i64) -> usize {
    let (batch, mut stored) = ((200_000 / body_bytes).min(1000), 0);
    loop {
        let make = |number: usize| {
            message(&number.to_string(), &noise(number, body_bytes), START, START + delay_ms)
        };
        match store.publish(topic, (stored..stored + batch).map(make).collect(), true).await {
            Ok(_) => stored += batch,
            Err(error) => {
                assert_eq!(error.kind, ErrorKind::StorageFull, "{error}");
                return stored;
            }
        }
    }
}

/// How many messages another topic takes, as the background frees what it can.
async fn refill(store: &EmbeddedStore, body_bytes: usize) -> usize {
    let mut stored = 0;
    for _ in 0..MOST_ROUNDS {
        // A merge that lacks the space says so, and others go on.
        let _ = store.settle_files();
        stored += fill(store, "other", body_bytes, YEAR).await;
    }
    stored
}

async fn cancel(store: &dyn Store, numbers: Vec<usize>) {
    for numbers in numbers.chunks(1000) {
        let report = store.cancel("t", &by_keys(numbers.iter().map(usize::to_string)), false).await;
        assert_eq!(report.unwrap().changed as usize, numbers.len());
    }
}
