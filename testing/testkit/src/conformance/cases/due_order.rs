//! Nothing is early, and first attempts go out in timeline order.

use laterq_core::*;

use crate::conformance::rig::*;

pub async fn a_message_waits_for_its_due_time(rig: &Rig) {
    let group = rig.workers().await;
    let published = rig.publish(rig.draft("a", 2 * HOUR)).await;
    rig.advance(HOUR).await;
    assert!(group.assert_idle().await.is_some_and(|at| at <= published.due_at));
    assert_eq!(rig.trace(&published.id).await.state, MessageState::Scheduled);
    rig.set_clock(published.due_at).await;
    assert_eq!(rig.trace(&published.id).await.state, MessageState::Due);
    let delivery = group.one().await;
    assert_eq!((delivery.message.id, delivery.attempt), (published.id, 1));
}

pub async fn first_attempts_go_in_due_order_with_ties_in_publish_order(rig: &Rig) {
    let (group, now) = (rig.workers().await, rig.now());
    let mut expected = Vec::new();
    for batch in 0..6 {
        let numbers = batch * 50..(batch + 1) * 50;
        let due: Vec<_> = numbers.map(|n| (now + HOUR * (1 + n * 7 % 5), n.to_string())).collect();
        rig.publish_all(due.iter().map(|(at, text)| rig.draft(text, 0).due(*at))).await;
        expected.extend(due);
        if batch == 2 {
            rig.restart().await;
        }
    }
    expected.sort_by_key(|(due_at, _)| *due_at);
    let expected: Vec<_> = expected.into_iter().map(|(_, text)| text).collect();
    assert_eq!(rig.listed_texts(everything()).await, expected);
    rig.advance(DAY).await;
    assert_eq!(group.drain().await, expected);
}

pub async fn a_long_delay_does_not_hold_up_a_short_one(rig: &Rig) {
    let group = rig.workers().await;
    rig.publish(rig.draft("long", 6 * DAY)).await;
    group.assert_idle().await;
    let short = rig.publish(rig.draft("short", HOUR)).await;
    assert!(group.assert_idle().await.is_some_and(|at| at <= short.due_at));
    rig.advance(HOUR).await;
    assert_eq!(group.drain().await, ["short"]);
}

pub async fn a_past_due_time_is_kept_and_joins_the_end_of_the_timeline(rig: &Rig) {
    let group = rig.workers().await;
    rig.publish_all([rig.draft("a", HOUR), rig.draft("b", HOUR), rig.draft("e", DAY)]).await;
    rig.advance(2 * HOUR).await;
    group.ack(&group.one().await).await;
    let late = [rig.draft("c", -DAY), rig.draft("d", -2 * DAY)];
    let published = rig.publish_all(late.clone()).await;
    assert_eq!([published[0].due_at, published[1].due_at], [late[0].due_at, late[1].due_at]);
    assert_eq!(rig.listed_texts(everything()).await, ["a", "b", "c", "d", "e"]);
    assert_eq!(rig.scheduled().await, 1);
    let deliveries = group.all().await;
    assert_eq!(texts(&deliveries), ["b", "c", "d"]);
    assert_eq!(deliveries[2].message.due_at, late[1].due_at);
}

pub async fn a_due_time_long_past_arrives_and_the_store_then_idles(rig: &Rig) {
    let group = rig.workers().await;
    let year_1 = -62_135_596_800_000;
    rig.publish_all([rig.draft("ancient", 0).due(year_1), rig.draft("epoch", 0).due(0)]).await;
    rig.publish(rig.draft("normal", HOUR)).await;
    rig.restart().await;
    assert_eq!(rig.list(everything()).await[0].message.due_at, year_1);
    rig.advance(HOUR).await;
    assert_eq!(group.drain().await, ["ancient", "epoch", "normal"]);
    assert!(group.assert_idle().await.is_none_or(|at| at > rig.now()));
}

pub async fn delays_beyond_32_bits_stay_exact(rig: &Rig) {
    let group = rig.workers().await;
    let drafts = [1 << 31, (1 << 32) + 1, 3_650 * DAY].map(|delay_ms| rig.draft("far", delay_ms));
    rig.publish_all(drafts.clone()).await;
    rig.restart().await;
    for (index, draft) in drafts.iter().enumerate() {
        rig.set_clock(draft.due_at - HOUR).await;
        group.assert_idle().await;
        assert_eq!(rig.scheduled().await, 3 - index as u64);
        rig.set_clock(draft.due_at).await;
        let delivery = only(group.all().await);
        assert_eq!(delivery.message.due_at, draft.due_at);
        group.ack(&delivery).await;
    }
}

pub async fn none_of_a_thousand_close_delays_is_early(rig: &Rig) {
    let (group, first_due_at) = (rig.workers().await, rig.now() + HOUR);
    rig.publish_all((0..1_000).rev().map(|n| rig.draft("", 0).due(first_due_at + n))).await;
    rig.set_clock(first_due_at - 5).await;
    let mut due_times = Vec::new();
    while due_times.len() < 1_000 {
        let asked_at = rig.now();
        let deliveries = group.receive(request(BATCH)).await.deliveries;
        let answered_at = rig.now();
        assert!(!deliveries.is_empty() || asked_at < first_due_at + due_times.len() as i64);
        assert!(deliveries.iter().all(|delivery| delivery.message.due_at <= answered_at));
        due_times.extend(deliveries.iter().map(|delivery| delivery.message.due_at));
        rig.advance(1).await;
    }
    assert!(due_times.into_iter().eq(first_due_at..first_due_at + 1_000));
}

pub async fn repeats_go_first_with_the_oldest_time_first(rig: &Rig) {
    let group = rig.workers().await;
    rig.publish_due(&["a", "b", "c"]).await;
    let [a, b, c] = exactly(group.all().await);
    rig.publish_due(&["d"]).await;
    group.settle(&a, nack_for(3 * HOUR)).await;
    group.settle(&b, Settlement::Snooze { delay_ms: HOUR }).await;
    group.settle(&c, nack_for(2 * HOUR)).await;
    rig.advance(4 * HOUR).await;
    assert_eq!(group.drain().await, ["b", "c", "a", "d"]);
}
