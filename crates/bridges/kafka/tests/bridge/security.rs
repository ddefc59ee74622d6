//! A cluster with TLS and logins, which creates no topic by itself.

use laterq_bridge_conformance::{Config, Node, unique};
use laterq_services::{Certificates, kafka};
use rdkafka::Message;
use serde_json::json;
use tokio::task::block_in_place;

use crate::raw::Raw;
use crate::{Block, Fixture, Kafka};

/// They share a server.
#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs a JVM for Kafka"]
async fn a_secured_cluster_takes_each_login_and_its_refusals_are_reported() {
    let certificates = Certificates::new().unwrap();
    let (server, ports) = block_in_place(|| kafka::Kafka::secured(&certificates)).unwrap();
    let raw = Raw::new(&server.url(), "none");
    let [ca, cert, key] = [&certificates.ca, &certificates.cert, &certificates.key]
        .map(|file| file.to_str().unwrap());
    let login = Config::from_page(Kafka::PAGE, Block::Security as usize).without("password_file");
    let login = login.with("url", format!("kafkas://127.0.0.1:{}", ports.login));
    let login = login.with("ca_file", ca).with("password", kafka::PASSWORD);
    let certified = login.clone().without("sasl").without("username").without("password");
    let certified = certified.with("url", format!("kafkas://127.0.0.1:{}", ports.certificate));

    tokio::join!(
        carries(&raw, login.clone()),
        carries(&raw, login.clone().with("sasl", "SCRAM-SHA-256")),
        carries(&raw, login.clone().without("sasl")),
        carries(&raw, certified.clone().with("cert_file", cert).with("key_file", key)),
        reports(login.clone().with("password", "wrong-secret"), "authentication"),
        reports(login.clone().without("ca_file"), "certificate verify failed"),
        reports(certified, "SSL"),
        reports(login.clone().with("intake", "absent"), "create the topic"),
        a_missing_target_fails_only_its_own_messages(&raw, login.clone()),
    );
}

/// The bridge itself creates the topic for dead letters.
async fn carries(raw: &Raw, config: Config) {
    let [name, intake, target] = ["secured", "in", "out"].map(unique);
    for topic in [&intake, &target] {
        raw.create(topic, "1048588").await;
    }
    for delay in ["soon", "1ms"] {
        let value = Some(delay.as_bytes());
        raw.send((&intake, 0), None, value, &[(b"laterq_delay", value)]).await;
    }
    let config = config.with("name", &*name).with("intake", &*intake).with("target", &*target);
    let mut node = Node::start::<Kafka>(&config).await;
    assert_eq!(raw.read(&target, 1).await[0].payload(), Some(&b"1ms"[..]));
    raw.await_committed(&format!("laterq.{name}"), &intake, 2).await;
    assert_eq!(raw.read(&format!("{intake}.DLT"), 1).await[0].payload(), Some(&b"soon"[..]));
    node.stop().await;
}

async fn reports(config: Config, cause: &str) {
    let mut node = Node::start::<Kafka>(&config.without("target")).await;
    let outage = node.outage().await;
    assert!(outage.contains(cause) && !outage.contains("secret"), "{outage}");
    node.stop().await;
}

async fn a_missing_target_fails_only_its_own_messages(raw: &Raw, config: Config) {
    let target = unique("out");
    raw.create(&target, "1048588").await;
    let config =
        config.without("intake").with("target", &*target).with("allowed_targets", vec!["absent"]);
    let mut node = Node::start::<Kafka>(&config).await;
    let stray =
        node.publish(json!({"body": "stray", "headers": {"laterq_target": "absent"}})).await;
    node.publish(json!({"body": "good"})).await;

    assert_eq!(raw.read(&target, 1).await[0].payload(), Some(&b"good"[..]));
    let error = node.failure_of(&stray.id).await;
    assert!(error.contains("`absent`") && error.contains("Unknown topic"), "{error}");
    node.stop().await;
}
