use laterq_server::{Role, Token};
use reqwest::Method;
use serde_json::{Value, json};

use crate::support::{Broker, Reply, each};
use crate::wire::Wire;
use crate::{GROUP, MESSAGES, TOPIC};

const ROLES: [Role; 4] = [Role::Publish, Role::Consume, Role::Read, Role::Admin];

/// Each role's name is a token for the topics `t*`, and `root` may do everything.
async fn start(more: impl IntoIterator<Item = Token>) -> Broker {
    Broker::with(|config| {
        config.tokens.extend(ROLES.map(|role| Token::new(role.name(), &[role], &["t*"]).unwrap()));
        config.tokens.push(Token::admin("root").unwrap());
        config.tokens.extend(more);
    })
    .await
}

impl Broker {
    async fn call(&self, token: &str, method: &str, path: &str, body: impl ToString) -> Reply {
        let request = self.request(method.parse().unwrap(), path);
        Reply::to(request.bearer_auth(token).body(body.to_string())).await
    }
}

/// The rule in words, apart from the server's table. `None` is for routes that need no token.
fn tokens_for(method: &str, template: &str) -> Option<Vec<&'static str>> {
    Some(match (method, template.rsplit('/').next().unwrap()) {
        (_, "healthz" | "readyz") => return None,
        (_, "backup" | "metrics") | ("POST", "clock") => vec!["root"],
        (_, "roles") => vec!["publish", "consume", "read", "admin", "root"],
        ("GET", _) => vec!["read", "admin", "root"],
        ("POST", "messages" | "cancel" | "reschedule") => vec!["publish", "admin", "root"],
        ("POST", "receive" | "ack" | "nack" | "snooze" | "extend") => {
            vec!["consume", "admin", "root"]
        }
        _ => vec!["admin", "root"],
    })
}

