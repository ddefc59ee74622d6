//! Roles, activity and bridges.

use laterq_engine::telemetry::{BridgeEvent, LinkState, Side};
use laterq_server::{Role, Token};
use reqwest::Method;
use serde_json::{Value, json};

use crate::support::{Broker, Reply, each};

/// `shop` may read the topics `t*` and publish to `t`, and `root` may do everything.
async fn add_tokens(broker: &mut Broker) {
    broker.config.tokens = vec![
        Token::new("shop", &[Role::Read], &["t*"]).unwrap(),
        Token::new("shop", &[Role::Publish], &["t"]).unwrap(),
        Token::admin("root").unwrap(),
    ];
    broker.restart().await;
}

async fn get_as(broker: &Broker, token: &str, path: &str) -> Value {
    Reply::to(broker.request(Method::GET, path).bearer_auth(token)).await.ok()
}

fn total(activity: &Value, count: &str) -> u64 {
    let samples = activity["samples"].as_array().unwrap();
    samples.iter().map(|sample| sample[count].as_u64().unwrap()).sum()
}

#[tokio::test]
async fn roles_follow_the_token_and_the_topic() {
    let mut broker = Broker::start().await;
    let all = json!({"roles": ["publish", "consume", "read", "admin"]});
    assert_eq!(broker.get("/v1/roles").await.ok(), all);
    broker.get("/v1/roles?topic=a%20b").await.refused(400, "topic: ");

    add_tokens(&mut broker).await;
    assert_eq!(get_as(&broker, "root", "/v1/roles?topic=t").await, all);
    for (query, roles) in [
        ("", json!(["publish", "read"])),
        ("?topic=t", json!(["publish", "read"])),
        ("?topic=t2", json!(["read"])),
        ("?topic=other", json!([])),
    ] {
        let reply = get_as(&broker, "shop", &format!("/v1/roles{query}")).await;
        assert_eq!(reply["roles"], roles, "{query}");
    }
}

#[tokio::test]
async fn activity_counts_each_step_and_how_late_deliveries_were() {
    let broker = Broker::start().await;
    let messages = json!([{"delay": "1h"}, {"delay": "1h"}, {"delay": "1h", "key": "paid"}]);
    broker.publish("t", messages).await;
    broker.post("/v1/topics/t/cancel", json!({"keys": ["paid"]})).await.ok();
    broker.advance("1s").await;
    let activity = broker.get("/v1/topics/t/activity").await.ok();
    assert_eq!(["published", "cancelled"].map(|count| total(&activity, count)), [3, 1]);

    broker.advance("61m").await;
    let deliveries = broker.drain("t", "g").await;
    broker.settle("ack", &deliveries[..1], json!({})).await;
    broker.settle("nack", &deliveries[1..], json!({})).await;
    broker.advance("1s").await;
    let activity = broker.get("/v1/activity").await.ok();
    let counts = ["published", "delivered", "acked", "nacked"].map(|count| total(&activity, count));
    assert_eq!(counts, [0, 2, 1, 1]);
    let samples = activity["samples"].as_array().unwrap();
    let late: Vec<_> = samples.iter().filter_map(|it| it["lateness_p99_ms"].as_f64()).collect();
    assert!(samples.len() == 300 && late.len() == 1 && late[0] > 60_000.0, "{late:?}");
    assert_eq!(activity["node"], broker.get("/v1/activity").await.ok()["node"]);
}

#[tokio::test]
async fn activity_leaves_out_the_topics_that_a_token_may_not_read() {
    let mut broker = Broker::start().await;
    add_tokens(&mut broker).await;
    let post = async |path: &str, body: &'static str| {
        Reply::to(broker.request(Method::POST, path).bearer_auth("root").body(body)).await.ok()
    };
    for topic in ["t", "t2", "other"] {
        post(&format!("/v1/topics/{topic}/messages"), "{}").await;
    }
    post("/v1/clock", r#"{"advance": "1s"}"#).await;
    assert_eq!(total(&get_as(&broker, "root", "/v1/activity").await, "published"), 3);
    assert_eq!(total(&get_as(&broker, "shop", "/v1/activity").await, "published"), 2);
    assert_eq!(total(&get_as(&broker, "shop", "/v1/topics/t/activity").await, "published"), 1);
}

#[tokio::test]
async fn bridges_show_each_side_to_those_who_may_read_their_topic() {
    let mut broker = Broker::start().await;
    add_tokens(&mut broker).await;
    let telemetry = broker.server().engine().telemetry();
    let meters = [("out", "t"), ("hidden", "other")];
    let [meter, _hidden] = meters.map(|(name, topic)| telemetry.bridge(name, "kafka", topic));
    meter.set(Side::Target, LinkState::Down("connection refused".to_owned()));
    meter.count(BridgeEvent::Forwarded, 5);
    meter.count(BridgeEvent::Failed, 2);

    let target = json!({"state": "down", "error": "connection refused", "passed": 5, "failed": 2});
    let bridge =
        json!({"name": "out", "kind": "kafka", "topic": "t", "intake": null, "target": target});
    assert_eq!(get_as(&broker, "shop", "/v1/bridges").await, json!({"bridges": [bridge]}));
    let all = get_as(&broker, "root", "/v1/bridges").await;
    assert_eq!(each(all["bridges"].as_array().unwrap(), "name"), json!(["out", "hidden"]));
}
