use std::time::Duration;

use laterq_client::*;

use crate::{Broker, texts};

#[tokio::test]
async fn a_delivery_is_extended_snoozed_nacked_and_acked() {
    let broker = Broker::start().await;
    let Broker { client, topic, group, .. } = &broker;
    topic.send(Message::text("work")).await.unwrap();

    let first = broker.due().await.remove(0);
    assert_eq!(group.extend([&first.receipt], "2h").await.unwrap().done, 1);
    client.advance_clock("1h").await.unwrap();
    assert!(broker.due().await.is_empty());

    group.snooze([&first.receipt], "1h").await.unwrap();
    client.advance_clock("1h").await.unwrap();
    let second = broker.due().await.remove(0);
    assert_eq!(second.attempt, 1);

    group.nack([&second.receipt], Nack::new().error("busy").delay("0s")).await.unwrap();
    let third = broker.due().await.remove(0);
    assert_eq!(third.attempt, 2);

    let settled = group.ack([&first.receipt, &third.receipt]).await.unwrap();
    assert_eq!((settled.done, settled.stale), (1, vec![first.receipt]));
}

#[tokio::test]
async fn dead_letters_are_listed_redriven_and_discarded() {
    let broker = Broker::start().await;
    let Broker { client, topic, group, .. } = &broker;
    topic.send_batch(&["a", "b", "c"].map(|key| Message::text(key).key(key))).await.unwrap();
    let due = broker.due().await;
    let receipts = due.iter().map(|delivery| &delivery.receipt);
    group.nack(receipts, Nack::new().error("bad").dead(true)).await.unwrap();

    let rejected = DeadFilter::new().reason(DeadReason::Rejected);
    let letters = group.dead_letters(rejected).all().await.unwrap();
    assert_eq!(texts(&letters), ["a", "b", "c"]);
    assert_eq!(letters[0].error.as_deref(), Some("bad"));

    assert_eq!(group.redrive(DeadSelection::ids([&letters[0].id])).await.unwrap(), 1);
    let only_b = DeadSelection::matching(DeadFilter::new().key("b"));
    assert_eq!(group.discard(only_b).await.unwrap(), 1);
    assert_eq!(group.redrive_spread(DeadSelection::all(), "1m").await.unwrap(), 1);
    client.advance_clock("1m").await.unwrap();
    assert_eq!(texts(&broker.due().await), ["a", "c"]);
}

#[tokio::test]
async fn a_group_pauses_and_replays() {
    let broker = Broker::start().await;
    let Broker { topic, group, .. } = &broker;
    topic.send(Message::text("once")).await.unwrap();
    group.ack([&broker.due().await[0].receipt]).await.unwrap();

    assert!(group.pause().await.unwrap().paused);
    assert_eq!(group.seek(Position::Earliest).await.unwrap().ready, 1);
    assert!(broker.due().await.is_empty());
    assert!(!group.resume().await.unwrap().paused);
    assert_eq!(texts(&broker.due().await), ["once"]);
}

#[tokio::test]
async fn a_long_poll_outlasts_the_timeout() {
    let broker = Broker::start().await;
    broker.topic.send(Message::text("late").delay("500ms")).await.unwrap();
    let hasty = Client::builder(broker.server.url()).timeout(Duration::from_millis(100));
    let group = hasty.build().unwrap().topic("orders").group("closer");
    assert_eq!(texts(&group.receive(Receive::new().wait("1m")).await.unwrap()), ["late"]);
}