#[tokio::test]
async fn every_route_in_the_document_needs_its_role_on_its_topic() {
    let broker = start([]).await;
    let document = broker.get("/openapi.json").await.ok();
    assert_eq!(document["components"]["securitySchemes"]["token"]["scheme"], "bearer");
    let mut guarded = 0;
    for (template, item) in document["paths"].as_object().unwrap() {
        for (method, operation) in item.as_object().unwrap() {
            let (method, path) = (method.to_uppercase(), template.replace(['{', '}'], ""));
            let bare = Reply::to(broker.request(method.parse().unwrap(), &path)).await;
            let Some(allowed) = tokens_for(&method, template) else {
                assert_eq!((bare.status, &operation["security"]), (200, &Value::Null));
                continue;
            };
            bare.refused(401, "Authorization: is missing");
            let role = match path.as_str() {
                "/v1/roles" => None,
                "/metrics" => Some("read".to_owned()),
                _ => Some(allowed[0].replace("root", "admin")),
            };
            let security = json!([{"token": role.as_slice()}]);
            assert_eq!(operation["security"], security, "{method} {path}");
            for token in ["publish", "consume", "read", "admin", "root"] {
                // A request that is let in gets as far as its unknown field.
                let reply = broker.call(token, &method, &path, r#"{"bogus": 1}"#).await;
                let expected = if allowed.contains(&token) { 400 } else { 403 };
                assert_eq!(reply.status, expected, "{token} {method} {path}: {}", reply.text);
                if template.contains("{topic}") && token != "root" {
                    let elsewhere =
                        path.replace("/topic/", "/other/").replace("s/topic", "s/other");
                    broker.call(token, &method, &elsewhere, "").await.refused(403, "\"other\"");
                }
            }
            guarded += 1;
        }
    }
    assert!(guarded >= 31);
}

#[tokio::test]
async fn only_the_whole_secret_is_accepted_and_none_is_repeated() {
    let broker = start([]).await;
    let with = |value: &str| {
        Reply::to(broker.request(Method::GET, "/v1/topics").header("authorization", value))
    };
    for value in ["Bearer roo", "Bearer rootx", "Bearer ROOT", "Bearer ", "root", "Basic root"] {
        let reply = with(value).await;
        reply.refused(401, "Authorization: ");
        assert_eq!(reply.headers["www-authenticate"], "Bearer");
        assert!(!reply.text.to_lowercase().contains("roo"));
    }
    with("bearer  root").await.ok();
    assert_eq!(Reply::to(broker.request(Method::HEAD, "/v1/backup")).await.status, 401);
    broker.get("/v1/nothing").await.refused(401, "is missing");
    broker.call("read", "GET", "/v1/nothing", "").await.refused(404, "not a route");
}

#[tokio::test]
async fn a_stranger_is_refused_before_the_body_is_read() {
    let broker = start([]).await;
    assert_eq!(
        Wire::post(&broker, MESSAGES, "Content-Length: 9999", b"").await.status().await,
        401
    );
}

#[tokio::test]
async fn a_pattern_is_matched_against_the_decoded_name() {
    let broker = start([Token::new("eu", &[Role::Publish], &["*3"]).unwrap()]).await;
    broker.call("eu", "POST", "/v1/topics/%63/messages", "{}").await.refused(403, "\"c\"");
    broker.call("eu", "POST", "/v1/topics/c%33/messages", "{}").await.ok();
}

#[tokio::test]
async fn first_use_creates_what_a_put_may_not_and_force_needs_admin() {
    let broker = start([]).await;
    broker.call("publish", "PUT", TOPIC, "").await.refused(403, "`admin`");
    broker.call("consume", "PUT", GROUP, "").await.refused(403, "`admin`");
    broker.call("publish", "POST", MESSAGES, json!({"key": "k"})).await.ok();
    let received = broker.call("consume", "POST", &format!("{GROUP}/receive"), "").await;
    assert_eq!(each(&received.messages(), "key"), json!(["k"]));

    let path = format!("{TOPIC}/cancel");
    let cancel =
        |token, force| broker.call(token, "POST", &path, json!({"keys": ["k"], "force": force}));
    cancel("publish", true).await.refused(403, "`admin`");
    assert_eq!(cancel("publish", false).await.ok()["too_late"], 1);
    assert_eq!(cancel("admin", true).await.ok()["too_late"], 1);
    assert!(broker.call("read", "GET", MESSAGES, "").await.messages().is_empty());
}

#[tokio::test]
async fn entries_with_one_secret_add_up_without_mixing() {
    let grants = [(Role::Publish, "out"), (Role::Read, "in")];
    let broker =
        start(grants.map(|(role, topic)| Token::new("app", &[role], &[topic]).unwrap())).await;
    broker.call("app", "POST", "/v1/topics/out/messages", "{}").await.ok();
    broker.call("app", "GET", "/v1/topics/in", "").await.refused(404, "topic `in`");
    broker.call("app", "POST", "/v1/topics/in/messages", "{}").await.refused(403, "`publish`");
    broker.call("app", "GET", "/v1/topics/out", "").await.refused(403, "`read`");
}

#[tokio::test]
async fn the_topic_list_shows_only_permitted_topics_even_in_its_cursors() {
    let broker = start([Token::new("even", &[Role::Read], &["*0", "*2"]).unwrap()]).await;
    let put = async |name| broker.call("root", "PUT", &format!("/v1/topics/{name}"), "").await.ok();
    let list = async || {
        let mut pages = vec![broker.call("even", "GET", "/v1/topics?limit=2", "").await.ok()];
        while let Some(next) = pages.last().unwrap()["next"].as_str() {
            let path = format!("/v1/topics?limit=2&cursor={next}");
            pages.push(broker.call("even", "GET", &path, "").await.ok());
        }
        pages
    };
    for name in ["a0", "a2", "b0", "b2"] {
        put(name).await;
    }
    let pages = list().await;
    let names = pages.iter().map(|page| each(page["topics"].as_array().unwrap(), "name"));
    assert_eq!(names.collect::<Value>(), json!([["a0", "a2"], ["b0", "b2"]]));
    for hidden in ["a", "a1", "a3", "b3"] {
        put(hidden).await;
    }
    assert_eq!(list().await, pages);
    broker.call("even", "GET", "/v1/topics?cursor=!", "").await.refused(400, "cursor: ");
}

#[tokio::test]
async fn the_docs_need_no_token_and_work_under_any_name() {
    let broker = start([]).await;
    for path in ["/docs", "/docs/swagger-initializer.js", "/openapi.json"] {
        assert_eq!(broker.get(path).await.status, 200, "{path}");
    }
    let behind_a_proxy = broker.request(Method::POST, MESSAGES).header("host", "laterq:7460");
    let request = behind_a_proxy.header("origin", "https://queue.example").body("{}");
    Reply::to(request.bearer_auth("publish")).await.ok();
}

#[tokio::test]
async fn no_auth_does_not_turn_tokens_off() {
    let mut broker = start([]).await;
    broker.config.no_auth = true;
    broker.restart().await;
    broker.get("/v1/topics").await.refused(401, "is missing");
}
