//! Finding messages by tenant and by the start of their key, and dead letters by how they died.

use laterq_core::*;

use super::lanes::of_tenant;
use crate::conformance::rig::*;

pub async fn messages_are_listed_by_tenant(rig: &Rig) {
    let drafts = [("a-due", 0), ("b", 1), ("_", 2), ("a-tagged", 3), ("a-cancelled", 4)];
    let drafts = drafts.map(|(text, hours)| of_tenant(rig, text, hours * HOUR).key("K").tag(text));
    let published = rig.publish_all(drafts).await;
    rig.publish(rig.draft("longer", HOUR).tenant("ab")).await;
    rig.cancel(ids(&[&published[4].id])).await;
    let of_a = |filter| MessageFilter { tenant: Some("a".into()), ..filter };
    assert_eq!(rig.listed_texts(of_a(everything())).await, ["a-due", "a-tagged"]);
    assert_eq!(rig.listed_texts(of_a(in_state(MessageState::Scheduled))).await, ["a-tagged"]);
    assert_eq!(rig.listed_texts(of_a(with_key("K"))).await, ["a-due", "a-tagged", ""]);
    let tagged = MessageFilter { tag: Some("b".into()), ..everything() };
    assert_eq!(rig.list(of_a(tagged)).await, []);
}

pub async fn a_key_prefix_is_plain_text_and_keeps_timeline_order(rig: &Rig) {
    let all = [
        "ab-2", "a", "ab", "ab-1", "AB", "xab", "a%", "a_", "a*", "a.", "a\\", "a\0b", "订单",
        "ab-9",
    ];
    rig.publish_all((1..).zip(all).map(|(hours, key)| rig.draft(key, hours * HOUR).key(key))).await;
    rig.publish(rig.draft("keyless", HOUR)).await;
    rig.cancel(keys(&["ab-9"])).await;
    for prefix in ["a", "ab", "ab-", "a%", "a_", "a*", "a.", "a\\", "a\0", "订", "abc"] {
        let filter = MessageFilter { key_prefix: Some(prefix.into()), ..everything() };
        let expected = all.into_iter().filter(|key| key.starts_with(prefix) && *key != "ab-9");
        assert_eq!(rig.listed_texts(filter).await, expected.collect::<Vec<_>>(), "{prefix:?}");
    }
    let both = MessageFilter { key_prefix: Some("x".into()), ..with_key("ab") };
    assert_eq!(rig.list(both).await, []);
}

pub async fn dead_letters_are_listed_and_resolved_by_tenant_and_error(rig: &Rig) {
    let group = rig.workers().await;
    let long = "e".repeat(5_000);
    let longer = format!("{long}!");
    let rows = [
        ("a1", Some("busy")),
        ("b1", Some("busy")),
        ("a2", Some("busy!")),
        ("_1", None),
        ("b2", Some("")),
        ("a3", Some(&long)),
        ("a4", Some(&longer)),
    ];
    for (text, error) in rows {
        rig.publish(of_tenant(rig, text, 0)).await;
        let error = error.map(Into::into);
        group
            .settle(&group.one().await, Settlement::Nack { error, delay_ms: None, dead: true })
            .await;
    }
    let filter = |tenant: Option<&str>, error: Option<&str>| DeadFilter {
        tenant: tenant.map(Into::into),
        error: error.map(Into::into),
        ..Default::default()
    };
    for (tenant, error, expected) in [
        (Some("b"), None, "b1 b2"),
        (None, Some("busy"), "a1 b1"),
        (Some("a"), Some("busy"), "a1"),
        (None, Some(""), "_1 b2"),
        (None, Some(&*long), "a3"),
        (None, Some("bus"), ""),
    ] {
        assert_eq!(texts(&group.dead_where(filter(tenant, error)).await).join(" "), expected);
    }
    assert_eq!(group.discard(DeadSelection::All(filter(None, Some(&long)))).await, 1);
    assert_eq!(group.discard(DeadSelection::All(filter(None, Some("")))).await, 2);
    assert_eq!(group.redrive(DeadSelection::All(filter(Some("b"), None))).await, 1);
    assert_eq!(group.drain().await, ["b1"]);
    assert_eq!(texts(&group.dead().await), ["a1", "a2", "a4"]);
}

pub async fn died_by_leaves_out_the_letters_that_came_later(rig: &Rig) {
    let group = rig.group("workers", GroupSettings { max_attempts: 1, ..plain() }).await;
    rig.publish_due(&["abandoned", "counted", "later"]).await;
    let [_, counted, later] = exactly(group.all().await);
    group.settle(&counted, reject()).await;
    let died_at = only(group.dead().await).died_at;
    rig.advance(HOUR).await;
    group.settle(&later, reject()).await;
    rig.advance(LEASE).await;
    let by = |died_by| DeadFilter { died_by: Some(died_by), ..Default::default() };
    assert_eq!(group.dead_where(by(died_at - 1)).await, []);
    assert_eq!(texts(&group.dead_where(by(died_at)).await), ["counted"]);
    let ended = DeadFilter { error: Some(LEASE_ENDED.into()), ..by(rig.now()) };
    assert_eq!(texts(&group.dead_where(ended).await), ["abandoned"]);
    assert_eq!(group.redrive(DeadSelection::All(by(died_at))).await, 1);
    group.reject_all().await;
    assert_eq!(group.discard(DeadSelection::All(by(died_at))).await, 0, "it has died again since");
    assert_eq!(group.counts().await, [0, 0, 0, 3]);
}
