//! A webhook over HTTPS. The server is a process of its own, since a variable names what it trusts.

use std::sync::Arc;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair};
use rustls::ServerConfig;
use rustls::pki_types::PrivatePkcs8KeyDer;
use serde_json::json;
use tempfile::TempDir;
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;

use crate::endpoint::Endpoint;
use crate::support::daemon::Daemon;
use crate::support::{Reply, client};
use crate::{SECRET, until};

type Authority = CertifiedIssuer<'static, KeyPair>;

#[tokio::test]
async fn only_an_endpoint_with_a_trusted_certificate_for_its_name_is_called() {
    Daemon::serve_if_asked().await;
    let (folder, client, trusted) = (TempDir::new().unwrap(), client(), authority("trusted"));
    std::fs::write(folder.path().join("trusted.pem"), trusted.pem()).unwrap();
    let flags = "serve --listen 127.0.0.1:0 --webhook-hosts 127.0.0.1";
    let mut command = Daemon::command("https::", folder.path(), flags);
    let daemon =
        Daemon::start(command.env("SSL_CERT_FILE", "trusted.pem").env_remove("SSL_CERT_DIR")).await;
    let mut endpoint = Endpoint::start().await;
    let group = |topic: &str| format!("{}/v1/topics/{topic}/groups/g", daemon.url);
    let send = async |topic: &str, url: String| {
        let webhook =
            json!({"url": url, "secret": SECRET, "timeout": "5m", "headers": {"X-Key": "k"}});
        let settings = json!({"max_attempts": 1, "lease": "1h", "webhook": webhook});
        Reply::to(client.put(group(topic)).body(settings.to_string())).await.ok();
        let messages = format!("{}/v1/topics/{topic}/messages", daemon.url);
        let published =
            Reply::to(client.post(&messages).body(json!({"body": topic}).to_string())).await;
        format!("{messages}/{}", published.ok()["id"].as_str().unwrap())
    };
    let until_state = async |message: &str, state: &str| {
        let trace = async || Reply::to(client.get(message)).await.ok()["groups"][0].take();
        until(async || Some(trace().await).filter(|it| it["state"] == state)).await
    };

    let unknown = authority("unknown");
    for (topic, issuer, name) in
        [("stranger", &unknown, "127.0.0.1"), ("misnamed", &trusted, "shop.example")]
    {
        let message = send(topic, behind_tls(&endpoint, issuer, name).await).await;
        let error = until_state(&message, "dead").await["error"].take();
        assert!(error.as_str().unwrap().contains("certificate"), "{error}");
    }
    assert!(!endpoint.has_calls());

    let message = send("trusted", behind_tls(&endpoint, &trusted, "127.0.0.1").await).await;
    let call = endpoint.call().await;
    call.verify(SECRET).unwrap();
    assert_eq!((&call.body[..], call.header("x-key")), (&b"trusted"[..], "k"));
    call.accept();
    until_state(&message, "done").await;
    daemon.kill().await;
}

fn authority(name: &str) -> Authority {
    let mut parameters = CertificateParams::default();
    parameters.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    parameters.distinguished_name.push(rcgen::DnType::CommonName, name);
    CertifiedIssuer::self_signed(parameters, KeyPair::generate().unwrap()).unwrap()
}

/// The URL of a port that shows a certificate for `name`, and passes on to the endpoint.
async fn behind_tls(endpoint: &Endpoint, issuer: &Authority, name: &str) -> String {
    let key = KeyPair::generate().unwrap();
    let certificate =
        CertificateParams::new([name.to_owned()]).unwrap().signed_by(&key, issuer).unwrap();
    let (chain, key) =
        (vec![certificate.der().clone()], PrivatePkcs8KeyDer::from(key.serialize_der()));
    let provider = Arc::new(laterq_net::provider());
    let config =
        ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
    let config = config.unwrap().with_no_client_auth().with_single_cert(chain, key.into());
    let (acceptor, plain) = (TlsAcceptor::from(Arc::new(config.unwrap())), endpoint.address);
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("https://{}/hook", listener.local_addr().unwrap());
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            if let Ok(mut outer) = acceptor.accept(stream).await {
                let mut inner = TcpStream::connect(plain).await.unwrap();
                _ = tokio::io::copy_bidirectional(&mut outer, &mut inner).await;
            }
        }
    });
    url
}
