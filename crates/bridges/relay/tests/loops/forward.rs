use std::time::Duration;

use laterq_core::*;
use laterq_relay::{BATCH_MESSAGES, Outcome, Outgoing};

use crate::rig::{GROUP, Rig, TOPIC, arrival};

#[tokio::test]
async fn what_an_outage_leaves_unsent_goes_first_and_spends_no_attempt() {
    let mut rig = Rig::start();
    rig.take(["a", "b", "c"].map(|id| arrival(id, &[]))).await;
    let (batch, answer) = rig.sent().await;
    assert_eq!(bodies(&batch), "abc");
    rig.take([arrival("d", &[])]).await;
    answer.send(vec![Outcome::Delivered]).unwrap();

    let mut resent = String::new();
    while resent.len() < 3 {
        let (batch, answer) = rig.sent().await;
        resent += &bodies(&batch);
        answer.send(vec![Outcome::Reject { error: "no".into() }; batch.len()]).unwrap();
    }
    assert_eq!(resent, "bcd");
    rig.bridges.shutdown().await;
    let dead = rig
        .store
        .dead_letters(TOPIC, GROUP, &Default::default(), &PageRequest::first(9))
        .await
        .unwrap()
        .items;
    assert_eq!(dead.iter().map(|letter| letter.attempt).collect::<Vec<_>>(), [1, 1, 1]);
}

#[tokio::test]
async fn a_backlog_goes_out_in_full_batches_and_in_order() {
    let mut rig = Rig::start();
    let count = BATCH_MESSAGES + 10;
    let ids = || (0..count).map(|number| format!("{number},"));
    // A longer jump would pass for downtime, and a first receive after it would wait for the intake.
    rig.take(ids().map(|id| arrival(&id, &[("laterq_delay", "5s")])).collect::<Vec<_>>()).await;
    rig.store.move_clock(ClockMove::Advance { by_ms: 5 * SECOND_MS }).await.unwrap();

    let mut sent = String::new();
    for size in [BATCH_MESSAGES, 10] {
        let (batch, answer) = rig.sent().await;
        assert_eq!(batch.len(), size);
        sent += &bodies(&batch);
        answer.send(vec![Outcome::Delivered; size]).unwrap();
    }
    assert_eq!(sent, ids().collect::<String>());
    rig.bridges.shutdown().await;
    assert_eq!(rig.store.group(TOPIC, GROUP).await.unwrap().counts, GroupCounts::default());
}

#[tokio::test]
async fn a_shutdown_hands_back_what_the_target_does_not_answer() {
    let mut rig = Rig::start();
    rig.take([arrival("a", &[])]).await;
    let _unanswered = rig.sent().await;
    rig.bridges.shutdown().await;

    let request = Receive::up_to(1);
    let again =
        rig.engine.own_group(TOPIC, GROUP).unwrap().receive(request, Duration::ZERO).await.unwrap();
    assert_eq!(again[0].attempt, 1);
}

#[tokio::test]
async fn a_deleted_topic_comes_back_with_its_group() {
    let mut rig = Rig::start();
    rig.take([arrival("a", &[("laterq_delay", "1h")])]).await;
    rig.store.delete_topic(TOPIC).await.unwrap();
    rig.take([arrival("b", &[])]).await;
    assert_eq!(bodies(&rig.sent().await.0), "b");
}

fn bodies(batch: &[Outgoing]) -> String {
    batch.iter().map(|sent| str::from_utf8(&sent.message.content.body.bytes).unwrap()).collect()
}
