//! A real data folder with one file changed or missing.

use std::fs;
use std::path::Path;

use laterq_core::{Message, Store};
use laterq_embedded::{EmbeddedStore, check, salvage};
use laterq_fuzz::{fuzz, sample};

use crate::{runtime, sample_options};

type Files = Vec<(String, Vec<u8>)>;

#[test]
fn damage_is_reported_or_harmless_and_never_gives_wrong_content() {
    let runtime = runtime();
    let (sound, published) = runtime.block_on(sample_folder());
    fuzz(40, |mutator| {
        let mut files = sound.clone();
        let victim = mutator.below(files.len());
        let (name, bytes) = &mut files[victim];
        let name = name.clone();
        // Anything more may wipe out the log's last frames, which looks like a crash before them.
        let mut must_be_noticed = true;
        match mutator.below(10) {
            0 => drop(files.remove(victim)),
            1..4 => {
                let at = mutator.below(bytes.len());
                bytes[at] ^= 1 << mutator.below(8);
            }
            _ => (*bytes, must_be_noticed) = (mutator.bytes(bytes), !name.ends_with(".log")),
        }
        let root = tempfile::tempdir().unwrap();
        let (damaged, salvaged) = (root.path().join("damaged"), root.path().join("salvaged"));
        fs::create_dir(&damaged).unwrap();
        files.iter().for_each(|(name, bytes)| fs::write(damaged.join(name), bytes).unwrap());

        let problems = check(&damaged).unwrap().problems;
        assert!(
            problems.is_empty() || problems.iter().any(|it| it.contains(&name)),
            "{problems:?}"
        );
        salvage(&damaged, &salvaged).unwrap();
        assert_eq!(check(&salvaged).unwrap().problems, [""; 0]);

        runtime.block_on(async {
            let saved = open(&salvaged).expect("a salvaged folder opens");
            inspect(&saved, &published).await;
            saved.health().await.expect("a salvaged store is consistent");

            let Some(store) = open(&damaged) else { return assert!(!problems.is_empty()) };
            let listed = inspect(&store, &published).await;
            assert!(!problems.is_empty() || !must_be_noticed || listed == published, "{name}");
        });
    });
}

/// Runs of several ages and a log, and the messages that they hold.
async fn sample_folder() -> (Files, Vec<Message>) {
    let folder = tempfile::tempdir().unwrap();
    let store = EmbeddedStore::open(sample_options(folder.path())).unwrap();
    sample::fill(&store, || store.settle_files().unwrap()).await.unwrap();
    let messages = sample::messages(&store).await;
    store.close().await.unwrap();

    let mut files = Files::new();
    for entry in fs::read_dir(folder.path()).unwrap() {
        let name = entry.unwrap().file_name().into_string().unwrap();
        let mut bytes = fs::read(folder.path().join(&name)).unwrap();
        if name.ends_with(".log") {
            // Changes would nearly all land in the zeros that are written ahead.
            let used = bytes.iter().rposition(|&byte| byte != 0).unwrap();
            bytes.truncate(used + 32);
        }
        files.extend((name != "RESERVE").then_some((name, bytes)));
    }
    files.sort();
    (files, messages)
}

/// Whether a folder has a test clock is in its manifest, which may be what was lost.
fn open(folder: &Path) -> Option<EmbeddedStore> {
    let mut options = sample_options(folder);
    EmbeddedStore::open(options.clone()).ok().or_else(|| {
        options.test_clock = false;
        EmbeddedStore::open(options).ok()
    })
}

/// Returns the listed messages, having checked that nothing is altered or doubled.
async fn inspect(store: &EmbeddedStore, published: &[Message]) -> Vec<Message> {
    let listed = sample::messages(store).await;
    for message in &listed {
        let original = published.iter().find(|original| original.id == message.id);
        assert!(original.is_none_or(|original| original.content == message.content));
        assert_eq!(listed.iter().filter(|other| other.id == message.id).count(), 1);
    }
    for message in listed.iter().chain(&sample::tour(store).await) {
        assert!(sample::is_genuine(&message.content), "{message:?}");
    }
    listed
}
