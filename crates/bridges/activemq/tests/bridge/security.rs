//! A broker with TLS, a login, and queues that it may not write to.

use laterq_bridge_conformance::{Client, Config, Fixture, Letter, Node};
use laterq_relay::header;
use laterq_services::activemq::{self, PASSWORD, USER};
use laterq_services::{Certificates, Proxy};
use tokio::task::block_in_place;

use crate::{ActiveMq, Scene};

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs a JVM for ActiveMQ"]
async fn a_secured_broker_takes_the_login_and_its_refusals_are_reported() {
    let certificates = Certificates::new().unwrap();
    let (broker, port) = block_in_place(|| activemq::ActiveMq::secured(&certificates)).unwrap();
    let with_login = broker.url().replace("://", &format!("://{USER}:{PASSWORD}@"));
    let client = Client::start::<ActiveMq>(&with_login).await;
    let standby = Proxy::start(port).unwrap();
    standby.cut();
    let config = Config::from_page(ActiveMq::PAGE, 1).without("password_file");
    let config =
        config.with("url", format!("stomps://127.0.0.1:{},localhost:{port}", standby.port()));
    let config =
        config.with("ca_file", certificates.ca.to_str().unwrap()).with("password", PASSWORD);

    let mut scene =
        Scene::start(&client, &config.clone().with("allowed_targets", vec!["forbidden.*"])).await;
    scene
        .send([Letter::new("stray").header(header::TARGET, "forbidden.a"), Letter::new("good")])
        .await;
    assert_eq!(scene.inbox.take().await.text(), "good");
    let error = scene.node.failure_of(&scene.node.stored(2).await[0].message.id).await;
    assert!(error.contains("not authorized"), "{error}");
    scene.node.stop().await;

    let plain = config.clone().without("ca_file").with("url", format!("stomp://127.0.0.1:{port}"));
    for (config, cause) in [
        (config.clone().with("password", "wrong-secret"), "password is invalid"),
        (config.without("ca_file"), "certificate"),
        (plain, "127.0.0.1"),
    ] {
        let mut node = Node::start::<ActiveMq>(&config).await;
        let outage = node.outage().await;
        assert!(outage.contains(cause) && !outage.contains("secret"), "{outage}");
        node.stop().await;
    }
}
