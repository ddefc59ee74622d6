use reqwest::Method;
use serde_json::{Value, json};

use crate::support::{Broker, Reply};
use crate::{GROUP, MESSAGES, TOPIC};

const ROUTES: &str = "
    /healthz GET
    /metrics GET
    /readyz GET
    /v1/activity GET
    /v1/backup GET
    /v1/bridges GET
    /v1/clock GET, POST
    /v1/nodes GET
    /v1/roles GET
    /v1/topics GET
    /v1/topics/{topic} GET, PUT, PATCH, DELETE
    /v1/topics/{topic}/activity GET
    /v1/topics/{topic}/cancel POST
    /v1/topics/{topic}/forecast GET
    /v1/topics/{topic}/groups/{group} GET, PUT, PATCH, DELETE
    /v1/topics/{topic}/groups/{group}/ack POST
    /v1/topics/{topic}/groups/{group}/dead GET
    /v1/topics/{topic}/groups/{group}/dead-summary GET
    /v1/topics/{topic}/groups/{group}/discard POST
    /v1/topics/{topic}/groups/{group}/extend POST
    /v1/topics/{topic}/groups/{group}/nack POST
    /v1/topics/{topic}/groups/{group}/pause POST
    /v1/topics/{topic}/groups/{group}/preview POST
    /v1/topics/{topic}/groups/{group}/receive POST
    /v1/topics/{topic}/groups/{group}/redrive POST
    /v1/topics/{topic}/groups/{group}/resume POST
    /v1/topics/{topic}/groups/{group}/rotate-secret POST
    /v1/topics/{topic}/groups/{group}/seek POST
    /v1/topics/{topic}/groups/{group}/snooze POST
    /v1/topics/{topic}/groups/{group}/tenants GET
    /v1/topics/{topic}/messages GET, POST
    /v1/topics/{topic}/messages/{id} GET
    /v1/topics/{topic}/preview POST
    /v1/topics/{topic}/reschedule POST
    /v1/topics/{topic}/schedules GET
    /v1/topics/{topic}/schedules/{name} GET, PUT, PATCH, DELETE
    /v1/topics/{topic}/schedules/{name}/preview POST
    /v1/topics/{topic}/transfer POST
    /v1/topics/{topic}/transfer/dump POST
    /v1/topics/{topic}/transfer/restore POST";

/// Each route's template, a path that matches it, and its methods.
fn routes() -> impl Iterator<Item = (&'static str, String, &'static str)> {
    let routes = ROUTES.lines().filter_map(|line| line.trim().split_once(' '));
    routes.map(|(template, methods)| (template, template.replace(['{', '}'], ""), methods))
}

#[tokio::test]
async fn the_document_and_the_server_have_the_same_routes() {
    let broker = Broker::start().await;
    let document = broker.get("/openapi.json").await.ok();
    assert!(document["openapi"].as_str().unwrap().starts_with("3.1"));
    assert_eq!(document["paths"].as_object().unwrap().len(), routes().count());
    for (template, path, methods) in routes() {
        assert_eq!(Reply::to(broker.request(Method::TRACE, &path)).await.headers["allow"], methods);
        let item = document["paths"][template].as_object().unwrap();
        assert_eq!(item.len(), methods.split(", ").count(), "{template}");
        for method in methods.split(", ") {
            let operation = &item[&method.to_lowercase()];
            let parameters = operation["parameters"].as_array().into_iter().flatten();
            let in_path = parameters.filter(|parameter| parameter["in"] == "path");
            assert_eq!(in_path.count(), template.matches('{').count(), "{method} {template}");
            assert!(
                operation["summary"].is_string() && operation["responses"]["default"].is_object()
            );
        }
    }
}

