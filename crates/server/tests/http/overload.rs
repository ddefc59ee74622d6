use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use futures_util::future::join_all;
use laterq_core::{MAX_WAIT_MS, Receive};
use reqwest::Method;
use serde_json::{Value, json};

use crate::support::{Broker, Reply, each, until};
use crate::wire::Wire;
use crate::{GROUP, MESSAGES, TOPIC};

const RECEIVE: &str = "/v1/topics/t/groups/g/receive";

fn sized(bytes: usize) -> Value {
    json!({"body": "x".repeat(bytes)})
}

#[tokio::test]
async fn past_the_connection_bound_only_health_and_consumers_are_served() {
    let mut broker = Broker::start().await;
    broker.publish("t", json!({})).await;
    broker.config.capacity.connections = 2;
    broker.restart().await;
    let mut seated = [Wire::get(&broker, TOPIC).await, Wire::get(&broker, TOPIC).await];
    for wire in &mut seated {
        assert_eq!(wire.status().await, 200);
    }

    let refusal = broker.post(MESSAGES, sized(1 << 20)).await;
    refusal.refused(429, "max_connections");
    assert_eq!(refusal.headers["connection"], "close");
    broker.get("/healthz").await.ok();
    let deliveries = broker.receive("t", "g", json!({})).await;
    assert_eq!(broker.settle("ack", &deliveries, json!({})).await["done"], 1);
    broker.post(RECEIVE, json!({"wait": "60s"})).await.refused(429, "max_connections");

    // More than there are spare seats.
    let burst = (0..300).map(|_| async { Wire::get(&broker, TOPIC).await.status().await });
    assert_eq!(join_all(burst).await, [429; 300]);

    drop(seated);
    until(async || broker.get(TOPIC).await.status == 200).await;
}

#[tokio::test]
async fn silent_clients_beyond_the_bound_make_way_for_others() {
    let broker = Broker::with(|config| config.capacity.connections = 1).await;
    let mut silent = join_all((0..200).map(|_| Wire::connect(&broker))).await;
    assert_eq!(silent[100].status().await, 429);
}

