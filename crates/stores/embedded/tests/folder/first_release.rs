//! Every build must open what earlier releases wrote. A fixture is never rewritten.

use std::path::Path;

use laterq_core::*;

use crate::shop;
use crate::support::*;

#[tokio::test]
async fn a_folder_in_format_1_opens_whole() {
    let site = format_1();
    let store = site.open();
    // The first release reads the manifest's stamp before all else, and refuses any other version.
    assert_eq!(site.files()["MANIFEST"][8..12], 2u32.to_le_bytes());
    shop::verify(&site, &store).await.unwrap();
}

#[tokio::test]
async fn a_folder_written_by_this_build_opens_whole() {
    let site = Site::new(1 << 20);
    shop::fill(&site).await;
    site.clock.set(START);
    shop::verify(&site, &site.open()).await.unwrap();
}

#[tokio::test]
async fn what_was_finished_in_format_1_has_no_outcome() {
    let site = format_1();
    let store = site.open();
    let leased = drain(&store, "orders", "closer").await.unwrap().remove(0).message.id;
    let by_key = MessageFilter { key: Some("acked".into()), ..MessageFilter::default() };
    let acked = store.messages("orders", &by_key, &PageRequest::first(1)).await.unwrap().items;
    drop(store);

    let store = site.open();
    for (id, outcome) in [(&acked[0].message.id, None), (&leased, Some(Outcome::Acked))] {
        let closer = store.message("orders", id).await.unwrap().groups.remove(0);
        assert_eq!((closer.state, closer.outcome), (DeliveryState::Done, outcome));
    }
}

#[tokio::test]
async fn a_topic_of_format_1_leaves_only_once_its_dedup_ids_are_forgotten() {
    let site = format_1();
    let store = site.open();
    let settings = store.topic("orders").await.unwrap().settings;
    let leaving = TopicSettings { transfer: Some(Transfer::Leaving(1)), ..settings };
    site.clock.advance(settings.dedup_window_ms - 1);
    let refusal = store.put_topic("orders", leaving).await.unwrap_err();
    assert_eq!(refusal.kind, ErrorKind::Conflict);
    assert!(refusal.detail.contains(&format_time(START + settings.dedup_window_ms)), "{refusal}");
    assert_eq!(store.topic("orders").await.unwrap().settings, settings);

    site.clock.advance(1);
    store.put_topic("orders", leaving).await.unwrap();
    let items = store.dump("orders", &PageRequest::first(1000)).await.unwrap().items;
    let messages = items.iter().filter(|item| matches!(item, Dumped::Message(_)));
    assert_eq!(messages.count(), shop::FAR_MESSAGES + 9);
}

fn format_1() -> Site {
    let fixture = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/format-1");
    Site::with_files(&files_in(&fixture))
}
