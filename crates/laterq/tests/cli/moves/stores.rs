//! Everything that a topic holds, carried from store to store.

use std::net::TcpListener;
use std::path::Path;

use laterq_client::{Client, Nack, Receive};
use laterq_core::{Checkpoint, Content, NewMessage, Store};
use laterq_embedded::{EmbeddedStore, Options};
use laterq_services::shared_url;
use serde_json::{Value, json};

use super::{listed, run_move};
use crate::support::{Broker, Process, column, laterq};

const ENVELOPE: &[u8] = b"\0typed headers\xff";
/// In 2096.
const FAR: i64 = 4_000_000_000_000;

#[tokio::test]
async fn everything_arrives_and_the_old_server_stays_closed() {
    ring(&[None]).await;
}

#[tokio::test]
#[ignore = "needs Redis and PostgreSQL"]
async fn everything_survives_a_move_between_any_two_stores() {
    let url = |variable, options: &str| {
        Some(format!("{}?{options}=move_{:x}", shared_url(variable).unwrap(), fastrand::u64(..)))
    };
    let redis = |shards| url("REDIS_URL", &format!("shards={shards}&prefix"));
    let postgres = || url("POSTGRES_URL", "pool_size=4&schema");
    ring(&[redis(1), postgres(), None, postgres(), redis(4), redis(3), None]).await;
}

/// From the embedded store through `stores`, where `None` is the embedded one. So is the last.
async fn ring(stores: &[Option<String>]) {
    let endpoint = TcpListener::bind("127.0.0.1:0").unwrap();
    let folder = tempfile::tempdir().unwrap();
    let enveloped = seed(&folder.path().join("data")).await;
    let mut old = start(folder, None, "00:00");
    let first_answer = live(&old, &format!("http://{}", endpoint.local_addr().unwrap())).await;
    let before = snapshot(&old);

    let mut old_store = None;
    for store in stores {
        let new = start(tempfile::tempdir().unwrap(), store.as_deref(), "01:30");
        assert_eq!(run_move(&old, &new, "").ok(), "Moved orders: 12 messages\n", "{store:?}");
        assert_same(&snapshot(&new), &before, store);

        old.process.kill();
        old = start(old.folder, old_store, "01:30");
        for refused in ["send orders", "cancel orders --key later", "group pause orders closer"] {
            old.run(refused).fails(1, "laterq move");
        }
        let group = Client::new(&old.url).unwrap().topic("orders").group("closer");
        assert_eq!(group.receive(Receive::new().wait("0s")).await.unwrap_err().status(), Some(409));
        assert_eq!(run_move(&old, &new, "").ok(), "Already moved orders: 12 messages\n");
        old.ok("topic delete orders");
        (old, old_store) = (new, store.as_deref());
    }

    goes_on(&old, &first_answer).await;
    old.process.kill();
    let store = open(&old.path("data"));
    assert_eq!(
        store.message("orders", &enveloped).await.unwrap().message.content.envelope,
        ENVELOPE
    );
    assert_eq!(store.checkpoint("orders", "bridge").await.unwrap().state, "offset 7");
    store.close().await.unwrap();
}

fn start(folder: tempfile::TempDir, store: Option<&str>, time: &str) -> Broker {
    let mut serve = laterq(&["serve", "--listen", "127.0.0.1:0", "--test-clock"]);
    serve.args(["--log-level", "warn", "--webhook-hosts", "127.0.0.1"]);
    match store {
        Some(url) => serve.args(["--store", url]),
        None => serve.arg("--data").arg(folder.path().join("data")),
    };
    let mut process = Process::start(&mut serve);
    let broker = Broker { url: process.url(), process, folder };
    broker.ok(&format!("clock set 2027-01-01T{time}:00Z"));
    broker
}

fn open(data: &Path) -> EmbeddedStore {
    let mut options = Options::new(data);
    options.test_clock = true;
    EmbeddedStore::open(options).unwrap()
}

/// Stores what only a bridge can, and gives the message's id.
async fn seed(data: &Path) -> String {
    let store = open(data);
    let content = Content { envelope: ENVELOPE.into(), ..Content::default() };
    let created_at = store.now().millis();
    let message = NewMessage { content, created_at, due_at: FAR, ..Default::default() };
    let id = store.publish("orders", vec![message], true).await.unwrap().remove(0).id;
    let checkpoint = Checkpoint { revision: 0, state: "offset 7".into() };
    store.save_checkpoint("orders", "bridge", checkpoint, Vec::new()).await.unwrap();
    store.close().await.unwrap();
    id
}

