//! TLS with a client certificate, and a login.

use laterq_bridge_conformance::Node;
use laterq_services::Certificates;
use laterq_services::rabbitmq::RabbitMq;

use crate::Rabbit;
use crate::rig::{Rig, headers, table};

#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn tls_and_the_login_are_used_and_their_failures_shown() {
    let (certificates, strangers) = (Certificates::new().unwrap(), Certificates::new().unwrap());
    let login = "default_user = shop\ndefault_pass = s3cret@";
    let (server, tls_port) = RabbitMq::with_tls(&certificates, login).unwrap();
    let mut rig = Rig::on(&format!("amqp://shop:s3cret%40@127.0.0.1:{}", server.port), 0).await;
    rig.config = rig.config.with("url", format!("amqps://localhost:{tls_port}/"));
    rig.config =
        rig.config.with("username", "shop").with("password", "s3cret@").trusting(&certificates);

    let (mut inbox, _node) = (rig.declare_target(table([])).await, rig.start().await);
    rig.send("order", headers([("x-delay", 1.into())])).await;
    inbox.expect("order").await;

    for (config, cause) in [
        (rig.config.clone().with("password", "wrong-s3cret"), "ACCESS_REFUSED"),
        (rig.config.clone().with("ca_file", strangers.ca.to_str().unwrap()), "certificate"),
        (rig.config.clone().without("cert_file").without("key_file"), "cannot connect"),
    ] {
        let outage = Node::start::<Rabbit>(&config).await.outage().await;
        assert!(outage.contains(cause) && !outage.contains("s3cret"), "{outage}");
    }
}
