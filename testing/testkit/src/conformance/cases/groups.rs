//! Creating, changing, pausing and deleting groups; tags and start.

use laterq_core::*;

use crate::conformance::rig::*;

pub async fn each_group_gets_every_message_and_its_consumers_share_them(rig: &Rig) {
    let (group, other) = (rig.workers().await, rig.group("Workers", plain()).await);
    rig.publish_due(&["a", "b", "c"]).await;
    assert_eq!(group.one().await.text(), "a");
    assert_eq!(texts(&group.all().await), ["b", "c"]);
    assert_eq!(other.drain().await, ["a", "b", "c"]);
    assert_eq!(group.counts().await, [0, 3, 0, 0]);
}

pub async fn receiving_creates_the_topic_and_the_group_if_allowed(rig: &Rig) {
    let (store, creating) = (rig.store(), Receive { create: true, ..request(1) });
    assert_not_found(store.receive(TOPIC, "new", request(1)).await);
    assert_not_found(store.receive("new", "new", request(1)).await);
    assert_not_found(store.group(TOPIC, "new").await);
    assert_not_found(store.topic("new").await);

    assert_eq!(store.receive("new", "new", creating).await.unwrap().deliveries, []);
    let topic = store.topic("new").await.unwrap();
    assert_eq!(topic.settings, store.topic_defaults());
    assert_eq!(only(topic.groups).settings, GroupSettings::default());
    rig.publish_due(&["before the group"]).await;
    let received = Consumer::new(rig, "new").receive(creating).await;
    assert_eq!(texts(&received.deliveries), ["before the group"]);
}

pub async fn settings_are_kept_as_put(rig: &Rig) {
    let (url, secret) = ("https://example.com/hook".into(), "whsec_c2VjcmV0".into());
    let settings = GroupSettings {
        start: Start::At(1_700_000_000_123),
        tags: Some(vec!["y".into(), "x".into()]),
        lease_ms: 12 * HOUR,
        max_attempts: 70_000,
        backoff_ms: vec![7, 3],
        jitter: 0.25,
        ordered: true,
        rate: Some(0.5),
        tenant_concurrency: Some(u32::MAX),
        tenant_rate: Some(0.25),
        timeout_ms: Some(DAY),
        webhook: Some(Webhook {
            url,
            secret,
            timeout_ms: 5_000,
            concurrency: 3,
            headers: vec![("x-api-key".into(), "k".into())],
            old_secret: Some(("whsec_b2xk".into(), 1_700_000_000_456)),
        }),
        pause_reason: Some("the endpoint is gone".into()),
    };
    let info = rig.store().put_group("new", "hook", settings.clone()).await.unwrap();
    let counts = GroupCounts::default();
    assert_eq!(info, GroupInfo { name: "hook".into(), settings, paused: false, counts });
    rig.crash().await;
    assert_eq!(rig.store().group("new", "hook").await.unwrap(), info);
}

pub async fn a_later_put_keeps_start_position_and_leases(rig: &Rig) {
    let group = rig.workers().await;
    rig.publish_due(&["a", "b"]).await;
    let leased = group.one().await;
    let info = group.put(GroupSettings { start: Start::Now, max_attempts: 1, ..plain() }).await;
    assert_eq!(info.settings, GroupSettings { max_attempts: 1, ..plain() });
    assert_eq!((info.counts.ready, info.counts.leased), (1, 1));
    group.settle(&leased, nack()).await;
    assert_eq!(texts(&group.dead().await), ["a"]);
    assert_eq!(group.drain().await, ["b"]);
}

pub async fn start_now_skips_only_what_is_due(rig: &Rig) {
    rig.publish_all([rig.draft("due", 0), rig.draft("scheduled", HOUR)]).await;
    let group = rig.group("workers", starting(Start::Now)).await;
    assert_eq!(group.counts().await, [0; 4]);
    rig.publish(rig.draft("late", -DAY)).await;
    rig.advance(HOUR).await;
    assert_eq!(group.drain().await, ["late", "scheduled"]);
}

pub async fn start_at_a_time_goes_by_when_messages_joined(rig: &Rig) {
    let at = rig.now() + HOUR;
    rig.publish_all([rig.draft("before", 0).due(at - 1), rig.draft("at", 0).due(at)]).await;
    let in_advance = rig.group("in-advance", starting(Start::At(at))).await;
    rig.publish_due(&["long before"]).await;
    assert_eq!(in_advance.counts().await, [0; 4]);
    rig.advance(2 * HOUR).await;
    rig.publish(rig.draft("late", -DAY)).await;
    for group in [in_advance, rig.group("afterwards", starting(Start::At(at))).await] {
        assert_eq!(group.counts().await, [2, 0, 0, 0]);
        assert_eq!(group.drain().await, ["at", "late"]);
    }
}

