//! A data folder that is taken from under its store is noticed, and nothing more is confirmed.

use std::fs;
use std::path::Path;

use laterq_core::*;
use laterq_embedded::{EmbeddedStore, Options};
use tempfile::TempDir;

use crate::support::*;

#[tokio::test]
async fn a_removed_or_replaced_folder_is_a_loss() {
    let remove = |data: &Path| fs::remove_dir_all(data).unwrap();
    let empty = |data: &Path| {
        files_in(data).keys().for_each(|name| fs::remove_file(data.join(name)).unwrap());
    };
    let replace = |data: &Path| {
        let files = files_in(data);
        fs::rename(data, data.with_extension("old")).unwrap();
        fs::create_dir(data).unwrap();
        files.iter().for_each(|(name, bytes)| fs::write(data.join(name), bytes).unwrap());
    };
    for (take_away, is_busy) in
        [remove, empty, replace].into_iter().flat_map(|it: fn(&Path)| [(it, true), (it, false)])
    {
        let parent = TempDir::new().unwrap();
        let data = parent.path().join("data");
        let store = EmbeddedStore::open(Options::new(&data)).unwrap();
        let publish = || store.publish("t", vec![message("K", "", START, START)], true);
        publish().await.unwrap();
        assert_eq!(store.health().await.unwrap().loss, None);

        take_away(&data);
        if is_busy {
            assert_eq!(publish().await.unwrap_err().kind, ErrorKind::Unavailable);
        }
        let health = store.health().await.unwrap();
        assert!(health.require(Durability::Memory).is_err());
        assert!(health.loss.unwrap().detail.contains("was removed or replaced"));
        assert_eq!(publish().await.unwrap_err().kind, ErrorKind::Unavailable);
    }
}