/// Leaves messages in every state, at 01:30. Gives the answer to a `dedup_id`.
async fn live(broker: &Broker, webhook: &str) -> Value {
    for words in [
        "topic set orders --retention 30d --dedup-window 20d",
        "group set orders closer --ordered --backoff 10d --jitter 0 --lease 12h",
        "group set orders tagged --tags x --tenant-concurrency 3",
        "group set orders gone",
        "group delete orders gone",
        &format!("group set orders hook --tags none --webhook {webhook} --webhook-header X-Key=k"),
        "group pause orders hook",
        "send orders acked --key acked --tag x",
        "send orders retrying --key held --header a=b",
        "send orders dead --key dead",
        "send orders discarded --key discarded",
        "send orders behind --key behind --order-key held",
    ] {
        broker.ok(words);
    }
    let closer = Client::new(&broker.url).unwrap().topic("orders").group("closer");
    let leased = closer.receive(Receive::new().max(10).wait("0s")).await.unwrap();
    let [acked, retrying, dead, discarded] = &leased[..] else { panic!("{leased:?}") };
    closer.ack([&acked.receipt]).await.unwrap();
    closer.nack([&retrying.receipt], Nack::new().error("busy")).await.unwrap();
    closer
        .nack([&dead.receipt, &discarded.receipt], Nack::new().error("no").dead(true))
        .await
        .unwrap();
    broker
        .pipe(b"\0\xff", "send orders - --body-type binary --key bytes --in 2d --expires-after 99d")
        .ok();
    for words in [
        "dead discard orders --group closer --key discarded",
        "send orders [1.10] --body-type json --key ready --tag x --tenant shop --priority 7",
        "group set orders late --start now",
        "send orders later --key later --in 1h",
        "reschedule orders --key later --in 3d",
        "schedule set orders daily tick --key tick --every 1d --start-at 2027-01-01T01:00:00Z --missed all --count 3",
        "send orders never --key cancelled --in 1d",
        "cancel orders --key cancelled",
        "clock set 2027-01-01T01:30:00Z",
    ] {
        broker.ok(words);
    }
    broker.json("send orders once --key once --dedup-id d --in 4d")
}

/// All that the API shows, but for what the contract leaves to each store.
fn snapshot(broker: &Broker) -> Vec<Value> {
    let cancelled = broker.json("list orders --key cancelled")["messages"].take();
    let messages = [listed(broker, "orders"), cancelled].map(|list| column(&list, "id"));
    let mut ids: Vec<_> = messages.iter().flat_map(|ids| ids.as_array().unwrap()).collect();
    ids.sort_by_key(|id| id.as_str());
    let mut parts = Vec::new();
    for id in ids {
        let mut message = broker.json(&format!("show orders {}", id.as_str().unwrap()));
        for group in message["groups"].as_array_mut().unwrap() {
            if group["state"] == "done" {
                (group["attempt"], group["error"]) = Default::default();
            }
        }
        parts.push(message);
    }
    let mut topic = broker.json("topic show orders");
    for group in topic["groups"].as_array_mut().unwrap() {
        group["lag_ms"].take();
        if group["tags"].is_array() {
            group["ready"].take();
        }
    }
    let lists = ["dead list orders --group closer", "schedule list orders"];
    parts.into_iter().chain([topic]).chain(lists.map(|words| broker.json(words))).collect()
}

fn assert_same(now: &[Value], before: &[Value], store: &Option<String>) {
    let store = store.as_deref().and_then(|url| url.split(':').next());
    now.iter().zip(before).for_each(|(now, before)| assert_eq!(now, before, "on {store:?}"));
    assert_eq!(now.len(), before.len(), "on {store:?}");
}

/// Each group gets exactly what it was still owed.
async fn goes_on(broker: &Broker, first_answer: &Value) {
    let repeat = broker.json("send orders twice --key once --dedup-id d");
    assert_eq!(json!([repeat["outcome"], repeat["id"]]), json!(["duplicate", first_answer["id"]]));
    broker.run("cancel orders --key ready").fails(4, "too late");
    let gone = Client::new(&broker.url).unwrap().topic("orders").group("gone");
    assert!(gone.receive(Receive::new().wait("0s")).await.unwrap_err().is_not_found());

    let take = |group: &str| {
        let script = r#"printf '%s/%s ' "$LATERQ_KEY" "$LATERQ_ATTEMPT""#;
        broker.run_with(&format!("recv orders --group {group} --wait 0s --exec"), &[script]).ok()
    };
    assert_eq!(take("closer"), "ready/1 tick/1 ");
    assert_eq!(take("tagged"), "ready/1 acked/1 ");
    assert_eq!(take("late"), "tick/1 ");
    for _ in 0..2 {
        broker.ok("clock advance 1d");
    }
    broker.ok("clock advance 9d");
    let later = take("closer");
    let mut later: Vec<_> = later.split_whitespace().collect();
    later.sort();
    assert_eq!(later, ["behind/1", "bytes/1", "held/2", "later/1", "once/1", "tick/1", "tick/1"]);
}