#[tokio::test]
async fn past_the_poll_bound_only_what_is_ready_is_received() {
    let broker = Broker::with(|config| config.capacity.waiting_polls = 1).await;
    let idle = "/v1/topics/idle/groups/g/receive";
    let waiting = Wire::post_whole(&broker, idle, r#"{"wait": "60s"}"#).await;
    broker.until_polls_wait(1).await;
    broker.post(RECEIVE, "").await.refused(429, "max_waiting_polls");
    assert!(broker.drain("t", "g").await.is_empty());
    broker.publish("t", json!({})).await;
    assert_eq!(broker.receive("t", "g", json!({})).await.len(), 1);

    drop(waiting);
    until(async || broker.post(RECEIVE, json!({"wait": "100ms"})).await.status == 200).await;
}

/// Through the engine, since both ends of as many connections would not fit one process's files.
#[tokio::test]
async fn ten_thousand_polls_wait_on_as_many_topics() {
    let broker = Broker::start().await;
    let engine = broker.server().engine();
    let request = Receive { create: true, ..Receive::up_to(1) };
    let topics = || (0..10_000).map(|index| (engine.clone(), format!("t{index}")));
    let polls: Vec<_> = topics()
        .map(|(engine, topic)| {
            tokio::spawn(async move {
                let group = engine.own_group(&topic, "g")?;
                loop {
                    match group.poll(request, MAX_WAIT_MS).await {
                        Ok(polled) if polled.deliveries.is_empty() => {}
                        polled => return polled,
                    }
                }
            })
        })
        .collect();
    broker.until_polls_wait(10_000).await;
    for (engine, topic) in topics() {
        tokio::spawn(
            async move { engine.own_topic(&topic)?.publish_one(Default::default()).await },
        );
    }
    for poll in polls {
        assert_eq!(poll.await.unwrap().unwrap().deliveries.len(), 1);
    }
}

#[tokio::test]
async fn a_flood_of_publishes_leaves_room_for_consumers() {
    let broker = Broker::with(|config| config.capacity.request_bytes = 1 << 20).await;
    let budget = broker.server().engine().request_budget();
    broker.publish("t", json!({})).await;
    let claim = Wire::post(&broker, MESSAGES, "Content-Length: 16000000", b"").await;
    let mut flood = Vec::new();
    // A large publish takes its three quarters, and small ones most of the next eighth.
    for bytes in [768 << 10].into_iter().chain([8 << 10; 15]) {
        let (before, length) = (budget.used(), format!("Content-Length: {}", bytes + 2));
        flood.push(Wire::post(&broker, MESSAGES, &length, &vec![b' '; bytes]).await);
        until(async || budget.used() == before + bytes).await;
    }
    for bytes in [10_000, 2 << 20] {
        broker.post(MESSAGES, sized(bytes)).await.refused(429, "max_inflight_request_size");
    }
    let chunk = format!("8000\r\n{}\r\n", " ".repeat(0x8000));
    let mut chunked =
        Wire::post(&broker, MESSAGES, "Transfer-Encoding: chunked", chunk.as_bytes()).await;
    assert_eq!(chunked.status().await, 429);

    broker.get("/healthz").await.ok();
    let receipts = json!({"receipts": each(&broker.drain("t", "g").await, "receipt")});
    let padded = format!("{receipts}{}", " ".repeat(16_000));
    assert_eq!(broker.post(&format!("{GROUP}/ack"), padded).await.ok()["done"], 1);

    flood[0].send("{}").await;
    assert_eq!(flood[0].status().await, 201);
    drop((flood, claim));
    until(async || budget.used() == 0).await;
    broker.publish("t", sized(2 << 20)).await;
}

#[tokio::test]
async fn slow_readers_keep_out_large_replies_and_cost_no_attempt() {
    let broker = Broker::with(|config| config.capacity.reply_bytes = 16 << 20).await;
    let budget = broker.server().engine().reply_budget();
    broker.publish("t", json!([sized(4 << 20), sized(4 << 20), sized(3 << 20)])).await;
    // Its escapes make a reply of 9 MiB, which is more than the kernel takes in.
    broker.publish("escapes", json!({"body": "\u{1}".repeat(3 << 19)})).await;
    let mut slow = Wire::get(&broker, "/v1/topics/escapes/messages").await;
    assert_eq!(slow.status().await, 200);
    assert!(budget.used() > 9 << 20);

    broker.get(&format!("{MESSAGES}?limit=1")).await.refused(429, "max_inflight_reply_size");
    broker.post(RECEIVE, "").await.refused(429, "max_inflight_reply_size");
    assert_eq!(broker.get(GROUP).await.ok()["leased"], 0);
    broker.get("/v1/topics").await.ok();
    broker.publish("small", json!(vec![json!({}); 100])).await;
    assert_eq!(broker.drain("small", "g").await.len(), 100);

    drop(slow);
    until(async || budget.used() == 0).await;
    for _ in 0..3 {
        assert_eq!(each(&broker.drain("t", "g").await, "attempt"), json!([1]));
    }
}

#[tokio::test]
async fn light_work_does_not_wait_for_the_line_of_bulky_work() {
    let broker = Broker::start().await;
    let done = Arc::new(AtomicUsize::new(0));
    let (all_started, _) = tokio::sync::broadcast::channel::<()>(1);
    for _ in 0..100 {
        let (engine, done) = (broker.server().engine().clone(), done.clone());
        let mut sync = all_started.subscribe();
        let work = async move {
            done.fetch_add(1, Relaxed);
            _ = sync.recv().await;
        };
        tokio::spawn(async move { engine.in_bulk_queue(work).await });
    }
    let seen = done.clone();
    assert!(tokio::spawn(async move { seen.load(Relaxed) }).await.unwrap() < 10);
    // Work that waits has given up its turn.
    until(async || done.load(Relaxed) == 100).await;
}

#[tokio::test]
async fn a_change_whose_reply_has_no_room_is_not_called_refused() {
    let broker = Broker::with(|config| config.capacity.reply_bytes = 1 << 20).await;
    let budget = broker.server().engine().reply_budget();
    let _full: Vec<_> =
        std::iter::from_fn(|| budget.take(4096, laterq_engine::Priority::Urgent)).collect();
    let many = json!(vec![json!({"delay": "1h"}); 100]);
    broker.post(MESSAGES, many).await.refused(503, "after the change was made");
    assert_eq!(broker.get(TOPIC).await.ok()["scheduled"], 100);
}

#[tokio::test]
async fn a_head_is_bounded() {
    let broker = Broker::start().await;
    Reply::to(broker.request(Method::GET, "/healthz").header("x", "x".repeat(31 << 10))).await.ok();
    let mut wire = Wire::connect(&broker).await;
    wire.send(format!("{:x<32768}", "GET /healthz HTTP/1.1\r\nx: ")).await;
    assert_eq!(wire.status().await, 431);
    // One that arrives whole is parsed at once, however long it is.
    for bytes in [33_000, 40_000, 60_000] {
        let mut wire = Wire::get(&broker, &format!("/healthz?{}", "x".repeat(bytes))).await;
        assert_eq!(wire.status().await, 431);
    }
}
