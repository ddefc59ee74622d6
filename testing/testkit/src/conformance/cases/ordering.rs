//! Ordered groups: one unfinished message per key.

use laterq_core::*;

use crate::conformance::rig::*;

pub async fn a_key_goes_one_at_a_time_while_others_go_on(rig: &Rig) {
    let (group, unordered) = (rig.group("ordered", ordered()).await, rig.workers().await);
    let published = publish_keyed(rig, &["a1", "a2", "b1", "a3", "b2"]).await;
    rig.publish_due(&["keyless", "keyless"]).await;
    let first = group.all().await;
    assert_eq!(texts(&first), ["a1", "b1", "keyless", "keyless"]);
    assert_eq!(group.counts().await, [3, 4, 0, 0]);
    assert_eq!(group.trace(&published[1].id).await.state, DeliveryState::Waiting);
    assert_eq!(group.info().await.counts.lag_ms, 0, "nothing could be handed out");
    group.ack(&first[0]).await;
    publish_keyed(rig, &["a4"]).await;
    let second = only(group.all().await);
    assert_eq!((second.text().as_str(), second.attempt), ("a2", 1));
    group.ack(&second).await;
    assert_eq!(group.drain().await, ["a3", "a4"]);
    assert_eq!(unordered.all().await.len(), 8);
}

pub async fn a_key_goes_in_due_order_whatever_the_tags(rig: &Rig) {
    let group = rig.group("workers", GroupSettings { ordered: true, ..tagged(&["x", "y"]) }).await;
    let drafts = [("x", 3), ("z", 1), ("y", 2)];
    rig.publish_all(drafts.map(|(tag, hours)| rig.draft(tag, hours * HOUR).key("K").tag(tag)))
        .await;
    rig.advance(DAY).await;
    assert_eq!(texts(&group.all().await), ["y"]);
}

pub async fn a_retry_a_snooze_and_an_ended_lease_block_the_key(rig: &Rig) {
    let group = rig.group("workers", ordered()).await;
    publish_keyed(rig, &["a1", "a2"]).await;
    for settlement in [Some(nack()), Some(Settlement::Snooze { delay_ms: BACKOFF }), None] {
        let delivery = only(group.all().await);
        assert_eq!(delivery.text(), "a1");
        match settlement {
            Some(settlement) => group.settle(&delivery, settlement).await,
            None => rig.advance(LEASE).await,
        }
        group.assert_idle().await;
        rig.advance(BACKOFF).await;
    }
    assert_eq!(group.drain().await, ["a1", "a2"]);
}

pub async fn every_kind_of_death_frees_the_key(rig: &Rig) {
    let group = rig.group("workers", GroupSettings { max_attempts: 1, ..ordered() }).await;
    publish_keyed(rig, &["a-rejected", "a-nacked", "a-abandoned"]).await;
    rig.publish(rig.draft("a-expired", 0).key("a").expires_after(HOUR)).await;
    publish_keyed(rig, &["a-last"]).await;
    group.settle(&only(group.all().await), reject()).await;
    group.settle(&only(group.all().await), nack()).await;
    assert_eq!(texts(&group.all().await), ["a-abandoned"]);
    rig.advance(LEASE).await;
    assert_eq!(group.drain().await, ["a-last"]);
    assert_eq!(group.counts().await, [0, 0, 0, 4]);
}

pub async fn force_frees_the_key_and_thins_its_queue(rig: &Rig) {
    let group = rig.group("workers", ordered()).await;
    let [a1, a2, _, a4, _] = exactly(publish_keyed(rig, &["a1", "a2", "a3", "a4", "a5"]).await);
    assert_eq!(texts(&group.all().await), ["a1"]);
    rig.force_cancel(ids(&[&a4.id])).await;
    group.assert_idle().await;
    rig.force_cancel(ids(&[&a1.id, &a2.id])).await;
    assert_eq!(group.counts().await, [2, 0, 0, 0]);
    assert_eq!(group.drain().await, ["a3", "a5"]);
}

pub async fn a_redriven_message_waits_for_its_key(rig: &Rig) {
    let group = rig.group("workers", ordered()).await;
    publish_keyed(rig, &["a1", "a2", "a3"]).await;
    group.reject_all().await;
    group.reject_all().await;
    let holder = only(group.all().await);
    assert_eq!(group.redrive(all_dead()).await, 2);
    group.assert_idle().await;
    group.ack(&holder).await;
    for text in ["a1", "a2"] {
        let delivery = only(group.all().await);
        assert_eq!(delivery.text(), text);
        group.ack(&delivery).await;
    }
}

pub async fn blocked_keys_outlast_a_restart(rig: &Rig) {
    let group = rig.group("workers", ordered()).await;
    publish_keyed(rig, &["a1", "a2", "a3", "b1"]).await;
    let [a1, b1] = exactly(group.all().await);
    group.settle(&a1, nack()).await;
    group.ack(&b1).await;
    rig.crash().await;
    publish_keyed(rig, &["a4"]).await;
    group.assert_idle().await;
    rig.advance(BACKOFF).await;
    for text in ["a1", "a2", "a3", "a4"] {
        let delivery = only(group.all().await);
        assert_eq!(delivery.text(), text);
        group.ack(&delivery).await;
        rig.restart().await;
    }
}

pub async fn a_seek_forgets_blocked_keys(rig: &Rig) {
    let group = rig.group("workers", ordered()).await;
    publish_keyed(rig, &["a1", "a2", "a3"]).await;
    group.ack(&only(group.all().await)).await;
    group.all().await;
    group.steer(Steer::Seek(Start::Earliest)).await;
    assert_eq!(texts(&group.all().await), ["a1"]);
    group.steer(Steer::Seek(Start::Now)).await;
    assert_eq!(group.counts().await, [0; 4]);
    publish_keyed(rig, &["a4"]).await;
    assert_eq!(group.drain().await, ["a4"]);
}

pub async fn turning_order_on_and_off_loses_nothing(rig: &Rig) {
    let group = rig.workers().await;
    publish_keyed(rig, &["a1", "a2", "a3", "a4"]).await;
    let unordered = group.one().await;
    group.put(ordered()).await;
    group.ack(&unordered).await;
    let holder = only(group.all().await);
    group.put(plain()).await;
    group.ack(&holder).await;
    assert_eq!(group.drain().await, ["a3", "a4"]);
    publish_keyed(rig, &["a5", "a6"]).await;
    assert_eq!(texts(&group.all().await), ["a5", "a6"]);
}

/// Each text's first letter is its key.
async fn publish_keyed(rig: &Rig, texts: &[&str]) -> Vec<Published> {
    rig.publish_all(texts.iter().map(|text| rig.draft(text, 0).key(&text[..1]))).await
}
