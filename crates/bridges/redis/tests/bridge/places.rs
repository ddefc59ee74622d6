//! Lists, channels and Redisson's queue. The suite covers streams.

use laterq_bridge_conformance::{Client, Config, Fixture, Letter, Node, eventually, now, unique};
use laterq_core::HOUR_MS;
use laterq_redis_conn::{Address, Link};
use laterq_relay::header;
use laterq_services::shared_url;
use redis::{Cmd, cmd};
use serde_json::json;

use crate::Redis;

/// One JVM serves all three.
#[tokio::test]
#[ignore = "needs Redis and a JVM"]
async fn redisson_works_unchanged() {
    let url = shared_url(Redis::SHARED_URL).unwrap();
    let client = Client::start::<Redis>(&url).await;
    tokio::join!(
        a_delayed_queue_is_imported(&client, &url),
        a_list_takes_json_and_feeds_a_blocking_queue(&client, &url),
        a_channel_waits_for_a_subscriber(&client, &url),
    );
}

async fn a_delayed_queue_is_imported(client: &Client, url: &str) {
    let queue = unique("orders");
    let intake = format!("redisson:{queue}");
    let config = Config::from_page(Redis::PAGE, 1).with("url", url).with("intake", &*intake);
    let offered_at = now();
    client.send(&intake, [Letter::new("offered before").delay_ms(HOUR_MS)]).await;
    let node = Node::start::<Redis>(&config.with("target", format!("list:{queue}"))).await;
    let waiting = node.stored(1).await.remove(0).message;
    assert!((offered_at..=now()).contains(&(waiting.due_at - HOUR_MS)));

    let (mut inbox, sent_at) = (client.listen(&intake).await, now());
    client.send(&intake, [Letter::new("订单").delay_ms(3_000)]).await;
    let arrived = inbox.take().await;
    assert_eq!(arrived.text(), "订单");
    assert!(arrived.at >= sent_at + 3_000);
    assert_eq!(node.stored(2).await.len(), 2);
    let keys = ["", "_timeout"].map(|part| format!("redisson_delay_queue{part}:{{{queue}}}"));
    assert_eq!(link(url).query::<u64>("", cmd("EXISTS").arg(&keys)).await, Ok(0));
}

async fn a_list_takes_json_and_feeds_a_blocking_queue(client: &Client, url: &str) {
    let [intake, target] = ["in", "out"].map(|end| format!("list:{}", unique(end)));
    let config = Config::from_page(Redis::PAGE, 0).with("url", url).with("intake", &*intake);
    let node = Node::start::<Redis>(&config.with("target", &*target)).await;
    let example = Redis::PAGE.split("```json\n").nth(1).unwrap().lines().next().unwrap();
    let bad = [
        ("plain text", "element: is not a JSON object"),
        (r#"{"body": 1, "delay": "1h"}"#, "\"delay\": is not known"),
        (r#"{"body": 1, "laterq_key": []}"#, "\"laterq_key\": is not text"),
    ];
    let good = [example, r#"{"body_base64": "aGk=", "laterq_delay_ms": 1, "headers": null}"#];
    client.send(&intake, bad.map(|it| it.0).into_iter().chain(good).map(Letter::new)).await;

    let mut inbox = client.listen(&target).await;
    assert_eq!(inbox.take().await.text(), "hi");
    node.hasten("A-1001").await;
    assert_eq!(inbox.take().await.text(), r#"{"order": "A-1001"}"#);
    let dead = client.listen(&Redis::dead_letter(&intake)).await.take_all(bad.len()).await;
    for (element, reason) in bad {
        assert!(dead[element].headers[header::ERROR].starts_with(reason), "{dead:?}");
    }
}

async fn a_channel_waits_for_a_subscriber(client: &Client, url: &str) {
    let target = format!("channel:{}", unique("out"));
    let config = Config::from_page(Redis::PAGE, 0).with("url", url).without("intake");
    let node = Node::start::<Redis>(&config.with("target", &*target)).await;
    assert_eq!(first_error(&node).await, "the channel has no subscriber");
    assert_eq!(client.listen(&target).await.take().await.text(), "order");
}

#[tokio::test]
#[ignore = "needs a Redis cluster"]
async fn on_a_cluster_a_list_feeds_a_list_and_binary_fields_pass_between_streams() {
    let url = shared_url("REDIS_CLUSTER_URL").unwrap();
    let (config, link) = (Config::from_page(Redis::PAGE, 0).with("url", &*url), link(&url));
    let start = async |kind: &str| {
        let (from, to) = (unique("in"), unique("out"));
        let config = config.clone().with("intake", format!("{kind}:{from}"));
        (Node::start::<Redis>(&config.with("target", format!("{kind}:{to}"))).await, from, to)
    };

    let (_node, from, to) = start("list").await;
    link.query::<()>(&from, &Cmd::rpush(&from, r#"{"body": "order"}"#)).await.unwrap();
    let pop = || async { link.query::<Option<String>>(&to, &Cmd::lpop(&to, None)).await.unwrap() };
    assert_eq!(eventually("the element", pop).await, "order");

    let (node, from, to) = start("stream").await;
    let fields: [&[u8]; 4] = [b"\xffname", b"\0\xff", b"\xffname", b"again"];
    // An id that is no time must not count as one.
    let mut add = cmd("XADD");
    add.arg(&from).arg("1-1").arg(&fields).arg(&["laterq_delay", "1h", "laterq_key", "k"]);
    link.query::<()>(&from, &add).await.unwrap();
    assert!(node.stored(1).await[0].message.due_at > now());
    node.hasten("k").await;
    let read = || async {
        let entries = link.query(&to, &Cmd::xrange_all(&to)).await;
        Vec::<(String, Vec<Vec<u8>>)>::pop(&mut entries.unwrap())
    };
    let (_, arrived) = eventually("the entry", read).await;
    assert_eq!(arrived[..5], [&fields[..], &[&b"laterq_id"[..]]].concat());
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn a_key_of_another_type_fails_the_attempt() {
    let (url, key) = (shared_url(Redis::SHARED_URL).unwrap(), unique("out"));
    link(&url).query::<()>(&key, &Cmd::set_ex(&key, "text", 600)).await.unwrap();
    for kind in ["list", "stream"] {
        let config = Config::from_page(Redis::PAGE, 0).with("url", &*url).without("intake");
        let node = Node::start::<Redis>(&config.with("target", format!("{kind}:{key}"))).await;
        assert!(first_error(&node).await.contains("WRONGTYPE"));
    }
}

/// Publishes "order", and gives the error of its first attempt.
async fn first_error(node: &Node) -> String {
    node.failure_of(&node.publish(json!({"body": "order"})).await.id).await
}

pub fn link(url: &str) -> Link {
    Link::new(Address::parse(url).unwrap()).unwrap()
}
