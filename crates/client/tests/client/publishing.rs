use std::time::Duration;

use laterq_client::*;
use serde_json::value::RawValue;

use crate::{Broker, texts};

#[tokio::test]
async fn every_kind_of_body_arrives_as_it_was_sent() {
    let broker = Broker::start().await;
    let json = r#"{"zz": 9007199254740993, "a": []}"#;
    let messages = [
        Message::text("订单 \"1\"\n").key("a/b").tag("t").header("x", "old").header("x", "new"),
        Message::json(&RawValue::from_string(json.to_owned()).unwrap()).unwrap(),
        Message::json(&()).unwrap(),
        Message::bytes([0, 255]),
        Message::text("[1, 2]"),
    ];
    broker.topic.send_batch(&messages).await.unwrap();

    let due = broker.due().await;
    assert_eq!(texts(&due[..3]), ["订单 \"1\"\n", json, "null"]);
    assert_eq!((due[0].key.as_deref(), due[0].header("x")), (Some("a/b"), Some("new")));
    assert_eq!(due[0].json::<String>().unwrap(), "订单 \"1\"\n");
    assert_eq!(due[3].bytes().unwrap(), [0, 255]);
    assert!(due[3].text().is_err());
    assert_eq!(due[4].json::<Vec<u8>>().unwrap(), [1, 2]);
}

#[tokio::test]
async fn due_times_are_taken_in_every_form() {
    let Broker { client, topic, .. } = &Broker::start().await;
    let now = client.set_clock("2030-01-01T00:00:00Z").await.unwrap();
    let local = Message::text("").due_at("2030-03-01 09:00").time_zone("Asia/Shanghai");
    let sent = topic.send(local).await.unwrap();
    assert_eq!(sent.due_at.to_string(), "2030-03-01T01:00:00.000Z");
    let again = topic.send(Message::text("").due_at(jiff::Timestamp::from(sent.due_at))).await;
    assert_eq!(again.unwrap().due_at, sent.due_at);

    let two_hours = [
        Message::text("").delay(Duration::from_secs(7200)),
        Message::text("").delay(jiff::SignedDuration::from_hours(2)),
        Message::text("").delay_level(18),
    ];
    for sent in topic.send_batch(&two_hours).await.unwrap() {
        assert_eq!((sent.due_at.as_millis() - now.as_millis()) / 3_600_000, 2);
    }
    let buckets = topic.forecast("6h", "90m").await.unwrap();
    assert_eq!(buckets.iter().map(|bucket| bucket.count).collect::<Vec<_>>(), [0, 3, 0, 0]);
}

#[tokio::test]
async fn outcomes_tell_repeats_apart() {
    let Broker { topic, .. } = &Broker::start().await;
    let timer = || Message::text("").key("k").delay("1h");
    let repeats = [
        timer().dedup_id("1"),
        timer().dedup_id("1"),
        timer().if_exists(IfExists::Keep),
        timer().if_exists(IfExists::Replace),
    ];
    let sent = topic.send_batch(&repeats).await.unwrap();
    let outcomes: Vec<_> = sent.iter().map(|sent| sent.outcome.as_str()).collect();
    assert_eq!(outcomes, ["created", "duplicate", "kept", "replaced"]);
    assert!(topic.send_batch(&[]).await.unwrap().is_empty());
}

#[tokio::test]
async fn messages_are_moved_cancelled_and_traced() {
    let broker = Broker::start().await;
    let topic = &broker.topic;
    let key = "a&b=订单 +1";
    let timeout = topic.send(Message::text("").key(key).tag("timeout").delay("1h")).await.unwrap();
    topic.send(Message::text("").key(key).tag("reminder")).await.unwrap();

    let moved = topic.reschedule(Selection::key(key), Due::after("2h")).await.unwrap();
    assert_eq!((moved.rescheduled, moved.too_late), (1, 1));
    assert!(topic.message(&timeout.id).await.unwrap().due_at > timeout.due_at);

    let cancelled = topic.cancel(Selection::key(key).tag("timeout")).await.unwrap();
    assert_eq!((cancelled.cancelled, cancelled.too_late), (1, 0));
    let traced = topic.messages(MessageFilter::new().key(key)).all().await.unwrap();
    let states: Vec<_> = traced.iter().map(|message| message.state.clone()).collect();
    assert_eq!(states, [MessageState::Due, MessageState::Cancelled]);

    assert_eq!(topic.force_cancel(Selection::id(&traced[0].id)).await.unwrap().too_late, 1);
    assert!(broker.due().await.is_empty());
}

#[tokio::test]
async fn pages_cover_a_list_and_resume_from_a_cursor() {
    let Broker { topic, .. } = &Broker::start().await;
    let numbers: Vec<_> = (0..7).map(|number| number.to_string()).collect();
    let messages: Vec<_> = numbers.iter().map(|text| Message::text(text).delay("1h")).collect();
    topic.send_batch(&messages).await.unwrap();

    let scheduled = || topic.messages(MessageFilter::new().state(MessageState::Scheduled));
    let mut pages = scheduled().page_size(3);
    let mut listed = pages.next_page().await.unwrap().unwrap();
    assert_eq!(listed.len(), 3);
    listed.extend(scheduled().resume(pages.cursor().unwrap()).page_size(2).all().await.unwrap());
    assert_eq!(texts(&listed), numbers);
}
