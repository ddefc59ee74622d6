//! Why a group is done with a message.

use laterq_core::*;

use super::lanes_sorted::sort;
use super::retention::let_time_pass;
use crate::conformance::rig::*;

use Outcome::{Acked, Discarded, Filtered, Skipped};

pub async fn each_message_keeps_its_outcome_when_the_tags_change(rig: &Rig) {
    for tenant in [None, Some("T")] {
        let publish = async |tag: &str| {
            let mut draft = rig.draft(tag, 0).tag(tag);
            draft.content.tenant = tenant.map(Into::into);
            rig.publish(draft).await.id
        };
        let mut published = vec![publish("x").await, publish("y").await];
        let group =
            rig.group("workers", GroupSettings { start: Start::Now, ..tagged(&["x"]) }).await;
        published.extend([publish("x").await, publish("y").await]);
        assert_eq!(group.drain().await, ["x"]);
        published.extend([publish("x").await, publish("y").await]);
        group.put(tagged(&["y"])).await;
        group.reject_all().await;
        assert_eq!(group.trace(&published[5]).await.outcome, None);
        group.discard(all_dead()).await;
        group.put(plain()).await;
        rig.restart().await;
        let expected = [Skipped, Skipped, Acked, Filtered, Filtered, Discarded];
        assert_eq!(outcomes_in(&group, &published).await, expected.map(Some), "{tenant:?}");
        group.delete().await;
    }
}

pub async fn a_seek_skips_what_it_passes_or_drops_and_undoes_nothing(rig: &Rig) {
    let group = rig.group("workers", tagged(&["x"])).await;
    let publish = async |tags: &[&str]| {
        let published = rig.publish_all(tags.iter().map(|tag| rig.draft("", 0).tag(tag))).await;
        published.into_iter().map(|answer| answer.id).collect::<Vec<_>>()
    };
    let mut published = publish(&["x", "y", "x", "x"]).await;
    let [acked, retrying, _leased] = exactly(group.all().await);
    group.ack(&acked).await;
    group.settle(&retrying, nack()).await;
    published.extend(publish(&["x", "y"]).await);
    group.steer(Steer::Seek(Start::Now)).await;
    published.extend(publish(&["y"]).await);
    rig.crash().await;
    group.assert_idle().await;
    let expected = [Acked, Filtered, Skipped, Skipped, Skipped, Skipped, Filtered];
    assert_eq!(outcomes_in(&group, &published).await, expected.map(Some));
}

pub async fn a_replay_has_no_outcome_until_it_ends(rig: &Rig) {
    let group = rig.group("workers", tagged(&["x"])).await;
    let published = rig.publish_all(["x", "x", "y"].map(|tag| rig.draft("", 0).tag(tag))).await;
    let published: Vec<_> = published.into_iter().map(|answer| answer.id).collect();
    let [acked, discarded] = exactly(group.all().await);
    group.ack(&acked).await;
    group.settle(&discarded, reject()).await;
    group.discard(all_dead()).await;
    group.put(plain()).await;
    group.steer(Steer::Seek(Start::Earliest)).await;
    assert_eq!(outcomes_in(&group, &published).await, [None; 3]);
    group.steer(Steer::Seek(Start::Now)).await;
    assert_eq!(outcomes_in(&group, &published).await, [Acked, Discarded, Skipped].map(Some));

    group.steer(Steer::Seek(Start::Earliest)).await;
    group.settle(&group.one().await, reject()).await;
    group.discard(all_dead()).await;
    group.drain().await;
    assert_eq!(outcomes_in(&group, &published).await, [Discarded, Acked, Acked].map(Some));
}

pub async fn what_a_replay_filters_was_not_skipped(rig: &Rig) {
    let id = rig.publish(rig.draft("", 0).tag("y")).await.id;
    let group = rig.group("workers", GroupSettings { start: Start::Now, ..tagged(&["x"]) }).await;
    group.steer(Steer::Seek(Start::Earliest)).await;
    group.assert_idle().await;
    assert_eq!(group.trace(&id).await.outcome, Some(Filtered));
}

pub async fn a_seek_skips_what_is_sorted_or_behind_its_key(rig: &Rig) {
    let group = rig.group("workers", ordered()).await;
    let published = rig.publish_all(["holder", "behind"].map(|it| rig.draft(it, 0).key("K"))).await;
    let mut published: Vec<_> = published.into_iter().map(|answer| answer.id).collect();
    published.push(sort(rig, &group).await);
    group.steer(Steer::Seek(Start::Now)).await;
    assert_eq!(outcomes_in(&group, &published).await, [Skipped, Skipped, Acked].map(Some));
}

pub async fn a_start_in_the_future_skips_what_joins_before_it(rig: &Rig) {
    let group = rig.group("workers", starting(Start::At(rig.now() + DAY))).await;
    let published = rig.publish_all([HOUR, 2 * DAY].map(|delay_ms| rig.draft("", delay_ms))).await;
    let published: Vec<_> = published.into_iter().map(|answer| answer.id).collect();
    rig.advance(3 * DAY).await;
    group.drain().await;
    assert_eq!(outcomes_in(&group, &published).await, [Skipped, Acked].map(Some));
}

pub async fn an_outcome_outlasts_the_retention_and_the_events_of_a_slower_group(rig: &Rig) {
    let (quick, picky) =
        (rig.group("quick", plain()).await, rig.group("picky", tagged(&["x"])).await);
    let slow = rig.workers().await;
    rig.set_retention(HOUR).await;
    let id = rig.publish(rig.draft("a", 0)).await.id;
    quick.drain().await;
    picky.assert_idle().await;
    for _ in 0..=HISTORY_EVENTS {
        slow.settle(&slow.one().await, Settlement::Snooze { delay_ms: 0 }).await;
    }
    let_time_pass(rig, 4 * HOUR).await;
    rig.restart().await;
    assert_eq!(quick.trace(&id).await.outcome, Some(Acked));
    assert_eq!(picky.trace(&id).await.outcome, Some(Filtered));
    assert_eq!(rig.history(&id).await.len(), 1 + HISTORY_EVENTS);
}

async fn outcomes_in(group: &Consumer<'_>, ids: &[String]) -> Vec<Option<Outcome>> {
    let mut outcomes = Vec::new();
    for id in ids {
        let trace = group.trace(id).await;
        assert_eq!(trace.outcome.is_some(), trace.state == DeliveryState::Done, "{trace:?}");
        outcomes.push(trace.outcome);
    }
    outcomes
}
