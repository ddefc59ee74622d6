//! A backup is a data folder.

use std::collections::BTreeMap;
use std::io::Read;

use laterq_core::*;

use crate::shop;
use crate::support::*;

#[tokio::test]
async fn a_backup_holds_its_moment_even_when_its_files_are_merged_away_before_it_is_read() {
    let site = Site::new(1 << 20);
    shop::fill(&site).await;
    let store = site.open();
    let backup = store.backup().await.unwrap();
    store.delete_topic("orders").await.unwrap();
    store.settle_files().unwrap();
    assert!(backup.iter().any(|file| !site.files().contains_key(&file.name)));

    let mut files = BTreeMap::new();
    for BackupFile { name, size, mut content } in backup {
        let mut bytes = Vec::new();
        assert_eq!(content.read_to_end(&mut bytes).unwrap() as u64, size);
        files.insert(name, bytes);
    }
    let restored = Site::with_files(&files);
    shop::verify(&restored, &restored.open()).await.unwrap();
}
