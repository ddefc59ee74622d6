//! A webhook's fixed headers and the rotation of its secret, as settings.

use laterq_core::Webhook;
use serde_json::{Value, json};

use crate::support::{Broker, millis, silent_url};
use crate::{GROUP, TOPIC};

async fn start() -> Broker {
    let hosts = vec!["127.0.0.1".into(), "localhost".into()];
    let broker = Broker::with(|config| config.webhook_hosts = hosts).await;
    let webhook = json!({"url": silent_url(), "headers": {"X-Key": "s3cret", "Other": "1"}});
    assert!(
        !broker.put(GROUP, json!({"webhook": webhook})).await.ok().to_string().contains("s3cret")
    );
    broker
}

async fn stored(broker: &Broker) -> Webhook {
    let group = broker.server().engine().own_group("t", "g").unwrap();
    group.info().await.unwrap().settings.webhook.unwrap()
}

async fn headers(broker: &Broker) -> Value {
    stored(broker).await.headers.into_iter().collect()
}

#[tokio::test]
async fn what_a_reader_cannot_see_survives_a_put_and_a_patch() {
    let broker = start().await;
    let first_secret = stored(&broker).await.secret;
    let rotated = broker.post(&format!("{GROUP}/rotate-secret"), json!({})).await.ok();
    let before = stored(&broker).await;
    assert_eq!(before.secret, rotated["secret"]);
    assert_eq!(before.old_secret, Some((first_secret, millis(&rotated["old_secret_until"]))));

    let read = broker.get(GROUP).await;
    assert_eq!(read.ok()["webhook"]["headers"], json!({"X-Key": "", "Other": ""}));
    assert!(!read.text.contains("whsec_"));
    broker.put(GROUP, &read.text).await.ok();
    broker.put(GROUP, json!({"webhook": {"url": silent_url()}})).await.ok();
    broker.patch(GROUP, json!({"rate": 5, "webhook": {"secret": before.secret}})).await.ok();
    assert_eq!(stored(&broker).await, before);

    let patch = async |webhook: Value| broker.patch(GROUP, json!({"webhook": webhook})).await;
    patch(json!({"headers": {"other": null, "New": "2"}})).await.ok();
    assert_eq!(headers(&broker).await, json!({"X-Key": "s3cret", "New": "2"}));
    patch(json!({"url": silent_url().replace("127.0.0.1", "localhost")}))
        .await
        .refused(400, "another host");
    patch(json!({"headers": null, "secret": format!("whsec_{}", "A".repeat(32))})).await.ok();
    assert_eq!((headers(&broker).await, stored(&broker).await.old_secret), (json!({}), None));
}

#[tokio::test]
async fn bad_headers_and_rotations_are_refused_and_change_nothing() {
    let broker = start().await;
    let before = stored(&broker).await;
    let own =
        ["Webhook-Signature", "laterq-key", "Content-Length", "Host", "Transfer-Encoding", "TE"];
    let own = own.map(|name| (json!({name: "s3cret"}), "belongs to laterq"));
    for (headers, cause) in own.into_iter().chain([
        (json!({"X-Key: s3cret": "1"}), "name 1 must"),
        (json!({"": "s3cret"}), "name 1 must"),
        (json!({"A": "s3cret\r\nB: 1"}), "printable ASCII"),
        (json!({"A": "s3cret "}), "printable ASCII"),
        (json!({"A": "1", "a": "s3cret"}), "appears twice"),
        (json!({"Unknown": ""}), "is empty"),
        (json!({"A": "s3cret".repeat(2000)}), "8192 bytes"),
        ((0..33).map(|index| (format!("h{index}"), "1")).collect(), "32 at most"),
    ]) {
        let reply =
            broker.put(GROUP, json!({"webhook": {"url": silent_url(), "headers": headers}})).await;
        reply.refused(400, cause);
        assert!(!reply.text.contains("s3cret"), "{}", reply.text);
    }
    for overlap in ["-1s", "400d", "24"] {
        let request = json!({"overlap": overlap});
        broker.post(&format!("{GROUP}/rotate-secret"), request).await.refused(400, "overlap: ");
    }
    assert_eq!(stored(&broker).await, before);

    let plain = format!("{TOPIC}/groups/plain");
    broker.post(&format!("{plain}/rotate-secret"), "").await.refused(404, "group `plain`");
    broker.put(&plain, "").await.ok();
    broker.post(&format!("{plain}/rotate-secret"), "").await.refused(409, "no webhook");
}
