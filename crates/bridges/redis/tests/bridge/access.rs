//! TLS with a client certificate, and a login.

use laterq_bridge_conformance::{Config, Fixture, Node};
use laterq_services::Certificates;
use laterq_services::redis::Server;

use crate::Redis;

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Redis"]
async fn tls_and_the_login_are_used_and_their_failures_shown() {
    let (certificates, strangers) = (Certificates::new().unwrap(), Certificates::new().unwrap());
    let login = "tls-auth-clients yes\nuser shop on >s3cret@/ ~* &* +@all";
    let (server, tls_port) = Server::with_tls(&certificates, login).unwrap();
    let config =
        Config::from_page(Redis::PAGE, 0).with("url", format!("rediss://localhost:{tls_port}"));
    let config =
        config.with("username", "shop").with("password", "s3cret@/").trusting(&certificates);

    let _node = Node::start::<Redis>(&config).await;
    server.command("XADD orders.delay * body order laterq_delay 1ms").unwrap();
    server.wait_for("LRANGE orders 0 -1", "order").unwrap();
    server.wait_for("CLIENT LIST", "user=shop").unwrap();
    server.command("XADD orders.delay * laterq_delay 1ms").unwrap();
    server.wait_for("XRANGE {orders.delay}.dead - +", "body: is missing").unwrap();

    for (config, cause) in [
        (config.clone().with("password", "wrong-s3cret"), "WRONGPASS"),
        (config.clone().with("ca_file", strangers.ca.to_str().unwrap()), "certificate"),
        (config.clone().without("cert_file").without("key_file"), "cannot be reached"),
    ] {
        let outage = Node::start::<Redis>(&config).await.outage().await;
        assert!(outage.contains(cause) && !outage.contains("s3cret"), "{outage}");
    }
}
