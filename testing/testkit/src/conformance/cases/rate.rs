//! A group's rate limit.

use laterq_core::*;

use crate::conformance::rig::*;

/// A little over one message an hour, so that rounding never makes an hour too short.
pub(super) const HOURLY: f64 = 1.001 / 3_600.0;

pub async fn the_rate_paces_one_group(rig: &Rig) {
    let (group, other) = (limited(rig, HOURLY).await, rig.workers().await);
    rig.publish_due(&["a", "b", "c"]).await;
    for text in ["a", "b", "c"] {
        assert_eq!(group.drain().await, [text]);
        rig.advance(HOUR).await;
    }
    assert_eq!(other.drain().await, ["a", "b", "c"]);
}

pub async fn an_empty_reply_says_when_the_limit_ends(rig: &Rig) {
    let group = limited(rig, HOURLY).await;
    rig.publish_due(&["a", "b"]).await;
    group.drain().await;
    assert!(group.assert_idle().await.is_some_and(|at| at <= rig.now() + HOUR));
}

pub async fn repeats_count_and_filtered_or_expired_messages_do_not(rig: &Rig) {
    let group = rig.group("limited", GroupSettings { rate: Some(HOURLY), ..tagged(&["x"]) }).await;
    let expired = rig.draft("expired", -DAY).tag("x").expires_after(HOUR);
    rig.publish_all([rig.draft("filtered", 0), expired, rig.draft("a", 0).tag("x")]).await;
    group.settle(&group.one().await, nack_for(0)).await;
    group.assert_idle().await;
    rig.advance(HOUR).await;
    assert_eq!(group.drain().await, ["a"]);
}

pub async fn a_rest_saves_up_no_burst(rig: &Rig) {
    let group = limited(rig, 100.0).await;
    rig.publish_due(&["a"; 500]).await;
    rig.advance(DAY).await;
    assert_between(group.receive(request(BATCH)).await.deliveries.len() as i64, 1, 11);
}

pub async fn a_put_changes_the_rate_but_grants_no_allowance(rig: &Rig) {
    let group = limited(rig, HOURLY).await;
    rig.publish_due(&["a", "b", "c"]).await;
    assert_eq!(group.drain().await, ["a"]);
    limited(rig, HOURLY).await.assert_idle().await;
    group.put(plain()).await;
    assert_eq!(group.drain().await, ["b", "c"]);
}

async fn limited(rig: &Rig, rate: f64) -> Consumer<'_> {
    rig.group("limited", GroupSettings { rate: Some(rate), ..plain() }).await
}
