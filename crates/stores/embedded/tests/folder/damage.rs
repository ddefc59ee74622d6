//! Damage is reported with the file's name, never trimmed away, and what is intact can be saved.

use std::collections::BTreeMap;

use laterq_core::*;
use laterq_embedded::{check, salvage};

use crate::shop;
use crate::support::*;

type Files = BTreeMap<String, Vec<u8>>;

const FRAME_HEADER_BYTES: usize = 24;

#[tokio::test]
async fn a_sound_folder_passes_the_check_and_survives_a_salvage_whole() {
    let (old, new) = (Site::with_files(&shop_files().await), Site::new(1 << 20));
    assert_eq!(check(old.path()).unwrap().problems, [""; 0]);
    let salvaged = salvage(old.path(), new.path()).unwrap();
    assert_eq!((salvaged.topics, salvaged.messages), (1, shop::FAR_MESSAGES as u64 + 8));
    let listed = new.open().topic("orders").await.unwrap();
    assert_eq!(listed.scheduled, shop::FAR_MESSAGES as u64 + 2);
    new.clock.set(START + 2 * YEAR);
    assert_eq!(drain(&new.open(), "orders", "closer").await.unwrap().len(), shop::FAR_MESSAGES + 5);
}

#[tokio::test]
async fn a_flipped_bit_anywhere_is_named_and_never_served() {
    let files = shop_files().await;
    for (name, bytes) in &files {
        let len = confirmed_len(name, bytes);
        for byte in (0..len).step_by(len / 25 + 1).chain([len - 1]) {
            let mut damaged = files.clone();
            damaged.get_mut(name).unwrap()[byte] ^= 1 << (byte % 8);
            assert_reported(&damaged, name).await;
            assert_mostly_salvaged(&damaged, &format!("{name} at {byte}"), shop::FAR_MESSAGES / 2)
                .await;
        }
    }
}

#[tokio::test]
async fn a_missing_or_halved_file_is_named() {
    let files = shop_files().await;
    for (name, bytes) in &files {
        let mut damaged = files.clone();
        damaged.remove(name);
        assert_reported(&damaged, name).await;
        assert_mostly_salvaged(&damaged, name, 0).await;
        // A log that ends early is exactly what a crash leaves.
        if !name.ends_with(".log") {
            damaged.insert(name.clone(), bytes[..bytes.len() / 2].to_vec());
            assert_reported(&damaged, name).await;
        }
    }
}

#[tokio::test]
async fn a_torn_last_write_is_dropped_whole() {
    let site = Site::new(1 << 20);
    let store = site.open();
    for key in ["confirmed", "torn"] {
        store.publish("t", vec![shop::timer(key, 0), shop::timer(key, 0)], true).await.unwrap();
    }
    drop(store);
    let mut files = site.files();
    let (name, log) = files.iter_mut().find(|(name, _)| name.ends_with(".log")).unwrap();
    let torn_from = confirmed_len(name, log) - 20;
    log[torn_from..].fill(0);

    let site = Site::with_files(&files);
    assert_eq!(check(site.path()).unwrap().problems, [""; 0]);
    assert_eq!(keys_of(&drain(&site.open(), "t", "g").await.unwrap()), ["confirmed"; 2]);
}

#[tokio::test]
async fn a_newer_format_is_refused_by_name() {
    let mut files = shop_files().await;
    let manifest = files.get_mut("MANIFEST").unwrap();
    manifest[8..12].copy_from_slice(&7u32.to_le_bytes());
    let checksum = crc32fast::hash(&manifest[..12]);
    manifest[12..16].copy_from_slice(&checksum.to_le_bytes());
    let site = Site::with_files(&files);
    for error in [site.try_open().err().unwrap(), check(site.path()).unwrap_err()] {
        assert!(error.to_string().contains("MANIFEST has format version 7"), "{error}");
    }
    assert!(site.files() == files);
}

#[tokio::test]
async fn a_folder_in_use_and_one_that_is_not_empty_are_refused() {
    let (old, new) = (Site::with_files(&shop_files().await), Site::with_files(&shop_files().await));
    assert!(salvage(old.path(), new.path()).unwrap_err().to_string().contains("is not empty"));
    let _running = old.open();
    for error in [old.try_open().err().unwrap(), check(old.path()).unwrap_err()] {
        assert!(error.to_string().contains("in use by another laterq server"), "{error}");
    }
}

async fn shop_files() -> Files {
    let site = Site::new(1 << 20);
    shop::fill(&site).await;
    site.files()
}

/// A log ends with a seal and prepared zeros, which hold nothing.
fn confirmed_len(name: &str, bytes: &[u8]) -> usize {
    if !name.ends_with(".log") {
        return bytes.len();
    }
    let mut end = 28;
    while bytes[end + 12] == 1 {
        end +=
            FRAME_HEADER_BYTES + u64::from_le_bytes(bytes[end..][..8].try_into().unwrap()) as usize;
    }
    end
}

/// The check names the file. A server names it too, or never needs the damaged part.
async fn assert_reported(files: &Files, name: &str) {
    let site = Site::with_files(files);
    let problems = check(site.path()).unwrap().problems;
    assert!(problems.len() == 1 && problems[0].contains(name), "{name}: {problems:?}");
    match site.try_open() {
        Ok(store) => {
            if let Err(error) = shop::verify(&site, &store).await {
                assert!(error.detail.contains(name), "{name}: {error}");
                assert_eq!(store.health().await.unwrap_err().kind, ErrorKind::Unavailable);
            }
        }
        Err(error) => {
            assert!(error.to_string().contains(name), "{name}: {error}");
            assert!(site.files() == *files, "{name}: a refused folder was changed");
        }
    }
}

async fn assert_mostly_salvaged(files: &Files, case: &str, at_least: usize) {
    let (old, new) = (Site::with_files(files), Site::new(1 << 20));
    let salvaged = salvage(old.path(), new.path()).unwrap();
    assert!(old.files() == *files, "{case}: the old folder was changed");
    assert_eq!(check(new.path()).unwrap().problems, [""; 0], "{case}");

    new.clock.set(START + YEAR + HOUR);
    let store = new.open();
    let mut found = 0;
    for topic in store.topics(&PageRequest::first(9)).await.unwrap().items {
        let mut ids = std::collections::BTreeSet::new();
        for Delivery { message, .. } in drain(&store, &topic.name, "newcomer").await.unwrap() {
            let key = message.content.key.as_deref().unwrap();
            assert!(key == "订单-1" || message.content == shop::timer(key, 0).content, "{case}");
            assert!(ids.insert(message.id), "{case}: {key} came twice");
            found += 1;
        }
        for group in topic.groups {
            drain(&store, &topic.name, &group.name).await.unwrap();
        }
    }
    assert!(
        found >= at_least && found as u64 == salvaged.messages,
        "{case}: {found} of {salvaged:?}"
    );
}
