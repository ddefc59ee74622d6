//! A journal that has lost what it had confirmed.

use laterq_core::Store;
use laterq_embedded::{EmbeddedStore, leave_without_journal};

use crate::support::*;

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_node_stops_loudly_and_keeps_what_the_journal_has_lost() {
    for loss in [
        "DELETE FROM journal.frames WHERE number = (SELECT max(number) FROM journal.frames)",
        "UPDATE journal.frames SET checksum = checksum + 1",
    ] {
        let site = Site::new();
        let a = site.start("a").await;
        publish(&*a, 1, 100).await;
        publish(&*a, 2, 100).await;
        site.sql(loss);
        let is_loud = |error: &laterq_core::Error| error.detail.contains("laterq leave");
        eventually(async || a.health().await.err().filter(is_loud)).await;
        assert!(is_loud(&a.topic(TOPIC).await.unwrap_err()));
        drop(a);

        assert!(site.refusal(site.options("a")).await.contains("that its journal has lost"));
        leave_without_journal(&site.folder("a")).unwrap();
        assert_eq!(scheduled(&EmbeddedStore::open(site.options("a")).unwrap()).await, 3);
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_start_on_a_journal_that_was_put_back_is_refused_and_changes_nothing() {
    let site = Site::new();
    let a = site.start("a").await;
    publish(&*a, 3, 100).await;
    a.close().await.unwrap();
    site.sql(
        "CREATE TABLE journal.tail AS SELECT * FROM journal.frames WHERE number > 0;
        DELETE FROM journal.frames WHERE number > 0",
    );
    assert!(site.refusal(site.options("a")).await.contains("ends at frame 0"));
    site.sql("INSERT INTO journal.frames SELECT * FROM journal.tail");
    assert_eq!(scheduled(&*site.start("a").await).await, 3);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_journal_that_is_missing_may_come_back_and_a_stop_without_it_loses_nothing() {
    let site = Site::new();
    let a = site.start("a").await;
    let is_missed = |error: &laterq_core::Error| error.detail.contains("no longer holds this set");
    publish(&*a, 1, 100).await;
    site.sql("ALTER TABLE journal.lead RENAME TO aside");
    eventually(async || a.health().await.err().filter(is_missed)).await;
    site.sql("ALTER TABLE journal.aside RENAME TO lead");
    eventually(async || a.health().await.ok()).await;
    assert_eq!(scheduled(&*a).await, 1);

    publish(&*a, 2, 100).await;
    // In the order in which a survey locks them. Any other can deadlock with one.
    site.sql("DROP TABLE journal.lead, journal.nodes, journal.frames");
    eventually(async || a.health().await.err().filter(is_missed)).await;
    assert!(a.close().await.is_err_and(|error| is_missed(&error)));
    leave_without_journal(&site.folder("a")).unwrap();
    assert_eq!(scheduled(&EmbeddedStore::open(site.options("a")).unwrap()).await, 3);
}
