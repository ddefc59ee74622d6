//! What a JMS message keeps, and what becomes of one that STOMP cannot carry.

use laterq_bridge_conformance::{Client, Config, Letter, now, unique};
use laterq_relay::header;
use serde_json::json;

use crate::Scene;

const PERSISTENT: &str = "2";

pub async fn the_kind_and_the_jms_headers_survive(client: &Client, config: &Config) {
    let config = config.clone().with("forward_empty_text", true);
    let mut scene = Scene::with_target(client, &config, &format!("/topic/{}", unique("out"))).await;
    let kept = [
        ("jms.correlationId", "ID:a:1"),
        ("jms.type", "Order"),
        ("jms.priority", "7"),
        ("amount", "42"),
        ("path", " C:\\new\r\n"),
    ];
    for (kind, body) in
        [("text", "订单 😀"), ("bytes", "plain"), ("text", "a\0b\0\nc\0"), ("text", "")]
    {
        let letter = Letter::new(body).header("jms.kind", kind).header("jms.replyTo", "replies");
        let letter = kept.iter().fold(letter, |letter, (name, value)| letter.header(name, value));
        let sent_at = now();
        scene.send([letter.header("jms.timeToLive", "600000").delay_ms(200)]).await;

        let arrived = scene.inbox.take().await;
        let value = |name: &'static str| (name, arrived.headers.get(name).map_or("", |it| it));
        assert_eq!((&*arrived.text(), value("jms.kind").1), (body, kind));
        assert_eq!(kept.map(|(name, _)| value(name)), kept);
        assert_eq!(
            [value("jms.replyTo").1, value("jms.deliveryMode").1],
            ["queue://replies", PERSISTENT]
        );
        let lives_from = value("jms.expiration").1.parse::<i64>().unwrap() - 600_000;
        assert!((sent_at + 200..=arrived.at).contains(&lives_from));
    }
    scene.node.stop().await;
}

pub async fn what_stomp_cannot_carry_stays_whole_in_the_broker(client: &Client, config: &Config) {
    let mut scene = Scene::start(client, &config.clone().with("max_frame_bytes", 50_000)).await;
    let (large, long) = ("x".repeat(60_000), "y".repeat(20_000));
    let bad = [
        ("map", "jms.kind", "map", "a map, object or stream"),
        (&large, "jms.kind", "text", "max_frame_bytes"),
        ("long", "note", &long, "10 KiB"),
        ("clash", "transaction", "T-1", "a name that STOMP uses"),
    ];
    let letters = bad.map(|(body, name, value, _)| {
        Letter::new(body).header(name, value).header("test", &scene.intake)
    });
    scene.send(letters.into_iter().chain([Letter::new("good")])).await;

    assert_eq!(scene.inbox.take().await.text(), "good");
    let (mut reasons, mut originals) =
        (scene.dead_letters().await, client.listen("ActiveMQ.DLQ").await);
    for (body, name, value, reason) in bad {
        assert!(reasons.take().await.headers[header::ERROR].contains(reason), "{reason}");
        let mut original = originals.take().await;
        while original.headers.get("test") != Some(&scene.intake) {
            original = originals.take().await;
        }
        assert!(original.text() == body && original.headers[name] == value, "{reason}");
    }
    scene.node.stop().await;
}

pub async fn a_property_that_stomp_hides_is_refused(client: &Client, config: &Config) {
    let mut scene = Scene::start(client, config).await;
    let names = ["ack", "destination", "expires", "persistent", "redelivered", "subscription"];
    let letters = names.map(|name| Letter::new(name).header(name, "1"));
    scene.send(letters.into_iter().chain([Letter::new("good")])).await;

    assert_eq!(scene.inbox.take().await.text(), "good");
    for (name, letter) in scene.dead_letters().await.take_all(names.len()).await {
        assert!(letter.headers[header::ERROR].contains(&name), "{letter:?}");
    }
    scene.node.stop().await;
}

pub async fn a_message_that_breaks_the_connection_holds_up_no_other(
    client: &Client,
    config: &Config,
) {
    let mut scene = Scene::start(client, config).await;
    let mut ids = Vec::new();
    for (body, headers) in [
        ("refused", json!({"destination": "/queue/elsewhere"})),
        ("breaks", json!({"reply-to": "/queue/"})),
        ("good", json!({"AMQ_SCHEDULED_DELAY": "60000"})),
    ] {
        ids.push(scene.node.publish(json!({"body": body, "headers": headers})).await.id);
    }

    let arrived = scene.inbox.take().await;
    assert_eq!((&*arrived.text(), arrived.headers.get("AMQ_SCHEDULED_DELAY")), ("good", None));
    assert!(scene.node.failure_of(&ids[0]).await.contains("a name that STOMP uses"));
    assert_ne!(scene.node.failure_of(&ids[1]).await, "");
    scene.node.stop().await;
}
