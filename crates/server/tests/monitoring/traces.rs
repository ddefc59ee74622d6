use reqwest::Method;
use serde_json::{Value, json};

use crate::endpoint::Endpoint;
use crate::support::{Broker, Reply, each};

const PARENT: &str = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01";

#[tokio::test]
async fn a_publish_passes_its_context_to_messages_that_have_room_and_none_of_their_own() {
    let broker = Broker::with(|config| config.limits.headers = 3).await;
    let (own, full) = (json!({"TraceParent": "mine"}), json!({"a": "1", "b": "2"}));
    publish(&broker, PARENT, json!([{}, {"headers": own}, {"headers": full}])).await;
    publish(&broker, "not-a-context", json!({"headers": {"a": "1"}})).await;

    let passed = json!({"traceparent": PARENT, "tracestate": "shop=1"});
    let headers = each(&broker.drain("t", "g").await, "headers");
    assert_eq!(headers, json!([passed, own, full, {"a": "1"}]));
}

#[tokio::test]
async fn a_webhook_carries_the_context_under_its_own_name() {
    let mut endpoint = Endpoint::start().await;
    let broker = Broker::with(|it| it.webhook_hosts = vec![endpoint.address.to_string()]).await;
    let webhook = json!({"url": endpoint.url(), "secret": "whsec_bGF0ZXJxIHRlc3RzIHNpZ24gd2l0aCB0aGlzIGtleSE="});
    broker.put("/v1/topics/t/groups/g", json!({"webhook": webhook})).await.ok();

    publish(&broker, PARENT, json!({})).await;
    let call = endpoint.call().await;
    assert_eq!((call.header("traceparent"), call.header("tracestate")), (PARENT, "shop=1"));
    call.accept();

    broker.publish("t", json!({"headers": {"traceparent": "a\r\nx: y"}})).await;
    let call = endpoint.call().await;
    assert!(!call.headers.contains_key("traceparent") && !call.headers.contains_key("x"));
    call.accept();
}

async fn publish(broker: &Broker, parent: &str, messages: Value) {
    let request = broker.request(Method::POST, "/v1/topics/t/messages").body(messages.to_string());
    Reply::to(request.header("traceparent", parent).header("tracestate", "shop=1")).await.ok();
}
