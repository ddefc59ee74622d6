use serde_json::{Map, Value, json};

use crate::support::Broker;
use crate::wire::Wire;
use crate::{GROUP, MESSAGES, TOPIC};

fn headers(count: usize) -> Map<String, Value> {
    (0..count).map(|index| (format!("h{index}"), json!(""))).collect()
}

#[tokio::test]
async fn each_limit_is_reached_and_not_passed() {
    let broker = Broker::start().await;
    let text = |bytes| "x".repeat(bytes);
    let cases = |more: usize| {
        [
            (json!({"body": text((4 << 20) + more)}), 413, "body: "),
            (json!({"key": text(512 + more)}), 400, "key: "),
            (json!({"dedup_id": text(512 + more)}), 400, "dedup_id: "),
            (json!({"tag": text(128 + more)}), 400, "tag: "),
            (json!({"headers": headers(64 + more)}), 413, "headers: "),
            (json!({"headers": {"h": text((32 << 10) - 1 + more)}}), 413, "headers: "),
            (json!(vec![json!({}); 1000 + more]), 413, "more than 1000 entries"),
        ]
    };
    for (request, status, cause) in cases(1) {
        broker.post(MESSAGES, request).await.refused(status, cause);
    }
    broker.get(TOPIC).await.refused(404, "topic `t`");
    for (request, ..) in cases(0) {
        broker.publish("t", request).await;
    }
    let deliveries = broker.receive("t", "g", json!({})).await;
    assert_eq!(deliveries[0]["body"].as_str().map(str::len), Some(4 << 20));
}

#[tokio::test]
async fn every_array_and_the_error_text_are_bounded() {
    let broker = Broker::start().await;
    let many = json!(vec!["1s"; 1001]);
    for (path, field) in [
        (format!("{TOPIC}/cancel"), "keys"),
        (format!("{TOPIC}/cancel"), "ids"),
        (format!("{GROUP}/ack"), "receipts"),
        (format!("{GROUP}/discard"), "ids"),
    ] {
        broker.post(&path, json!({field: many})).await.refused(413, field);
    }
    for field in ["tags", "backoff"] {
        broker.put(GROUP, json!({field: many})).await.refused(413, field);
    }
    let nack = json!({"receipts": [], "error": "x".repeat(40_000)});
    broker.post(&format!("{GROUP}/nack"), nack).await.refused(413, "error: ");
}

#[tokio::test]
async fn what_is_cut_short_while_parsing_is_refused_at_the_highest_limits() {
    let broker = Broker::with(|config| {
        config.limits.array_entries = laterq_core::MOST_ENTRIES;
        config.limits.headers = laterq_core::MOST_HEADERS;
    })
    .await;
    let keys = json!({"keys": vec!["k"; 100_005], "tag": "after"});
    broker.post(&format!("{TOPIC}/cancel"), keys).await.refused(413, "keys: ");
    broker
        .post(MESSAGES, json!({"headers": headers(1030), "key": "after"}))
        .await
        .refused(413, "headers: ");
    broker.publish("t", json!({"headers": headers(1024)})).await;
    assert_eq!(broker.drain("t", "g").await[0]["headers"], json!(headers(1024)));
}

#[tokio::test]
async fn an_oversize_request_is_refused_before_its_body_is_sent() {
    let broker = Broker::start().await;
    let length = format!("Content-Length: {}", (16 << 20) + 1);
    for headers in [length.clone(), format!("{length}\r\nExpect: 100-continue")] {
        assert_eq!(Wire::post(&broker, MESSAGES, &headers, b"").await.status().await, 413);
    }
}

#[tokio::test]
async fn a_client_that_sends_it_all_first_still_reads_the_refusal() {
    let broker = Broker::with(|config| config.limits.request_bytes = 1024).await;
    let blanks = " ".repeat(12 << 20);
    let length = format!("Content-Length: {}", blanks.len());
    assert_eq!(Wire::post(&broker, MESSAGES, &length, blanks.as_bytes()).await.status().await, 413);
    broker.post(MESSAGES, &blanks[..1025]).await.refused(413, "larger than 1024 bytes");
}

#[tokio::test]
async fn a_chunked_request_has_the_same_limit() {
    let broker = Broker::with(|config| config.limits.request_bytes = 1024).await;
    for (blanks, status) in [(1022, 201), (1023, 413)] {
        let chunks = format!("1\r\n{{\r\n{blanks:x}\r\n{:blanks$}\r\n1\r\n}}\r\n0\r\n\r\n", "");
        let mut wire =
            Wire::post(&broker, MESSAGES, "Transfer-Encoding: chunked", chunks.as_bytes()).await;
        assert_eq!(wire.status().await, status);
    }
}

#[tokio::test]
async fn the_delay_limit_and_levels_are_the_servers_own() {
    let broker = Broker::with(|config| {
        config.limits.delay_ms = 3_600_000;
        config.limits.delay_levels_ms = vec![3_600_000, 7_200_000];
    })
    .await;
    broker.publish("t", json!({"delay_level": 1})).await;
    for (request, cause) in [
        (json!({"delay_level": 2}), "more than 1h ahead"),
        (json!({"delay_level": 3}), "give 1 to 2"),
        (json!({"delay": "61m"}), "at most 1h"),
        (json!({"delay": "50m", "spread": "11m"}), "spread: 11m is too long; give at most 10m"),
    ] {
        broker.post(MESSAGES, request).await.refused(400, cause);
    }
}

#[tokio::test]
async fn neither_deep_nesting_nor_long_text_upsets_the_parser() {
    let broker = Broker::start().await;
    let nested = "[".repeat(100_000) + &"]".repeat(100_000);
    broker.publish("t", format!(r#"{{"body": {nested}}}"#)).await;
    broker.post(MESSAGES, &nested).await.refused(400, "expected a JSON object");

    let long = "x".repeat(100_000);
    for request in [json!({&long: 1}), json!({"delay": long}), json!({"delay_level": long})] {
        let reply = broker.post(MESSAGES, request).await;
        reply.refused(400, "xxx");
        assert!(reply.text.len() < 1000);
    }
}
