//! Bad input names its field and cause, and stores nothing.

use reqwest::Method;
use serde_json::json;

use crate::support::{Broker, Reply};
use crate::{GROUP, MESSAGES, TOPIC};

/// Sends each `(request, cause)` to a fresh server, which must still be empty afterwards.
async fn assert_refused(method: Method, path: &str, cases: &[(&str, &str)]) {
    let broker = Broker::start().await;
    for &(request, cause) in cases {
        let request = match method {
            Method::GET => broker.request(Method::GET, &format!("{path}?{request}")),
            _ => broker.request(method.clone(), path).body(request.to_owned()),
        };
        Reply::to(request).await.refused(400, cause);
    }
    assert_eq!(broker.get("/v1/topics").await.ok()["topics"], json!([]));
}

#[tokio::test]
async fn a_publish_that_is_no_message() {
    let cases = [
        ("", "request: is empty"),
        ("[]", "request: the array is empty"),
        ("hello", "send valid JSON"),
        ("{} {}", "request: trailing characters"),
        (r#"{"body": {"a": }}"#, "body: expected value at line 1 column 16"),
        ("null", "request: invalid type: null, expected a JSON object"),
        (r#"[{}, ["text"]]"#, "[1]: invalid type: sequence"),
        (r#"{"dealy": "1h"}"#, "dealy: unknown field `dealy`, expected one of"),
        (r#"[{}, {}, {"dealy": "1h"}]"#, "[2].dealy: unknown field"),
        (r#"[{}, {"delay": "soon"}]"#, "[1].delay: \"soon\" is not a duration"),
        (r#"{"delay": "1h", "delay": "2h"}"#, "duplicate field `delay`"),
    ];
    assert_refused(Method::POST, MESSAGES, &cases).await;
}

#[tokio::test]
async fn a_publish_with_bad_content() {
    let cases = [
        (r#"{"body": "", "body_base64": ""}"#, "body_base64: cannot stand beside `body`"),
        (r#"{"body_base64": "no base64"}"#, "body_base64: invalid"),
        (r#"{"body": "\ud800"}"#, "body: "),
        (r#"{"key": 1001}"#, "key: invalid type: integer `1001`, expected a string"),
        (r#"{"key": ""}"#, "key: is empty"),
        (r#"{"dedup_id": ""}"#, "dedup_id: is empty"),
        (r#"{"headers": {"n": 1}}"#, "headers.n: invalid type"),
        (r#"{"headers": {"n": "1", "n": "2"}}"#, "headers: \"n\" appears twice"),
        (r#"{"headers": {"": "1"}}"#, "headers: one has an empty name"),
        (r#"{"if_exists": "keep"}"#, "if_exists: compares keys"),
        (r#"{"if_exists": "skip", "key": "k"}"#, "write one of add, keep, replace"),
    ];
    assert_refused(Method::POST, MESSAGES, &cases).await;
}

#[tokio::test]
async fn a_publish_with_a_bad_time() {
    let cases = [
        (r#"{"delay": "5000"}"#, "delay: \"5000\" has no unit; write \"5000s\" or \"5000ms\""),
        (r#"{"delay": 5000}"#, "delay: \"5000\" has no unit"),
        (r#"{"delay": "1 month"}"#, "write days"),
        (r#"{"delay": "3654d"}"#, "delay: 3654d is too long"),
        (r#"{"due_at_ms": 1798200000}"#, "due_at_ms: 1798200000 is probably in seconds"),
        (r#"{"due_at_ms": 1798200000000000}"#, "rather than micro- or nanoseconds"),
        (r#"{"delay_ms": 1798200000000}"#, "goes in `due_at_ms`"),
        (r#"{"delay_ms": 1e300}"#, "delay_ms: "),
        (r#"{"delay_ms": "5"}"#, "delay_ms: invalid type"),
        (r#"{"delay_level": 0}"#, "delay_level: 0 is out of range; give 1 to 18"),
        (r#"{"delay_level": 19}"#, "delay_level: 19 is out of range"),
        (r#"{"delay": "1h", "due_at_ms": 1798200000000}"#, "cannot stand beside `delay`"),
        (r#"{"due_at": "2027-03-01 09:00"}"#, "has no offset"),
        (r#"{"due_at": "2999-01-01T00:00:00Z"}"#, "more than 3653d ahead"),
        (r#"{"due_at": "2027-03-01 09:00", "time_zone": "Mars"}"#, "time_zone: \"Mars\""),
        (r#"{"time_zone": "UTC"}"#, "time_zone: applies to `due_at` only"),
        (r#"{"spread": "-1s"}"#, "spread: -1s is too short"),
        (r#"{"expires_after": "0s"}"#, "expires_after: 0s is too short"),
    ];
    assert_refused(Method::POST, MESSAGES, &cases).await;
}

#[tokio::test]
async fn a_bad_selection() {
    let both = (r#"{"keys": [], "ids": []}"#, "keys, ids, where: give one of the three");
    let long_key = json!({"keys": ["k", "k".repeat(513)]}).to_string();
    let cancels =
        [both, ("", "keys, ids"), (r#"{"keys": ["k", 2]}"#, "keys[1]: "), (&long_key, "keys[1]: ")];
    assert_refused(Method::POST, &format!("{TOPIC}/cancel"), &cancels).await;
    let moves =
        [both, (r#"{"keys": ["k"]}"#, "no new time"), (r#"{"ids": [], "delay": "1"}"#, "delay: ")];
    assert_refused(Method::POST, &format!("{TOPIC}/reschedule"), &moves).await;
}

#[tokio::test]
async fn a_bad_request_to_a_group() {
    let receives = [
        (r#"{"max": -1}"#, "max: invalid value: integer `-1`, expected a count"),
        (r#"{"max": 0}"#, "max: 0 is out of range"),
        (r#"{"max": 1001}"#, "give 1 to 1000"),
        (r#"{"wait": "61s"}"#, "wait: 1m 1s is too long"),
        (r#"{"wait": 20}"#, "wait: \"20\" has no unit"),
        (r#"{"lease": "13h"}"#, "lease: 13h is too long; give at most 12h"),
    ];
    let choices = [
        ("", "ids, all: "),
        (r#"{"all": false}"#, "ids, all: "),
        (r#"{"all": true, "ids": []}"#, "ids, all: "),
        (r#"{"ids": [], "key": "k"}"#, "ids: cannot stand beside"),
        (r#"{"all": true, "reason": "old"}"#, "reason: \"old\" is not known"),
    ];
    for (route, cases) in [
        ("receive", &receives[..]),
        ("redrive", &choices),
        ("discard", &choices),
        ("ack", &[("", "missing field `receipts`"), (r#"[["r"]]"#, "expected a JSON object")]),
        ("nack", &[(r#"{"receipts": [], "dead": true, "delay": "1s"}"#, "`delay` or `dead`")]),
        ("snooze", &[(r#"{"receipts": []}"#, "delay: is missing")]),
        ("extend", &[(r#"{"receipts": [], "lease": "0s"}"#, "lease: 0s is too short")]),
        ("seek", &[("", "missing field `to`"), (r#"{"to": "latest"}"#, "write \"earliest\"")]),
    ] {
        assert_refused(Method::POST, &format!("{GROUP}/{route}"), cases).await;
    }
}

#[tokio::test]
async fn bad_settings() {
    let groups = [
        (r#"{"start": "latest"}"#, "start: "),
        (r#"{"tags": []}"#, "tags: an empty list"),
        (r#"{"tags": ["x", ""]}"#, "tags[1]: is empty"),
        (r#"{"max_attempts": 0}"#, "max_attempts: 0"),
        (r#"{"backoff": []}"#, "backoff: is empty"),
        (r#"{"backoff": ["1s", 5]}"#, "backoff[1]: \"5\" has no unit"),
        (r#"{"jitter": 1.5}"#, "jitter: 1.5"),
        (r#"{"rate": 0}"#, "rate: 0"),
        (r#"{"ready": 1, "ordered": "yes"}"#, "ordered: invalid type"),
    ];
    assert_refused(Method::PUT, GROUP, &groups).await;
    let topics =
        [(r#"{"retention": "-1h"}"#, "retention: "), (r#"{"dedup_window": 5}"#, "dedup_window: ")];
    assert_refused(Method::PUT, TOPIC, &topics).await;
    let schedules = [
        ("", "cron, every: "),
        (r#"{"cron": "* * * * *", "every": "1m"}"#, "cron, every: "),
        (r#"{"cron": "0 0 31 4 *"}"#, "cron: "),
        (r#"{"every": "1d", "time_zone": "UTC"}"#, "time_zone: `every` counts real time"),
        (r#"{"every": "1m", "missed": "twice"}"#, "write one of once, all, skip"),
        (r#"{"every": "1m", "message": {"key": ""}}"#, "message.key: is empty"),
        (r#"{"every": "1m", "message": {"delay": "1s"}}"#, "message.delay: unknown field"),
    ];
    assert_refused(Method::PUT, &format!("{TOPIC}/schedules/s"), &schedules).await;
    let moves = [
        ("", "advance, set: "),
        (r#"{"advance": "-1h"}"#, "advance: "),
        (r#"{"set": "9000-01-01T00:00:00Z"}"#, "set: "),
    ];
    assert_refused(Method::POST, "/v1/clock", &moves).await;
}

#[tokio::test]
async fn bad_parameters() {
    let lists = [
        ("limit=0", "limit: 0 is out of range"),
        ("limit=1001", "give 1 to 1000"),
        ("limit=ten", "limit: invalid digit"),
        ("key=a&key=b", "duplicate field `key`"),
        ("state=leased", "state: \"leased\" is not known"),
        ("state=cancelled", "add a `key`"),
        ("from=yesterday", "from: "),
        ("until=2027-01-01T00:00:00+08:00", "write + as %2B"),
    ];
    assert_refused(Method::GET, MESSAGES, &lists).await;
    let forecasts = [
        ("step=90s", "whole minutes"),
        ("step=0s", "step: "),
        ("span=30d&step=1m", "43200 buckets"),
    ];
    assert_refused(Method::GET, &format!("{TOPIC}/forecast"), &forecasts).await;
}

#[tokio::test]
async fn bad_names_bytes_and_cursors() {
    let broker = Broker::start().await;
    for name in [&"n".repeat(201), "...", "a%2Fb", "a%20b", "%FF", ""] {
        broker.post(&format!("/v1/topics/{name}/messages"), "{}").await.refused(400, "topic: ");
        broker.put(&format!("{TOPIC}/groups/{name}"), "").await.refused(400, "group: ");
        broker.get(&format!("{TOPIC}/schedules/{name}")).await.refused(400, "schedule: ");
    }
    let latin1 = broker.request(Method::POST, MESSAGES).body(&b"{\"body\": \"caf\xe9\"}"[..]);
    Reply::to(latin1).await.refused(400, "UTF-8");
    broker.get(TOPIC).await.refused(404, "topic `t`");

    broker.publish("%74", "{}").await;
    broker.get(&format!("{MESSAGES}?cursor=%00")).await.refused(400, "cursor: ");
    broker.get(&format!("{MESSAGES}/%E8%AE%A2")).await.refused(404, "no message");
}

#[tokio::test]
async fn an_unknown_route_or_method() {
    let broker = Broker::start().await;
    for path in ["/v2", "/v1/topics/t/groups/g/dead/1/2/3", "/docs/nothing.js", "/docs/index.html"]
    {
        broker.get(path).await.refused(404, "path: ");
    }
    let reply = broker.put(MESSAGES, "{}").await;
    reply.refused(405, "use GET or POST");
    assert_eq!(reply.headers["allow"], "GET, POST");
}
