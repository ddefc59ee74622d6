use reqwest::Method;

use crate::support::{Broker, Reply};
use crate::{MESSAGES, TOPIC};

async fn publish(broker: &Broker, host: &str, origin: Option<&str>) -> Reply {
    let request = broker.request(Method::POST, MESSAGES).header("host", host).body("{}");
    Reply::to(origin.into_iter().fold(request, |request, origin| request.header("origin", origin)))
        .await
}

#[tokio::test]
async fn another_web_site_is_refused() {
    let broker = Broker::start().await;
    for origin in ["https://site.example", "null", "http://localhost:3000", ""] {
        publish(&broker, "localhost:7460", Some(origin)).await.refused(403, "Origin: ");
    }
    for host in ["site.example:7460", "localhost.site.example", "127.0.0.1.site.example"] {
        publish(&broker, host, Some(&format!("http://{host}"))).await.refused(403, "Host: ");
    }
    broker.get(TOPIC).await.refused(404, "topic `t`");
}

#[tokio::test]
async fn programs_and_the_servers_own_pages_are_served() {
    let broker = Broker::start().await;
    for host in ["localhost", "LOCALHOST:7460", "127.0.0.1:7460", "[::1]", "[::1]:7460"] {
        publish(&broker, host, None).await.ok();
        publish(&broker, host, Some(&format!("http://{host}"))).await.ok();
    }
}

#[tokio::test]
async fn no_auth_takes_any_host_but_still_no_other_site() {
    let broker = Broker::with(|config| config.no_auth = true).await;
    publish(&broker, "laterq:7460", None).await.ok();
    publish(&broker, "queue.example", Some("https://queue.example")).await.ok();
    publish(&broker, "laterq:7460", Some("https://site.example")).await.refused(403, "Origin: ");
}
