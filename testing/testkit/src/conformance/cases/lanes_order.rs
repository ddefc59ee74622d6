//! An `order_key` that is not the key, and ordered groups that sort.

use laterq_core::*;

use super::lanes::of_tenant;
use super::wakes::assert_wakes;
use crate::conformance::rig::*;

pub async fn an_order_key_orders_messages_of_different_keys(rig: &Rig) {
    let (group, unordered) = (rig.group("ordered", ordered()).await, rig.workers().await);
    let drafts = (0..8).map(|n| rig.draft(&n.to_string(), (9 - n) * HOUR).key(&format!("key-{n}")));
    rig.publish_all(drafts.map(|draft| draft.order_key("O"))).await;
    rig.publish(rig.draft("keyless", HOUR).order_key("O")).await;
    rig.advance(DAY).await;
    let mut holder = only(group.all().await);
    assert_eq!(holder.text(), "keyless");
    for number in (0..8).rev() {
        assert_wakes(rig, &group, 0, group.ack(&holder)).await;
        holder = only(group.all().await);
        assert_eq!(holder.text(), number.to_string());
    }
    assert_eq!(unordered.all().await.len(), 9);
}

pub async fn an_order_key_takes_the_place_of_the_key(rig: &Rig) {
    let group = rig.group("workers", ordered()).await;
    let drafts = [
        rig.draft("by key", 0).key("K"),
        rig.draft("apart 1", 0).key("K").order_key("O1"),
        rig.draft("apart 2", 0).key("K").order_key("O2"),
        rig.draft("behind the key", 0).key("other").order_key("K"),
        rig.draft("behind the order key", 0).key("O1"),
    ];
    rig.publish_all(drafts).await;
    let first = group.all().await;
    assert_eq!(sorted(texts(&first)), ["apart 1", "apart 2", "by key"]);
    group.settle_all(&first, nack()).await;
    rig.crash().await;
    group.assert_idle().await;
    rig.force_cancel(ids(&first.iter().map(|it| &*it.message.id).collect::<Vec<_>>())).await;
    assert_eq!(sorted(group.drain().await), ["behind the key", "behind the order key"]);
}

pub async fn the_key_still_finds_messages_of_every_order_key(rig: &Rig) {
    let (group, orders) = (rig.group("workers", ordered()).await, ["1", "2", "3", "4", "5", "6"]);
    let draft = |order: &str, key| {
        rig.draft(order, order.parse::<i64>().unwrap() * HOUR).key(key).order_key(order)
    };
    for key in ["cancelled", "moved", "kept", "replaced"] {
        rig.publish_all(orders.map(|order| draft(order, key))).await;
    }
    assert_eq!(rig.listed_texts(with_key("kept")).await, orders);
    assert_eq!(rig.list(with_key("1")).await, []);
    assert_eq!(rig.cancel(keys(&["1"])).await, ChangeReport::default());
    assert_eq!(rig.cancel(keys(&["cancelled"])).await.changed, 6);
    assert_eq!(rig.reschedule(keys(&["moved"]), rig.now() + AGES).await.changed, 6);
    let first = rig.list(with_key("kept")).await.remove(0).message.id;
    for order in ["6", "7", "8"] {
        let kept = rig.publish(draft(order, "kept").keep()).await;
        assert_eq!((kept.outcome, &kept.id), (PublishOutcome::Kept, &first));
        let replaced = rig.publish(draft(order, "replaced").replace()).await;
        assert_eq!(replaced.outcome, PublishOutcome::Replaced);
    }
    assert_eq!(rig.listed_texts(with_key("replaced")).await, ["8"]);
    rig.advance(DAY).await;
    assert_eq!(sorted(group.drain().await).concat(), "1234568");
}

pub async fn dedup_ignores_the_order_key_the_tenant_and_the_priority(rig: &Rig) {
    for draft in [rig.draft("", HOUR).dedup("D").key("K"), rig.draft("", HOUR).dedup("D")] {
        let first = rig.publish(draft.clone().order_key("first")).await;
        let others =
            ["1", "2", "3", "4"].map(|it| draft.clone().order_key(it).tenant(it).priority(1));
        for repeat in rig.publish_all(others.into_iter().chain([draft])).await {
            assert_eq!(repeat, Published { outcome: PublishOutcome::Duplicate, ..first.clone() });
        }
    }
    assert_eq!(rig.scheduled().await, 2);
}

pub async fn a_priority_never_overtakes_within_an_ordering_key(rig: &Rig) {
    let (group, unordered) = (rig.group("ordered", ordered()).await, rig.workers().await);
    let drafts = [("a-low", "O", 0), ("b-high", "O", 9), ("c-middle", "P", 5), ("d-other", "Q", 1)];
    let drafts =
        drafts.map(|(text, order, level)| of_tenant(rig, text, 0).order_key(order).priority(level));
    rig.publish_all(drafts).await;
    let first = group.all().await;
    assert_eq!(texts(&first), ["c-middle", "d-other", "a-low"]);
    group.settle(&first[2], nack()).await;
    group.assert_idle().await;
    assert_eq!(group.tenants().await, ["b 1 0", "c 0 1", "d 0 1"]);
    rig.advance(BACKOFF).await;
    let again = only(group.all().await);
    rig.publish(rig.draft("less urgent", 0).priority(8)).await;
    group.ack(&again).await;
    assert_eq!(group.drain().await, ["b-high", "less urgent"]);
    assert_eq!(unordered.one().await.text(), "b-high");
}

pub async fn a_busy_key_does_not_overtake_the_rest_of_its_lane(rig: &Rig) {
    let (group, order) = (rig.group("workers", ordered()).await, ["h1", "c1", "h2", "d1", "h3"]);
    let drafts =
        (1..).zip(order).map(|(n, text)| rig.draft(text, n * HOUR).key(&text[..1]).tenant("T"));
    rig.publish_all(drafts).await;
    rig.advance(DAY).await;
    for text in order {
        let delivery = group.one().await;
        assert_eq!(delivery.text(), text);
        group.ack(&delivery).await;
    }
}

pub async fn a_holder_that_waits_for_its_tenant_keeps_its_key(rig: &Rig) {
    let group =
        rig.group("workers", GroupSettings { tenant_concurrency: Some(1), ..ordered() }).await;
    rig.publish(of_tenant(rig, "a-slot", 0)).await;
    let slot = group.one().await;
    rig.publish_all(["a-holder", "b-behind"].map(|text| of_tenant(rig, text, 0).key("K"))).await;
    group.assert_idle().await;
    group.ack(&slot).await;
    assert_eq!(group.drain().await, ["a-holder", "b-behind"]);
}

pub async fn a_sorted_holder_that_expires_or_is_removed_frees_its_key(rig: &Rig) {
    let group = rig.group("workers", ordered()).await;
    let drafts = [
        rig.draft("urgent", 0).priority(1),
        rig.draft("expired", 0).key("E").expires_after(HOUR),
        rig.draft("after expired", 0).key("E").tenant("T"),
        rig.draft("removed", 0).key("removed").order_key("R"),
        rig.draft("after removed", 0).key("R").priority(2),
    ];
    rig.publish_all(drafts).await;
    group.ack(&group.one().await).await;
    rig.advance(2 * HOUR).await;
    assert_eq!(rig.force_cancel(keys(&["removed"])).await.too_late, 1);
    assert_eq!(group.drain().await, ["after removed", "after expired"]);
    assert_eq!(group.counts().await, [0, 0, 0, 1]);
}
