use std::collections::BTreeSet;

use laterq_core::MINUTE_MS;
use laterq_engine::{Draft, Engine, Settings};
use laterq_testkit::{ManualClock, ModelData, ModelStore};

use super::*;
use crate::consume::group::Needs;
use crate::consume::registry::Registry;
use crate::consume::selector::Tags;
use crate::consume::start::StartAt;
use crate::consume::subscribers::SAVE_EVERY_MS;

/// One node finds that nobody wants a message's tag, and before its ack the tag joins on another.
#[tokio::test]
async fn a_tag_that_rejoins_gets_the_message_that_another_node_is_about_to_drop() {
    let (data, clock) = (ModelData::default(), Arc::new(ManualClock::new(1_800_000_000_000)));
    let [one, two] = [(); 2].map(|()| {
        let store = Arc::new(ModelStore::open(&data, clock.clone(), false));
        let engine = Engine::start(store, Settings::default()).unwrap();
        Group::new(Arc::new(Registry::new(engine)), "t".into(), "g".into())
    });
    let subscribe = async |node: &Group, tag: &str| {
        let selector = Tags::from(BTreeSet::from([tag.to_owned()])).into();
        let needs = Needs { selector, may_change_group: true, ..Needs::default() };
        node.prepare(&needs, Some(StartAt::First)).await.unwrap()
    };
    subscribe(&two, "b").await;
    for _ in 0..12 {
        clock.advance(SAVE_EVERY_MS);
        assert!(subscribe(&one, "a").await.subscribers.last_wanted(Some("b")).is_some());
    }
    let (main, mut message) = (one.main().unwrap(), Draft::default());
    message.content.tag = Some("b".into());
    let id = main.topic().publish_one(message).await.unwrap().id;
    let request = Receive { lease_ms: Some(5 * MINUTE_MS), ..Receive::up_to(1) };
    assert_eq!(main.poll(request, 0).await.unwrap().deliveries.len(), 1);
    clock.advance(SAVE_EVERY_MS);
    assert!(subscribe(&one, "a").await.subscribers.last_wanted(Some("b")).is_none());

    let rejoined = subscribe(&two, "b").await;
    clock.advance(SECOND_MS);
    let replay = rejoined.subscribers.replays.iter().find(|it| it.takes(Some("b"))).unwrap();
    let replayed = two.receive_replayed(replay, request).await.unwrap();
    assert!(matches!(replayed, Progress::Found(it) if it.deliveries[0].message.id == id));
}
