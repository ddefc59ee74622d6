//! A store in a temporary folder, on a clock that stands still.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::sync::Arc;

use laterq_core::*;
use laterq_embedded::{EmbeddedStore, OpenError, Options};
use laterq_testkit::ManualClock;
use tempfile::TempDir;

/// 2027-01-05T10:00:00Z.
pub const START: Millis = 1_799_143_200_000;
pub const HOUR: i64 = 3_600_000;
pub const YEAR: i64 = 365 * 24 * HOUR;

pub struct Site {
    pub folder: TempDir,
    pub clock: Arc<ManualClock>,
    pub memory_bytes: usize,
    memtable_bytes: usize,
}

impl Site {
    pub fn new(memtable_bytes: usize) -> Self {
        let clock = Arc::new(ManualClock::new(START));
        Self { folder: TempDir::new().unwrap(), clock, memory_bytes: 1 << 30, memtable_bytes }
    }

    pub fn with_files(files: &BTreeMap<String, Vec<u8>>) -> Self {
        let site = Self::new(1 << 20);
        for (name, bytes) in files {
            fs::write(site.path().join(name), bytes).unwrap();
        }
        site
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    pub fn open(&self) -> EmbeddedStore {
        self.try_open().unwrap()
    }

    pub fn try_open(&self) -> Result<EmbeddedStore, OpenError> {
        let mut options = Options::new(self.path());
        options.clock = self.clock.clone();
        options.memtable_bytes = self.memtable_bytes;
        options.memory_bytes = self.memory_bytes;
        EmbeddedStore::open(options)
    }

    pub fn files(&self) -> BTreeMap<String, Vec<u8>> {
        files_in(self.path())
    }

    /// The size of the runs once the background has nothing left to do.
    pub fn settled_bytes(&self, store: &EmbeddedStore) -> usize {
        store.settle_files().unwrap();
        let files = self.files().into_iter().filter(|(name, _)| name.ends_with(".run"));
        files.map(|(_, bytes)| bytes.len()).sum()
    }
}

/// All files that hold data, by name.
pub fn files_in(folder: &Path) -> BTreeMap<String, Vec<u8>> {
    let names =
        fs::read_dir(folder).unwrap().map(|it| it.unwrap().file_name().into_string().unwrap());
    // A running store may remove a file between the listing and the read.
    let read = |name: String| fs::read(folder.join(&name)).ok().map(|bytes| (name, bytes));
    names.filter(|name| name != "RESERVE").filter_map(read).collect()
}

pub fn message(key: &str, body: &str, now: Millis, due_at: Millis) -> NewMessage {
    let content = Content { key: Some(key.into()), body: Body::text(body), ..Content::default() };
    NewMessage { content, created_at: now, due_at, ..NewMessage::default() }
}

/// Letters that take their full size on disk, and differ for each seed.
pub fn noise(seed: usize, bytes: usize) -> String {
    let mut random = fastrand::Rng::with_seed(seed as u64);
    let mut noise = vec![0; bytes];
    random.fill(&mut noise);
    let mut text = data_encoding::BASE64.encode(&noise);
    text.truncate(bytes);
    text
}

/// Publishes `count` messages to the topic `t`, in batches.
pub async fn publish_many(store: &dyn Store, count: usize, make: impl Fn(usize) -> NewMessage) {
    for first in (0..count).step_by(1000) {
        store
            .publish("t", (first..count.min(first + 1000)).map(&make).collect(), true)
            .await
            .unwrap();
    }
}

/// Receives all that is ready in the topic `t`, settles each delivery, and counts them.
pub async fn settle_all(store: &dyn Store, group: &str, how: &Settlement) -> usize {
    let mut count = 0;
    loop {
        let deliveries = receive(store, "t", group).await.unwrap();
        if deliveries.is_empty() {
            return count;
        }
        count += deliveries.len();
        let receipts = deliveries.into_iter().map(|delivery| delivery.receipt).collect();
        assert_eq!(store.settle("t", group, receipts, how).await.unwrap().stale, [""; 0]);
    }
}

pub fn by_keys(keys: impl IntoIterator<Item = impl Into<String>>) -> Selection {
    Selection { by: SelectBy::Keys(keys.into_iter().map(Into::into).collect()), tag: None }
}

/// Up to 1,000 deliveries; none only if nothing is ready.
pub async fn receive(store: &dyn Store, topic: &str, group: &str) -> Result<Vec<Delivery>> {
    loop {
        let request = Receive { create: true, ..Receive::up_to(1000) };
        let Received { deliveries, next_at, .. } = store.receive(topic, group, request).await?;
        if !deliveries.is_empty() || next_at.is_none_or(|at| at > store.now().millis()) {
            return Ok(deliveries);
        }
    }
}

/// Receives and acks all that is ready.
pub async fn drain(store: &dyn Store, topic: &str, group: &str) -> Result<Vec<Delivery>> {
    let mut all = Vec::new();
    loop {
        let deliveries = receive(store, topic, group).await?;
        if deliveries.is_empty() {
            return Ok(all);
        }
        let receipts = deliveries.iter().map(|delivery| delivery.receipt.clone()).collect();
        store.settle(topic, group, receipts, &Settlement::Ack).await?;
        all.extend(deliveries);
    }
}

pub fn keys_of(deliveries: &[Delivery]) -> Vec<&str> {
    deliveries.iter().map(|delivery| delivery.message.content.key.as_deref().unwrap()).collect()
}
