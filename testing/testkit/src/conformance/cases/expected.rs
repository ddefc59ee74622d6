use futures_util::future::join_all;
use laterq_core::ErrorKind::Stale;
use laterq_core::Expected::{Exactly, Nothing};
use laterq_core::*;

use crate::conformance::rig::*;

pub async fn a_group_changes_only_from_what_was_read(rig: &Rig) {
    let store = rig.store();
    // Fractions and text must compare equal after a store has kept them.
    let first =
        GroupSettings { jitter: 0.1 + 0.2, rate: Some(1e-6), ..tagged(&["订单", "a\"\\"]) };
    assert_fails(store.put_group_if("new", "g", &Exactly(plain()), plain()).await, Stale);
    assert_not_found(store.topic("new").await);
    let first = store.put_group_if("new", "g", &Nothing, first).await.unwrap().settings;
    assert_fails(store.put_group_if("new", "g", &Nothing, plain()).await, Stale);

    let first = Exactly(first);
    assert_eq!(
        store.put_group_if("new", "g", &first, ordered()).await.unwrap().settings,
        ordered()
    );
    assert_fails(store.put_group_if("new", "g", &first, plain()).await, Stale);
    assert_fails(store.delete_group_if("new", "g", &first).await, Stale);
    store.delete_group_if("new", "g", &Exactly(ordered())).await.unwrap();
    assert_fails(store.put_group_if("new", "g", &Exactly(ordered()), plain()).await, Stale);
    assert_not_found(store.group("new", "g").await);
    store.put_group_if("new", "g", &Nothing, plain()).await.unwrap();
}

pub async fn a_topic_changes_only_from_what_was_read(rig: &Rig) {
    let store = rig.store();
    let [first, second] = [1, 2].map(|days| TopicSettings {
        retention_ms: days * DAY,
        dedup_window_ms: 7,
        transfer: None,
    });
    assert_fails(store.put_topic_if("new", &Exactly(first), second).await, Stale);
    store.put_topic_if("new", &Nothing, first).await.unwrap();
    assert_fails(store.put_topic_if("new", &Nothing, second).await, Stale);
    assert_eq!(store.put_topic_if("new", &Exactly(first), second).await.unwrap().settings, second);
    assert_fails(store.delete_topic_if("new", &Exactly(first)).await, Stale);
    store.delete_topic_if("new", &Exactly(second)).await.unwrap();
    assert_not_found(store.topic("new").await);
}

pub async fn a_schedule_is_deleted_only_at_its_revision(rig: &Rig) {
    let (store, mut revisions) = (rig.store(), vec![0]);
    for turn in 0..2 {
        let (topic, name, state) = (TOPIC.into(), "daily".into(), "state".into());
        let revision = revisions[turn];
        let new = StoredSchedule { topic, name, revision, next_at: None, valid_from: 0, state };
        assert_eq!(store.save_schedule(new, vec![]).await, Ok(true));
        revisions.push(store.schedule(TOPIC, "daily").await.unwrap().revision);
    }
    assert_fails(store.delete_schedule_if(TOPIC, "daily", &Exactly(revisions[1])).await, Stale);
    store.delete_schedule_if(TOPIC, "daily", &Exactly(revisions[2])).await.unwrap();
    assert_not_found(store.schedule(TOPIC, "daily").await);
}

pub async fn concurrent_changes_lose_no_update(rig: &Rig) {
    let (store, group) = (rig.store(), rig.workers().await);
    let add_an_attempt = async || loop {
        let read = group.info().await.settings;
        let more = GroupSettings { max_attempts: read.max_attempts + 1, ..read.clone() };
        match store.put_group_if(TOPIC, group.name, &Exactly(read), more).await {
            Ok(_) => break,
            lost => assert_fails(lost, Stale),
        }
    };
    join_all((0..12).map(|_| add_an_attempt())).await;
    assert_eq!(group.info().await.settings.max_attempts, plain().max_attempts + 12);
}
