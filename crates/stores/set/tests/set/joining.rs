//! Founding a set, joining it, and ending it.

use std::process::Command;

use laterq_core::Store;
use laterq_embedded::{EmbeddedStore, leave};
use tokio::task::spawn_blocking;

use crate::support::*;

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_single_server_becomes_a_set_and_goes_back() {
    let site = Site::new();
    let alone = EmbeddedStore::open(site.options("a")).unwrap();
    publish(&alone, 100, 100).await;
    drop(alone);

    let (a, b) = (site.start("a").await, site.start("b").await);
    publish(&*b, 10, 100).await;
    b.close().await.unwrap();
    publish(&*a, 1, 100).await;

    let refusal = EmbeddedStore::open(site.options("b")).err().unwrap().to_string();
    assert!(refusal.contains("belongs to a replicated set"), "{refusal}");
    let leave = || {
        let (folder, journal) = (site.folder("b"), site.journal());
        spawn_blocking(move || leave(&folder, journal).map_err(|error| error.to_string()))
    };
    assert!(leave().await.unwrap().unwrap_err().contains("is running; stop all nodes"));
    a.close().await.unwrap();
    leave().await.unwrap().unwrap();
    assert_eq!(scheduled(&EmbeddedStore::open(site.options("b")).unwrap()).await, 111);

    assert!(site.refusal(site.options("a")).await.contains("has none"));
    let b = site.start("b").await;
    assert!(site.refusal(site.options("a")).await.contains("another set"));
    assert_eq!(scheduled(&*b).await, 111);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_folder_with_other_data_is_refused_and_keeps_it() {
    let site = Site::new();
    let alone = EmbeddedStore::open(site.options("b")).unwrap();
    publish(&alone, 3, 100).await;
    drop(alone);
    let _a = site.start("a").await;
    assert!(site.refusal(site.options("b")).await.contains("has a set already"));
    assert_eq!(scheduled(&EmbeddedStore::open(site.options("b")).unwrap()).await, 3);

    let mut options = site.options("c");
    options.test_clock = true;
    assert!(site.refusal(options).await.contains("without --test-clock"));
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn the_journal_is_trimmed_only_with_two_nodes_and_a_new_node_then_copies_the_leader() {
    const MIB: usize = 1 << 20;
    let site = Site::new();
    let a = site.start("a").await;
    for _ in 0..40 {
        publish(&*a, 2, MIB).await;
    }
    set_info(&*a, |set| set.journal_bytes as usize > 80 * MIB).await;

    let b = site.start("b").await;
    set_info(&*a, |set| (set.journal_bytes as usize) < 40 * MIB).await;
    let c = site.start("c").await;
    publish(&*c, 5, 100).await;
    drop((a, b));
    publish_when_led(&*c).await;
    assert_eq!(scheduled(&*c).await, 86);
}

async fn publish_when_led(store: &dyn Store) {
    set_info(store, |set| set.nodes.len() == 1 && set.nodes[0].is_leader).await;
    publish(store, 1, 100).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_copy_of_the_first_folder_that_has_gone_its_own_way_is_refused() {
    let site = Site::new();
    drop(EmbeddedStore::open(site.options("a")).unwrap());
    let copy = Command::new("cp").arg("-a").args([site.folder("a"), site.folder("b")]).status();
    assert!(copy.unwrap().success());
    for name in ["a", "b"] {
        publish(&EmbeddedStore::open(site.options(name)).unwrap(), 1, 100).await;
    }
    let _a = site.start("a").await;
    assert!(site.refusal(site.options("b")).await.contains("has a set already"));
}
