//! The URLs that libpq takes, against servers with each kind of certificate.

use laterq_postgres::PostgresStore;
use laterq_remote::Options;
use laterq_services::{Certificates, Postgres};

use crate::support::*;

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn tls_verifies_the_server_and_shows_a_client_certificate() {
    let (certificates, strangers) = (Certificates::new().unwrap(), Certificates::new().unwrap());
    let server = Postgres::with_tls(&certificates, true).unwrap();
    let Certificates { ca, cert, key, .. } = &certificates;
    let identity = format!("sslcert={}&sslkey={}", cert.display(), key.display());
    let trust = format!("sslmode=verify-full&sslrootcert={}", ca.display());
    let node = Node::open(&format!("{}?{trust}&{identity}", server.url())).await;
    node.wait_until_listening().await;
    node.publish("a", 0).await.unwrap();
    assert_eq!(node.drain_texts().await, ["a"]);

    refuses(&server, "sslmode=disable", "no encryption").await;
    refuses(&server, &trust, "client certificate").await;
    refuses(&server, &format!("{identity}&sslrootcert={}", strangers.ca.display()), UNTRUSTED)
        .await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn a_self_signed_server_is_trusted_if_pinned_or_if_it_proves_the_password() {
    let (own, strangers) = (Certificates::self_signed().unwrap(), Certificates::new().unwrap());
    let server = Postgres::with_tls(&own, false).unwrap();
    let [pinned, other] =
        [own.cert, strangers.ca.clone()].map(|it| format!("sslrootcert={}", it.display()));
    for query in ["", "sslmode=prefer", "sslmode=allow", "sslmode=no-verify"] {
        takes(&server, query).await;
    }
    takes(&server, &format!("sslmode=verify-ca&{pinned}")).await;
    takes(&server, &format!("sslmode=verify-full&{pinned}&host=localhost&hostaddr=127.0.0.1"))
        .await;
    refuses(&server, &format!("sslmode=verify-full&{pinned}"), UNTRUSTED).await;
    // With an MD5 password, the server proves nothing.
    refuses(&server, "sslmode=require", "sslmode=no-verify").await;

    let password = server.url().split([':', '@']).nth(2).unwrap().to_owned();
    let sql = format!(
        "SET password_encryption = 'scram-sha-256'; ALTER ROLE laterq PASSWORD '{password}'"
    );
    Postgres::sql(&server.url(), &sql).unwrap();
    takes(&server, "sslmode=require").await;
    takes(&server, &format!("sslmode=require&{pinned}")).await;
    for query in ["sslmode=verify-full", "sslmode=verify-ca", "sslmode=require&sslrootcert=system"]
    {
        refuses(&server, query, UNTRUSTED).await;
    }
    refuses(&server, &format!("sslmode=require&{other}"), UNTRUSTED).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn verify_ca_checks_the_authority_and_not_the_name() {
    let (own, strangers) = (Certificates::of_version_1().unwrap(), Certificates::new().unwrap());
    let server = Postgres::with_tls(&own, false).unwrap();
    let [trusted, other] = [&own, &strangers].map(|it| format!("sslrootcert={}", it.ca.display()));
    takes(&server, &format!("sslmode=verify-ca&{trusted}")).await;
    takes(&server, &format!("{trusted}&host=localhost&hostaddr=127.0.0.1")).await;
    refuses(&server, &format!("sslmode=verify-full&{trusted}"), UNTRUSTED).await;
    refuses(&server, &format!("sslmode=verify-ca&{other}"), UNTRUSTED).await;
}

const UNTRUSTED: &str = "invalid peer certificate";

async fn takes(server: &Postgres, query: &str) {
    let node = Node::open(&format!("{}?{query}", server.url())).await;
    assert_eq!(node.publish("a", HOUR).await.err(), None, "{query}");
}

async fn refuses(server: &Postgres, query: &str, cause: &str) {
    let opened =
        PostgresStore::open(&format!("{}?{query}", server.url()), Options::default()).await;
    let detail = opened.err().unwrap_or_else(|| panic!("{query} is taken")).detail;
    assert!(detail.contains(cause), "{query}: {detail}");
}