#[tokio::test]
async fn every_route_refuses_an_unknown_field_or_parameter() {
    let broker = Broker::start().await;
    for (_, path, methods) in routes().filter(|(template, ..)| template.starts_with("/v1")) {
        for method in methods.split(", ").map(|method| method.parse::<Method>().unwrap()) {
            let with_parameter =
                broker.request(method.clone(), &format!("{path}?bogus=1")).body("{}");
            Reply::to(with_parameter).await.refused(400, "bogus");
            Reply::to(broker.request(method, &path).body(r#"{"bogus": 1}"#))
                .await
                .refused(400, "bogus");
        }
    }
}

#[tokio::test]
async fn a_get_creates_nothing() {
    let broker = Broker::start().await;
    for (_, path, _) in routes().filter(|route| route.0.contains('{') && route.2.contains("GET")) {
        broker.get(&path).await.refused(404, "topic `topic`");
    }
    assert_eq!(broker.get("/v1/topics").await.ok(), json!({"topics": [], "next": null}));
}

#[tokio::test]
async fn every_reference_resolves_and_the_examples_are_accepted() {
    let broker = Broker::start().await;
    let reply = broker.get("/openapi.json").await;
    let document = reply.ok();
    let references = reply.text.split(r##""$ref":"#"##).skip(1);
    for pointer in references.map(|rest| rest.split('"').next().unwrap()) {
        assert!(document.pointer(pointer).is_some(), "{pointer}");
    }
    let example = |name: &str| document["components"]["schemas"][name]["examples"][0].clone();
    broker.put(TOPIC, example("TopicSettings")).await.ok();
    broker.put(GROUP, example("GroupSettings")).await.ok();
    broker.put(&format!("{TOPIC}/schedules/s"), example("ScheduleSettings")).await.ok();
    broker.publish("t", example("Publish")).await;
    for (parent, route) in
        [(TOPIC, "Reschedule"), (TOPIC, "Cancel"), (GROUP, "Seek"), (GROUP, "Redrive")]
    {
        broker.post(&format!("{parent}/{}", route.to_lowercase()), example(route)).await.ok();
    }
}

#[tokio::test]
async fn replies_that_are_written_by_hand_match_their_schemas() {
    let broker = Broker::start().await;
    let schemas = &broker.get("/openapi.json").await.ok()["components"]["schemas"];
    let assert_matches = |name: &str, reply: &Value| {
        let mut fields = reply.as_object().unwrap().keys();
        assert!(
            fields.all(|field| schemas[name]["properties"][field].is_object()),
            "{name}: {reply}"
        );
        let mut required = schemas[name]["required"].as_array().unwrap().iter();
        assert!(
            required.all(|field| reply.get(field.as_str().unwrap()).is_some()),
            "{name}: {reply}"
        );
    };
    broker.publish("t", json!([{"body": 1, "expires_after": "1h"}, {"body_base64": "AA=="}])).await;
    let received = broker.post(&format!("{GROUP}/receive"), json!({"max": 2})).await;
    broker.settle("nack", &received.messages(), json!({"dead": true})).await;
    for (list, entry, reply) in [
        ("Received", "Delivery", received),
        ("MessageList", "Message", broker.get(MESSAGES).await),
        ("DeadList", "DeadLetter", broker.get(&format!("{GROUP}/dead")).await),
    ] {
        assert_matches(list, &reply.ok());
        assert_matches(entry, &reply.messages()[0]);
        assert_matches(entry, &reply.messages()[1]);
    }
}

#[tokio::test]
async fn the_docs_page_needs_only_this_server() {
    let broker = Broker::start().await;
    let page = broker.get("/docs").await;
    assert!(
        page.headers["content-security-policy"].to_str().unwrap().starts_with("default-src 'self'")
    );
    let files: Vec<_> = page.text.split('"').filter(|part| part.starts_with("/docs/")).collect();
    assert_eq!(files.len(), 4);
    for file in files {
        assert_eq!(broker.get(file).await.status, 200, "{file}");
    }
    assert!(broker.get("/docs/swagger-initializer.js").await.text.contains("/openapi.json"));
}
