//! What the other routes do with a topic that `laterq move` has taken.

use laterq_core::{Store, TopicSettings, Transfer};
use laterq_engine::TransferStep;
use reqwest::Method;
use serde_json::json;

use crate::support::{Broker, Reply, silent_url};
use crate::{GROUP, TOPIC};

async fn set_transfer(broker: &mut Broker, transfer: Transfer) {
    let settings = TopicSettings { transfer: Some(transfer), ..TopicSettings::default() };
    broker.plant(async |store: &dyn Store| store.put_topic("t", settings).await).await;
}

#[tokio::test]
async fn a_moving_topic_can_be_read_and_deleted_but_not_changed() {
    for (transfer, word) in [(Transfer::Leaving(1), "leaving"), (Transfer::Arriving(1), "arriving")]
    {
        let mut broker =
            Broker::with(|config| config.webhook_hosts = vec!["127.0.0.1".into()]).await;
        broker.put(GROUP, json!({"webhook": {"url": silent_url()}})).await.ok();
        broker.put(&format!("{TOPIC}/schedules/s"), json!({"every": "1h"})).await.ok();
        let etag = broker.get(TOPIC).await.headers["etag"].clone();
        set_transfer(&mut broker, transfer).await;

        let before = broker.get(TOPIC).await;
        assert_eq!((&before.ok()["moving"], &before.headers["etag"]), (&json!(word), &etag));
        for (method, path, body) in [
            (Method::PUT, "", before.ok()),
            (Method::PATCH, "", json!({"retention": "1h"})),
            (Method::POST, "/messages", json!({})),
            (Method::POST, "/cancel", json!({"where": {"tag": "x"}})),
            (Method::POST, "/reschedule", json!({"where": {"tag": "x"}, "shift": "1h"})),
            (Method::PUT, "/groups/new", json!({})),
            (Method::PATCH, "/groups/g", json!({"rate": 1})),
            (Method::DELETE, "/groups/g", json!({})),
            (Method::POST, "/groups/g/pause", json!({})),
            (Method::POST, "/groups/g/seek", json!({"to": "now"})),
            (Method::POST, "/groups/g/rotate-secret", json!({})),
            (Method::POST, "/groups/g/receive", json!({})),
            (Method::PUT, "/schedules/new", json!({"every": "1h"})),
            (Method::DELETE, "/schedules/s", json!({})),
        ] {
            let request = broker.request(method, &format!("{TOPIC}{path}")).body(body.to_string());
            Reply::to(request).await.refused(409, "laterq move");
        }
        broker.advance("2h").await;
        assert_eq!(broker.get(TOPIC).await.ok(), before.ok());
        assert_eq!(broker.get(&format!("{TOPIC}/schedules/s")).await.ok()["fired"], 0);
        broker.delete(TOPIC).await.ok();
    }
}

#[tokio::test]
async fn a_put_neither_sets_nor_drops_the_mark_of_a_move() {
    let mut broker = Broker::start().await;
    assert!(broker.put(TOPIC, json!({"moving": "leaving"})).await.ok().get("moving").is_none());
    broker.put(TOPIC, json!({"transfer": {"leaving": 1}})).await.refused(400, "transfer");

    set_transfer(&mut broker, Transfer::Arrived(7)).await;
    broker.put(TOPIC, json!({"retention": "2h"})).await.ok();
    assert!(broker.patch(TOPIC, json!({"retention": "3h"})).await.ok().get("moving").is_none());
    let stored = broker.server().engine().own_topic("t").unwrap().info().await.unwrap();
    assert_eq!(stored.settings.transfer, Some(Transfer::Arrived(7)));
}

#[tokio::test]
async fn a_waiting_poll_ends_when_its_topic_is_taken() {
    let broker = Broker::start().await;
    let take = async {
        broker.until_polls_wait(2).await;
        let topic = broker.server().engine().own_topic("t").unwrap();
        topic.transfer(TransferStep::Prepare).await.unwrap();
        let origin = topic.transfer_state().await.unwrap().record.origin.unwrap();
        topic.transfer(TransferStep::Leave(origin, 1)).await.unwrap();
    };
    let poll = async || broker.post(&format!("{GROUP}/receive"), json!({"wait": "60s"})).await;
    let (first, second, ()) = tokio::join!(poll(), poll(), take);
    first.refused(409, "laterq move");
    second.refused(409, "laterq move");
}