pub async fn tags_choose_what_a_group_gets(rig: &Rig) {
    let group = rig.group("workers", tagged(&["x", "y"])).await;
    rig.publish_all(["x", "z", "y", "X", "xy"].map(|tag| rig.draft(tag, 0).tag(tag))).await;
    rig.publish_due(&["untagged"]).await;
    assert_between(group.counts().await[0] as i64, 2, 6);
    assert_eq!(group.drain().await, ["x", "y"]);
    assert_eq!(group.info().await.counts, GroupCounts::default());
}

pub async fn new_tags_apply_to_what_lies_ahead_of_the_cursor(rig: &Rig) {
    let group = rig.group("workers", tagged(&["x"])).await;
    let drafts = [("y", 0), ("x", 0), ("x", HOUR), ("y", HOUR)];
    rig.publish_all(drafts.map(|(tag, delay_ms)| rig.draft(tag, delay_ms).tag(tag))).await;
    group.settle(&group.one().await, nack()).await;
    group.put(tagged(&["y"])).await;
    rig.crash().await;
    rig.advance(BACKOFF).await;
    let deliveries = group.all().await;
    assert_eq!(texts(&deliveries), ["x", "y"]);
    assert_eq!(deliveries[0].attempt, 2);
}

pub async fn a_pause_stops_handing_out_until_resume(rig: &Rig) {
    let (group, other) = (rig.workers().await, rig.group("other", plain()).await);
    rig.publish_due(&["acked", "nacked", "waiting"]).await;
    let (acked, nacked) = (group.one().await, group.one().await);
    assert!(group.steer(Steer::Pause).await.paused);
    group.ack(&acked).await;
    group.settle(&nacked, nack_for(0)).await;
    assert!(group.put(plain()).await.paused);
    rig.crash().await;
    assert!(group.steer(Steer::Pause).await.paused);
    group.assert_idle().await;
    assert_eq!(group.counts().await, [2, 0, 0, 0]);
    assert_eq!(other.drain().await.len(), 3);
    assert!(!group.steer(Steer::Resume).await.paused);
    assert_eq!(group.drain().await, ["nacked", "waiting"]);
}

pub async fn a_deleted_group_is_not_found_until_it_is_put_again(rig: &Rig) {
    let group = rig.workers().await;
    rig.publish_due(&["a", "b", "c"]).await;
    let [leased, dead, done] = exactly(group.all().await);
    group.settle(&dead, reject()).await;
    group.ack(&done).await;
    group.steer(Steer::Pause).await;
    group.delete().await;
    rig.crash().await;
    let creating = Receive { create: true, ..request(1) };
    assert_not_found(rig.store().receive(TOPIC, group.name, creating).await);
    assert_eq!(rig.trace(&leased.message.id).await.groups, []);

    assert!(!group.put(plain()).await.paused);
    rig.restart().await;
    assert_eq!(group.counts().await, [3, 0, 0, 0]);
    let again = group.all().await;
    assert_eq!(again.iter().map(|delivery| delivery.attempt).collect::<Vec<_>>(), [1; 3]);
    group.assert_stale(&leased.receipt).await;
}

pub async fn not_even_the_name_of_a_temporary_group_is_kept(rig: &Rig) {
    let (store, name) = (rig.store(), TemporaryGroup::Reader.name("g", 1));
    store.put_group(TOPIC, &name, plain()).await.unwrap();
    rig.publish_due(&["a"]).await;
    let creating = Receive { create: true, ..request(1) };
    for _ in 0..2 {
        assert_eq!(
            only(store.receive(TOPIC, &name, creating).await.unwrap().deliveries).attempt,
            1
        );
        store.delete_group(TOPIC, &name).await.unwrap();
        assert_not_found(store.group(TOPIC, &name).await);
    }
}

pub async fn every_call_on_a_missing_group_is_not_found(rig: &Rig) {
    let (store, page) = (rig.store(), PageRequest::first(1));
    rig.group("deleted", plain()).await.delete().await;
    for (topic, group) in [(TOPIC, "missing"), (TOPIC, "deleted"), ("missing", "missing")] {
        assert_not_found(store.group(topic, group).await);
        assert_not_found(store.receive(topic, group, request(1)).await);
        assert_not_found(store.settle(topic, group, vec!["r".into()], &Settlement::Ack).await);
        assert_not_found(store.dead_letters(topic, group, &DeadFilter::default(), &page).await);
        assert_not_found(store.resolve_dead(topic, group, &all_dead(), DeadAction::Discard).await);
        assert_not_found(store.steer_group(topic, group, Steer::Pause).await);
        assert_not_found(store.delete_group(topic, group).await);
    }
    assert_eq!(store.topic(TOPIC).await.unwrap().groups, []);
}
