//! Each call of the client reaches the engine.

use laterq_broker::*;
use tempfile::{TempDir, tempdir};

async fn open() -> (Broker, Topic, TempDir) {
    let folder = tempdir().unwrap();
    let broker = Broker::open_with_test_clock(folder.path()).await.unwrap();
    let topic = broker.client().topic("orders");
    (broker, topic, folder)
}

#[tokio::test]
async fn messages_are_sent_found_moved_and_cancelled() {
    let (_broker, topic, _folder) = open().await;
    let key = "订单 &=+%";
    let bytes = topic.send(Message::bytes([0, 255]).key(key).delay("1h")).await.unwrap();
    let batch = [Message::text("text").header("h", "v"), Message::json(&[1, 2]).unwrap()];
    assert_eq!(topic.send_batch(&batch).await.unwrap().len(), 2);

    let all = topic.messages(MessageFilter::new()).page_size(1).all().await.unwrap();
    let bodies: Vec<_> = all.iter().map(|message| message.bytes().unwrap()).collect();
    assert_eq!(bodies, [&b"text"[..], b"[1,2]", &[0, 255]]);
    assert_eq!(all[0].header("h"), Some("v"));

    let moved = topic.reschedule(Selection::key(key), Due::after("90m")).await.unwrap();
    assert_eq!(topic.message(&bytes.id).await.unwrap().due_at, moved.messages[0].due_at);
    assert_eq!(topic.forecast("2h", "1h").await.unwrap()[1].count, 1);
    assert_eq!(topic.cancel(Selection::id(&bytes.id)).await.unwrap().cancelled, 1);
    let record = &topic.messages(MessageFilter::new().key(key)).all().await.unwrap()[0];
    assert!(record.state == MessageState::Cancelled && record.body.is_none(), "{record:?}");
}

#[tokio::test]
async fn deliveries_are_settled_in_every_way() {
    let (broker, topic, _folder) = open().await;
    let group = topic.group("closer");
    let receive = async || [group.receive(Receive::new()).await.unwrap().remove(0).receipt];
    topic.send(Message::text("job").delay("30m")).await.unwrap();
    assert!(group.receive(Receive::new().wait("0s")).await.unwrap().is_empty());
    let later = broker.client().advance_clock("30m").await.unwrap();
    assert!(broker.client().now().await.unwrap() >= later);

    assert_eq!(group.snooze(receive().await, "0s").await.unwrap().done, 1);
    group.nack(receive().await, Nack::new().dead(true).error("no")).await.unwrap();
    let letters = group.dead_letters(DeadFilter::new()).all().await.unwrap();
    assert_eq!((letters[0].text().unwrap(), letters[0].attempt), ("job".to_owned(), 1));
    assert_eq!(group.redrive(DeadSelection::all()).await.unwrap(), 1);
    let receipts = receive().await;
    assert_eq!(group.extend(&receipts, "1h").await.unwrap().done, 1);
    assert_eq!(group.ack(&receipts).await.unwrap().done, 1);

    assert_eq!(group.seek(Position::Earliest).await.unwrap().ready, 1);
    group.nack(receive().await, Nack::new().dead(true)).await.unwrap();
    assert_eq!(group.discard(DeadSelection::all()).await.unwrap(), 1);
}

#[tokio::test]
async fn topics_groups_and_schedules_are_managed() {
    let (broker, topic, _folder) = open().await;
    let (client, group) = (broker.client(), topic.group("closer"));
    client.alive().await.unwrap();
    assert_eq!(client.ready().await.unwrap().store, "embedded");
    topic.put(TopicSettings::new().retention("7d")).await.unwrap();
    assert_eq!(client.topics().all().await.unwrap()[0].retention, "7d");
    group.put(GroupSettings::new().max_attempts(2)).await.unwrap();
    assert!(group.pause().await.unwrap().paused && !group.resume().await.unwrap().paused);

    let hourly = Schedule::every("1h").message(Message::text("tick"));
    topic.put_schedule("hourly", hourly).await.unwrap();
    client.advance_clock("1h").await.unwrap();
    assert_eq!(group.receive(Receive::new()).await.unwrap()[0].text().unwrap(), "tick");
    assert_eq!(topic.schedules().all().await.unwrap().len(), 1);

    topic.delete_schedule("hourly").await.unwrap();
    assert!(topic.schedule("hourly").await.unwrap_err().is_not_found());
    group.delete().await.unwrap();
    assert!(group.info().await.unwrap_err().is_not_found());
    topic.delete().await.unwrap();
    assert!(topic.info().await.unwrap_err().is_not_found());
}

#[tokio::test]
async fn settings_are_edited_and_a_stale_etag_changes_nothing() {
    let (_broker, topic, _folder) = open().await;
    let group = topic.group("closer");
    group.edit(|it| it.rate(5.0)).await.unwrap();
    topic.put_schedule_if("s", Schedule::every("1h"), Condition::Absent).await.unwrap();
    let of_topic = Condition::Matches(topic.info_with_etag().await.unwrap().1);
    let of_group = Condition::Matches(group.info_with_etag().await.unwrap().1);
    let of_schedule = Condition::Matches(topic.schedule_with_etag("s").await.unwrap().1);

    assert_eq!(topic.edit(|it| it.retention("7d")).await.unwrap().retention, "7d");
    assert_eq!(group.edit(|it| it.max_attempts(2)).await.unwrap().rate, Some(5.0));
    assert_eq!(topic.edit_schedule("s", |it| it.count(2)).await.unwrap().upcoming.len(), 2);

    let refusals = [
        topic.put_if(TopicSettings::new(), of_topic.clone()).await.err(),
        group.put_if(GroupSettings::new(), Condition::Absent).await.err(),
        topic.put_schedule_if("s", Schedule::every("2h"), of_schedule.clone()).await.err(),
        topic.delete_schedule_if("s", of_schedule).await.err(),
        group.delete_if(of_group).await.err(),
        topic.delete_if(of_topic).await.err(),
    ];
    assert_eq!(refusals.map(|refusal| refusal?.status()), [Some(412); 6]);
}

#[tokio::test]
async fn a_bad_message_fails_alone_and_what_needs_a_server_says_so() {
    let (broker, topic, _folder) = open().await;
    let send = |delay| topic.send(Message::text("").delay(delay));
    let (good, bad) = tokio::join!(send("1s"), send("5000"));
    assert_eq!(good.unwrap().outcome, PublishOutcome::Created);
    assert!(bad.unwrap_err().to_string().starts_with("delay: "));

    let hooked = GroupSettings::new().webhook(Webhook::new("http://127.0.0.1/hook"));
    let refusals = [topic.group("g").put(hooked).await.err(), broker.client().backup().await.err()];
    for refusal in refusals {
        assert!(refusal.unwrap().to_string().contains("needs a server"));
    }
}
