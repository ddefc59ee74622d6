//! Mutated bytes behind the checksums. Any of them may be a fault, and none a panic or a hang.

mod lanes;

use std::path::Path;
use std::sync::Arc;

use laterq_fuzz::{fuzz, sample};
use laterq_testkit::ManualClock;

use crate::disk::Folder;
use crate::fault::Result;
use crate::memory::Shares;
use crate::queue::Queues;
use crate::tables::Tables;
use crate::tree::{Effect, Entry, Key, Tree, TreeKind};
use crate::{EmbeddedStore, Options};

const HASH_KEY: [u64; 2] = [1, 2];
const MAX_TURNS: usize = 100_000;

#[test]
fn a_mutated_log_payload_is_replayed_or_refused() {
    let sound = payload(&sample_rows());
    assert!(replay_and_tour(&sound, true).unwrap() > 0);
    fuzz(100, |mutator| _ = replay_and_tour(&mutator.bytes(&sound), mutator.flip()));
}

#[test]
fn a_mutated_row_is_read_or_refused() {
    let sound = sample_rows();
    fuzz(100, |mutator| {
        let mut rows = sound.clone();
        // Each table is as likely as the next, however many rows it has.
        let tables: Vec<_> = sound.chunk_by(|one, other| one.key.0 == other.key.0).collect();
        let table = mutator.below(tables.len());
        let victim = tables[..table].concat().len() + mutator.below(tables[table].len());
        let Row { value, .. } = &mut rows[victim];
        *value = match str::from_utf8(value) {
            Ok(json) if json.starts_with('{') => mutator.json(json).into(),
            _ => mutator.bytes(value),
        };
        _ = replay_and_tour(&payload(&rows), mutator.flip());
    });
}

#[derive(Clone)]
struct Row {
    kind: TreeKind,
    key: Key,
    value: Vec<u8>,
}

fn sample_rows() -> Vec<Row> {
    let folder = tempfile::tempdir().unwrap();
    let store = without_threads(folder.path());
    drive(&store, lanes::fill(&store)).unwrap();
    drive(&store, sample::fill(&store, || ())).unwrap();
    let mut rows = Vec::new();
    for kind in TreeKind::ALL {
        let tree = store.shared.queues.lock().tables.tree(kind).clone();
        let visited = tree.visit_all(Key::default()..Key(u64::MAX, 0, 0, 0), |key, value| {
            rows.push(Row { kind, key, value: value.to_vec() });
            Ok(())
        });
        visited.unwrap();
    }
    rows
}

fn payload(rows: &[Row]) -> Vec<u8> {
    let mut payload = Vec::new();
    for Row { kind, key, value } in rows {
        payload.push(*kind as u8);
        Entry { key: *key, effect: Effect::INSERT, value }.encode(Key::default(), &mut payload);
    }
    payload
}

/// Loads a store from one payload, as recovery does, and returns how many messages it hands out.
fn replay_and_tour(payload: &[u8], from_runs: bool) -> Result<usize> {
    let folder = tempfile::tempdir().unwrap();
    let store = without_threads(folder.path());
    let trees = TreeKind::ALL.map(|kind| Tree::new(kind, &[]));
    let mut tables = Tables::new(trees, store.shared.log.clone(), usize::MAX);
    tables.replay(payload)?;
    let shares = Shares::new(&Options::new(folder.path()), u64::MAX);
    let mut queues = Queues::new(tables, HASH_KEY, Default::default(), shares);
    queues.load(store.shared.clock.now())?;
    *store.shared.queues.lock() = queues;
    if from_runs {
        _ = store.settle_files();
    }
    drive(&store, lanes::tour(&store));
    let handed_out = drive(&store, sample::tour(&store)).len();
    _ = store.settle_files();
    Ok(handed_out)
}

/// All work happens on the test's thread, so a panic in a flush or a merge fails the test.
fn without_threads(folder: &Path) -> EmbeddedStore {
    fastrand::seed(0);
    let clock = Arc::new(ManualClock::new(sample::START));
    let options =
        Options { test_clock: true, clock, memtable_bytes: 1 << 16, ..Options::new(folder) };
    EmbeddedStore::recover(Arc::new(Folder::create(folder).unwrap()), &options, HASH_KEY).unwrap()
}

/// Runs `calls`, writing the log whenever they wait.
fn drive<T>(store: &EmbeddedStore, calls: impl Future<Output = T>) -> T {
    let write_log = async {
        for _ in 0..MAX_TURNS {
            _ = store.shared.write_log();
            tokio::task::yield_now().await;
        }
    };
    tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(async {
        tokio::select! {
            biased;
            reply = calls => reply,
            () = write_log => panic!("a call does not end"),
        }
    })
}
