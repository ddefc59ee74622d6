//! Which servers the store opens on, and what it reports of them.

use std::io::Write;
use std::net::TcpStream;

use laterq_core::*;
use laterq_services::redis::Server;
use laterq_services::{Certificates, shared_url};

use crate::support::*;

#[tokio::test]
#[ignore = "needs Redis"]
async fn a_policy_that_evicts_is_refused_before_anything_is_written() {
    let server = Server::start("").unwrap();
    server.command("CONFIG SET maxmemory-policy allkeys-lru").unwrap();
    let refusal = refusal(&server.url()).await;
    assert!(refusal.contains("allkeys-lru") && refusal.contains("noeviction"), "{refusal}");
    assert_eq!(server.command("DBSIZE").unwrap(), "0");
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn memory_is_measured() {
    let server = Server::start("maxmemory 100mb").unwrap();
    let store = open_on(&server, "").await;
    let [used, free] = store.measures().await.unwrap().try_into().unwrap();
    assert_eq!((used.name, free.name), ("used_bytes", "free_bytes"));
    assert_eq!(used.value + free.value, f64::from(100 << 20));
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn a_server_that_is_loading_is_refused_as_such() {
    let slow_load = "key-load-delay 2000\nloading-process-events-interval-bytes 1024";
    let server = Server::start(&format!("enable-debug-command yes\n{slow_load}")).unwrap();
    server.command("DEBUG POPULATE 100000").unwrap();
    let mut reloader = TcpStream::connect(("127.0.0.1", server.port())).unwrap();
    reloader.write_all(b"DEBUG RELOAD\r\n").unwrap();
    server.wait_for("INFO persistence", "\nloading:1").unwrap();

    let refusal = open(&format!("{}?timeout=2m", server.url()), false).await.err().unwrap();
    assert_eq!(refusal.kind, ErrorKind::Unavailable);
    assert!(refusal.detail.ends_with("is loading its data"), "{refusal}");
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn it_works_over_tls_for_a_user_with_the_documented_rights() {
    let manual = include_str!("../../../../../docs/reference/redis-store.md");
    let rights =
        manual.lines().find_map(|line| line.strip_prefix("ACL SETUSER laterq on >PASSWORD"));
    let users = format!("user default off\nuser laterq on >s3cr@t{}", rights.unwrap());
    let (certificates, strangers) = (Certificates::new().unwrap(), Certificates::new().unwrap());
    let settings = format!("tls-auth-clients yes\n{users}");
    let (_server, port) = Server::with_tls(&certificates, &settings).unwrap();
    let url = |password: &str, trusted: &Certificates| {
        let [ca, cert, key] =
            [&trusted.ca, &certificates.cert, &certificates.key].map(|it| it.display());
        format!(
            "rediss://laterq:{password}@localhost:{port}/3?ca_file={ca}&cert_file={cert}&key_file={key}"
        )
    };

    let store = open(&url("s3cr%40t", &certificates), true).await.unwrap();
    assert_eq!(store.health().await.unwrap().durability.name(), "synced");
    let mut wakes = Wakes::of(&store);
    store.put_group(TOPIC, GROUP, GroupSettings::default()).await.unwrap();
    wakes.expect(Wake::Settings { topic: TOPIC, group: Some(GROUP) }).await;
    publish_numbered(&store, 2, 0).await;
    settle_all(&store, &receive_all(&store).await, &Settlement::Ack).await;
    advance(&store, DAY_MS).await;
    finish_upkeep(&store).await;
    store.delete_topic(TOPIC).await.unwrap();

    let wrong_password = refusal(&url("s3cr", &certificates)).await;
    assert!(
        wrong_password.contains("WRONGPASS") && !wrong_password.contains("s3cr"),
        "{wrong_password}"
    );
    let wrong_authority = refusal(&url("s3cr%40t", &strangers)).await;
    assert!(wrong_authority.contains("certificate"), "{wrong_authority}");
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn a_certificate_that_nobody_vouches_for_is_taken_only_when_the_url_says_so() {
    let certificates = Certificates::new().unwrap();
    let (_server, port) = Server::with_tls(&certificates, "requirepass a/b+c=").unwrap();
    let url = format!("rediss://:a/b+c=@127.0.0.1:{port}?timeout=2m");
    assert!(refusal(&url).await.contains("ssl_cert_reqs=none"));
    let store = open(&format!("{url}&ssl_cert_reqs=none"), false).await.unwrap();
    publish_numbered(&store, 1, 0).await;

    let ca = certificates.ca.display();
    let azure =
        format!("localhost:{port},password=a/b+c=,ssl=True,abortConnect=False,ca_file={ca}");
    assert_eq!(texts(&receive_all(&open(&azure, false).await.unwrap()).await), ["0"]);
}

#[tokio::test]
#[ignore = "needs Redis and a Redis cluster"]
async fn a_plain_url_may_name_a_cluster_but_not_the_other_way_round() {
    let data = Data::on("REDIS_CLUSTER_URL");
    let (hosts, query) = data.url.split_once('?').unwrap();
    let plain = format!("{}?{query}", hosts.split(',').next().unwrap().replace("+cluster", ""));
    publish_numbered(&open(&plain, false).await.unwrap(), 50, 0).await;
    assert_eq!(receive_all(&data.open(false).await).await.len(), 50);

    let standalone = shared_url("REDIS_URL").unwrap().replace("redis:", "redis+cluster:");
    assert!(refusal(&standalone).await.contains("cluster support disabled"));
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn the_terms_of_existing_data_are_checked() {
    let server = Server::start("").unwrap();
    let url = server.url();
    publish_numbered(&open(&format!("{url}?shards=3"), false).await.unwrap(), 9, DAY_MS).await;
    assert_eq!(open(&url, false).await.unwrap().topic(TOPIC).await.unwrap().scheduled, 9);
    assert!(refusal(&format!("{url}?shards=4")).await.contains("shards=3"));
    assert!(open(&url, true).await.err().unwrap().detail.contains("--test-clock"));

    let neighbour = open(&format!("{url}?prefix=other"), true).await.unwrap();
    assert_eq!(neighbour.topic(TOPIC).await.unwrap_err().kind, ErrorKind::NotFound);
    server.command("HSET laterq:{catalog}:meta format 3").unwrap();
    assert!(refusal(&url).await.contains("has format 3"));
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn quotas_hold() {
    let data = Data::on("REDIS_URL");
    let quotas = Quotas { topics: 1, groups_per_topic: 1, schedules: 1 };
    let options = laterq_remote::Options { quotas, test_clock: false };
    let store = laterq_redis::RedisStore::open(&data.url, options).await.unwrap();
    for (name, expected) in [("first", Ok(())), ("second", Err(ErrorKind::Overloaded))] {
        let outcomes = [
            store.put_topic(name, TopicSettings::default()).await.map(drop),
            store.put_group("first", name, GroupSettings::default()).await.map(drop),
            store.save_schedule(unsaved("first", name), Vec::new()).await.map(drop),
        ];
        assert_eq!(outcomes.map(|outcome| outcome.map_err(|error| error.kind)), [expected; 3]);
    }
}

async fn refusal(url: &str) -> String {
    open(url, false).await.err().expect("a refusal").detail
}
