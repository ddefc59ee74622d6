//! Bridges with several targets, and with one end only.

use std::time::Duration;

use laterq_core::{BodyKind, Receive};
use laterq_relay::header;
use serde_json::json;

use crate::scene::Scene;
use crate::{Letter, Node};

pub async fn a_message_may_name_an_allowed_target(mut scene: Scene) -> Node {
    let other = format!("{}.other", scene.target);
    let mut other_inbox = scene.client.create_target(&other).await;
    let allowed = vec![format!("{}.*", scene.target)];
    let node = scene.start_with(scene.config.clone().with("allowed_targets", allowed)).await;
    let to = |body, target| Letter::new(body).header(header::TARGET, target);
    scene.send([to("other", &other), to("own", &scene.target)]).await;

    let arrived = other_inbox.take().await;
    assert_eq!((arrived.text().as_str(), arrived.headers.get(header::TARGET)), ("other", None));
    assert_eq!(scene.inbox.take().await.text(), "own");
    node
}

pub async fn a_target_alone_forwards_what_is_published(mut scene: Scene) -> Node {
    let config = scene.config.clone().without("intake").without("allowed_targets");
    let node = scene.start_with(config).await;
    let elsewhere = format!("{}.other", scene.target);
    node.publish(json!({"body": "stray", "headers": {header::TARGET: elsewhere}})).await;
    let headers = json!({"note": "订单"});
    let message = json!({"body": {"order": 1}, "delay": "300ms", "key": "A-1", "headers": headers});
    let published = node.publish(message).await;

    let arrived = scene.inbox.take().await;
    assert_eq!(arrived.text(), r#"{"order":1}"#);
    assert!(arrived.at >= published.due_at);
    let values = [header::ID, header::KEY, "note"].map(|name| arrived.headers[name].as_str());
    assert_eq!(values, [published.id.as_str(), "A-1", "订单"]);
    let error = node.dead_letters(1).await.remove(0).error.unwrap();
    assert!(error.contains("is not allowed"), "{error}");
    node
}

pub async fn an_intake_alone_feeds_laterq_consumers(scene: Scene) -> Node {
    let config = scene.config.clone().without("target").without("allowed_targets");
    let node = scene.start_with(config).await;
    scene.send([Letter::new("hello").header(header::KEY, "A-1").header("note", "kept")]).await;
    node.stored(1).await;

    let request = Receive { create: true, ..Receive::up_to(1) };
    let received =
        node.own_topic().group("workers").unwrap().receive(request, Duration::from_secs(60)).await;
    let content = received.unwrap().remove(0).message.content;
    assert_eq!((content.body.kind, &content.body.bytes[..]), (BodyKind::Text, &b"hello"[..]));
    assert_eq!(content.key.as_deref(), Some("A-1"));
    assert!(content.headers.contains(&("note".into(), "kept".into())), "{:?}", content.headers);
    // A group that nobody serves would keep every message for ever.
    assert_eq!(node.store.topic(&node.topic).await.unwrap().groups.len(), 1);
    node
}
