//! What happened to a message, and who did it.

use laterq_server::{Config, Token};
use reqwest::Method;
use serde_json::{Value, json};

use crate::support::{Broker, Reply, each};
use crate::{GROUP, MESSAGES, TOPIC};

fn token(secret: &str, name: &str) -> Token {
    Token::admin(secret).unwrap().named(name).unwrap()
}

async fn post(broker: &Broker, secret: &str, path: &str, body: Value) -> Reply {
    Reply::to(broker.request(Method::POST, path).bearer_auth(secret).body(body.to_string())).await
}

async fn look_up(broker: &Broker, published: &Value) -> Value {
    let path = format!("{MESSAGES}/{}", published["id"].as_str().unwrap());
    Reply::to(broker.request(Method::GET, &path).bearer_auth("1")).await.ok()
}

fn history(message: &Value, field: &str) -> Value {
    each(message["history"].as_array().unwrap(), field)
}

#[tokio::test]
async fn a_history_names_the_token_of_each_step() {
    let tokens = vec![token("1", "shop"), token("2", "support"), Token::admin("3").unwrap()];
    let broker = Broker::with(|config| config.tokens = tokens).await;
    let published = post(&broker, "1", MESSAGES, json!({"key": "k", "delay": "1h"})).await.ok();
    let request = json!({"where": {"key_prefix": "k"}, "delay": "0s"});
    post(&broker, "2", &format!("{TOPIC}/reschedule"), request).await.ok();
    let settle = async |secret, route: &str, mut body: Value| {
        let received =
            post(&broker, secret, &format!("{GROUP}/receive"), json!({"lease": "1h"})).await;
        body["receipts"] = each(&received.messages(), "receipt");
        post(&broker, secret, &format!("{GROUP}/{route}"), body).await.ok();
    };
    settle("3", "nack", json!({"error": "it broke", "dead": true})).await;
    assert_eq!(look_up(&broker, &published).await["groups"][0]["outcome"], Value::Null);
    post(&broker, "2", &format!("{GROUP}/redrive"), json!({"all": true})).await.ok();

    let renamed = Config { tokens: vec![token("1", "billing")], ..broker.config.clone() };
    broker.server().reload(&renamed).unwrap();
    settle("1", "ack", json!({})).await;

    let message = look_up(&broker, &published).await;
    let events = ["published", "rescheduled", "nacked", "dead", "redriven", "acked"];
    assert_eq!(history(&message, "event"), json!(events));
    assert_eq!(
        history(&message, "by"),
        json!(["shop", "support", null, null, "support", "billing"])
    );
    let (nacked, at) = (&message["history"][2], &message["history"][2]["at"]);
    let expected =
        json!({"at": at, "event": "nacked", "group": "g", "attempt": 1, "error": "it broke"});
    assert_eq!((nacked, &message["groups"][0]["outcome"]), (&expected, &json!("acked")));
}

#[tokio::test]
async fn a_caller_cannot_give_itself_a_name() {
    let broker = Broker::with(|config| config.tokens = vec![token("1", "shop")]).await;
    for field in ["by", "publisher"] {
        post(&broker, "1", MESSAGES, json!({field: "other"})).await.refused(400, field);
    }
    for name in ["", "schedule:daily", "a\nb", &"n".repeat(65), "s3cret"] {
        let refusal = Token::admin("s3cret").unwrap().named(name).unwrap_err().detail;
        assert!(refusal.starts_with("name: ") && !refusal.contains("s3cret"), "{refusal}");
    }
}

#[tokio::test]
async fn each_group_says_why_it_is_done() {
    let broker = Broker::start().await;
    for (group, settings) in [("g", json!({})), ("h", json!({"tags": ["x"]})), ("i", json!({}))] {
        broker.put(&format!("{TOPIC}/groups/{group}"), settings).await.ok();
    }
    let published = broker.publish("t", json!({})).await;
    broker.settle("nack", &broker.drain("t", "g").await, json!({"dead": true})).await;
    broker.post(&format!("{GROUP}/discard"), json!({"all": true})).await.ok();
    assert!(broker.drain("t", "h").await.is_empty());
    broker.post(&format!("{TOPIC}/groups/i/seek"), json!({"to": "now"})).await.ok();

    let groups = look_up(&broker, &published).await["groups"].take();
    assert_eq!(
        each(groups.as_array().unwrap(), "outcome"),
        json!(["discarded", "filtered", "skipped"])
    );
    assert!(broker.get(MESSAGES).await.messages()[0].get("history").is_none());
}
