use std::path::Path;
use std::time::Duration;

use laterq_server::{Config, Server, TlsFiles};
use reqwest::{Certificate, Client, Method};
use serde_json::json;
use tempfile::TempDir;

use crate::support::{Broker, Reply};
use crate::wire::Wire;
use crate::{GROUP, MESSAGES};

pub fn certify(folder: &Path, name: &str) -> TlsFiles {
    let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let (cert, key) = (folder.join(format!("{name}.crt")), folder.join(format!("{name}.key")));
    std::fs::write(&cert, made.cert.pem()).unwrap();
    std::fs::write(&key, made.signing_key.serialize_pem()).unwrap();
    TlsFiles { cert, key }
}

#[tokio::test]
async fn https_is_served_and_plain_http_is_not() {
    let folder = TempDir::new().unwrap();
    let files = certify(folder.path(), "server");
    let broker = Broker::with(|config| config.tls = Some(files.clone())).await;
    let url = broker.url();
    assert!(url.starts_with("https://127.0.0.1:"));

    let root = Certificate::from_pem(&std::fs::read(files.cert).unwrap()).unwrap();
    let client = Client::builder().no_proxy().tls_certs_only([root]).build().unwrap();
    let body = "x".repeat(1 << 20);
    let publish = client.post(format!("{url}{MESSAGES}")).body(json!({"body": body}).to_string());
    Reply::to(publish).await.ok();
    let received = Reply::to(client.post(format!("{url}{GROUP}/receive"))).await.messages();
    assert!(received[0]["body"] == body);

    assert!(client.get(url.replace("https", "http") + "/healthz").send().await.is_err());
    assert!(broker.request(Method::GET, "/healthz").send().await.is_err(), "it trusts no one");
}

#[tokio::test]
async fn a_handshake_that_stalls_is_ended() {
    let folder = TempDir::new().unwrap();
    let broker = Broker::with(|config| {
        config.tls = Some(certify(folder.path(), "server"));
        config.capacity.client_timeout = Duration::from_millis(100);
    })
    .await;
    assert_eq!(Wire::connect(&broker).await.until_closed().await, 0);
}

#[tokio::test]
async fn unusable_files_are_explained_without_showing_the_key() {
    let folder = TempDir::new().unwrap();
    let (TlsFiles { cert, key }, other) =
        (certify(folder.path(), "a"), certify(folder.path(), "b"));
    let pem = std::fs::read_to_string(&key).unwrap();
    let on_one_line = folder.path().join("one line");
    std::fs::write(&on_one_line, pem.replace('\n', " ").replacen("----- ", " ", 1)).unwrap();
    for (cert, key, cause) in [
        (&key, &key, "tls_cert: the file holds no certificate"),
        (&cert, &cert, "tls_key: the file holds no private key"),
        (&cert, &on_one_line, "tls_key: the file holds no private key"),
        (&cert, &other.key, "tls_key: cannot be used with tls_cert"),
        (&cert, &pem.clone().into(), "tls_key: cannot read"),
    ] {
        let config = Config {
            listen: "127.0.0.1:0".parse().unwrap(),
            data: folder.path().join("data"),
            tls: Some(TlsFiles { cert: cert.clone(), key: key.clone() }),
            ..Config::default()
        };
        let error = format!("{:#}", Server::start(config).await.err().unwrap());
        assert!(error.contains(cause) && !error.contains(pem.lines().nth(1).unwrap()), "{error}");
    }
}
