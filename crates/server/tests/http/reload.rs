//! Settings that change while the server runs.

use laterq_server::{Config, TlsFiles, Token};
use reqwest::{Certificate, Client, Method};
use serde_json::json;
use tempfile::TempDir;

use crate::GROUP;
use crate::support::{Broker, Reply};
use crate::tls::certify;

fn with_token(config: &Config, secret: &str) -> Config {
    Config { tokens: vec![Token::admin(secret).unwrap()], ..config.clone() }
}

#[tokio::test]
async fn tokens_and_webhook_hosts_change_together_or_not_at_all() {
    let broker = Broker::start().await;
    let put_webhook = async |token: &str| {
        let body = json!({"webhook": {"url": "http://127.0.0.1:9/"}}).to_string();
        Reply::to(broker.request(Method::PUT, GROUP).bearer_auth(token).body(body)).await
    };
    broker.server().reload(&with_token(&broker.config, "old")).unwrap();
    put_webhook("other").await.refused(401, "no such token");

    let bad_host = Config { webhook_hosts: vec!["*".into()], ..with_token(&broker.config, "new") };
    for (config, cause) in
        [(&bad_host, "webhook_hosts: "), (&broker.config, "tokens: none is left")]
    {
        assert!(broker.server().reload(config).unwrap_err().to_string().contains(cause));
        put_webhook("old").await.refused(400, "webhook_hosts");
    }

    broker
        .server()
        .reload(&Config { webhook_hosts: vec!["127.0.0.1".into()], ..bad_host })
        .unwrap();
    put_webhook("old").await.refused(401, "no such token");
    put_webhook("new").await.ok();
}

#[tokio::test]
async fn new_connections_get_the_new_certificate() {
    let folder = TempDir::new().unwrap();
    let (old, new) = (certify(folder.path(), "old"), certify(folder.path(), "new"));
    let broker = Broker::with(|config| config.tls = Some(old.clone())).await;
    let shows = async |files: &TlsFiles| {
        let root = Certificate::from_pem(&std::fs::read(&files.cert).unwrap()).unwrap();
        let client = Client::builder().no_proxy().tls_certs_only([root]).build().unwrap();
        client.get(broker.url() + "/healthz").send().await.is_ok()
    };
    let reload = |tls| broker.server().reload(&Config { tls, ..broker.config.clone() });

    let half_renewed = TlsFiles { cert: new.cert.clone(), key: old.key.clone() };
    assert!(reload(Some(half_renewed)).is_err() && reload(None).is_err());
    assert_eq!([shows(&old).await, shows(&new).await], [true, false]);
    reload(Some(new.clone())).unwrap();
    assert_eq!([shows(&old).await, shows(&new).await], [false, true]);
}
