//! A restore is input like any other.

use laterq_api::{Copied, Frame, Origin, Restore, TransferStep};
use laterq_client::Client;
use laterq_core::{Body, BodyKind, Content, Limits};
use serde_json::{Value, json};

use super::listed;
use crate::support::Broker;

fn frame(item: Value, bytes: &[u8]) -> Vec<u8> {
    let mut frame = Vec::new();
    Frame::write(&mut frame, &item, &[bytes]);
    frame
}

/// A scheduled message, with `fields` in place of its own.
fn message(content: Content, fields: Value) -> Vec<u8> {
    let mut payload = Vec::new();
    content.write_payload(&mut payload);
    let (at, extras) = (1_900_000_000_000_i64, payload.len() - content.body.bytes.len());
    let mut head =
        json!({"id": "m", "times": [at, at, at], "state": "scheduled", "lengths": [extras, 0]});
    head.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    frame(json!({ "message": head }), &payload)
}

#[tokio::test]
async fn one_bad_item_refuses_them_all() {
    let broker = Broker::start();
    let transfer = Client::new(&broker.url).unwrap().topic("t").transfer();
    let origin = Origin { id: 1, round: 0 };
    let arrive = TransferStep::Arrive { origin, retention_ms: 1, dedup_window_ms: 1 };
    let number = transfer.step(arrive).await.unwrap().arrival.unwrap().number;
    let restore = Restore { number, after: 0, copied: None };

    let plain = |fields| message(Content::default(), fields);
    let with = |content| message(content, json!({}));
    let body = |kind, text: String| Content {
        body: Body { kind, bytes: text.into() },
        ..Default::default()
    };
    let group = |name, settings| {
        frame(json!({"group": {"name": name, "settings": settings, "paused": false}}), b"")
    };
    let webhook = json!({"url": broker.url, "secret": "AAAA", "timeout_ms": 1, "concurrency": 1});
    let good = plain(json!({"id": "good"}));
    for (bad, cause) in [
        (with(Content { priority: 10, ..Default::default() }), "priority"),
        (with(Content { tenant: Some(String::new()), ..Default::default() }), "tenant"),
        (
            with(Content { headers: vec![Default::default(); 20_000], ..Default::default() }),
            "headers",
        ),
        (with(body(BodyKind::Json, "1}, {".into())), "body: is not the JSON"),
        (plain(json!({"id": "a/b"})), "id: "),
        (plain(json!({"key": "k".repeat(Limits::HIGHEST.key_bytes + 1)})), "key: "),
        (plain(json!({"times": [0, i64::MAX, 0]})), "due_at: "),
        (plain(json!({"progress": [["g", {"done": null}]]})), "progress: "),
        (plain(json!({"events": [{"at": 0, "kind": "acked"}]})), "history: "),
        (plain(json!({"lengths": [1, 99]})), "damaged"),
        (good[..good.len() - 1].to_vec(), "damaged"),
        (group("a b", json!({})), "name: "),
        (group("g", json!({"lease_ms": 0})), "lease: "),
        (group("g", json!({ "webhook": webhook })), "webhook_hosts"),
        (frame(json!({"schedule": "s"}), b"\x01{}\n"), "cannot be read"),
        (frame(json!({"checkpoint": "move"}), b"{}"), "its own store"),
        (good.repeat(5000), "more than 5000 items"),
    ] {
        let error = transfer.restore(&restore, &[&good[..], &bad].concat()).await.unwrap_err();
        assert!(matches!(error.status(), Some(400 | 413)), "{cause}: {error}");
        assert!(error.to_string().contains(cause), "{cause}: {error}");
    }

    // Neither another move, nor one that would leave a gap, nor an early end.
    for other in
        [Restore { number: !number, ..restore.clone() }, Restore { after: 1, ..restore.clone() }]
    {
        assert_eq!(transfer.restore(&other, &good).await.unwrap_err().status(), Some(409));
    }
    assert_eq!(
        transfer.step(TransferStep::Finish { number }).await.unwrap_err().status(),
        Some(409)
    );
    assert_eq!(transfer.dump(None).await.unwrap_err().status(), Some(409));
    assert_eq!(listed(&broker, "t"), json!([]));

    let copied = Some(Copied { complete: true, ..Copied::default() });
    transfer.restore(&Restore { copied, ..restore }, &good).await.unwrap();
    transfer.step(TransferStep::Finish { number }).await.unwrap();
    assert_eq!(listed(&broker, "t")[0]["id"], "good");
}
