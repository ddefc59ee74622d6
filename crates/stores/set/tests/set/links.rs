//! What passes between a follower and its leader.

use std::sync::Arc;

use laterq_core::Store;
use laterq_embedded::EmbeddedStore;
use rustls::ServerConfig;
use rustls::pki_types::PrivateKeyDer;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::support::*;

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn nodes_use_tls_with_any_certificate() {
    let certified = rcgen::generate_simple_self_signed(["elsewhere".to_owned()]).unwrap();
    let key = PrivateKeyDer::try_from(certified.signing_key.serialize_der()).unwrap();
    let config = ServerConfig::builder_with_provider(Arc::new(laterq_net::provider()))
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(vec![certified.cert.der().clone()], key);
    let mut site = Site::new();
    site.tls = Some(Arc::new(config.unwrap()));
    let (a, b) = (site.start("a").await, site.start("b").await);
    publish(&*b, 3, 100).await;
    assert_eq!(scheduled(&*a).await, 3);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_caller_without_the_secret_gets_only_a_challenge() {
    let site = Site::new();
    let a = site.start("a").await;
    let url = set_info(&*a, |set| set.nodes.len() == 1).await.nodes.remove(0).url;
    let mut stream = TcpStream::connect(url.trim_start_matches("http://")).await.unwrap();
    stream.write_all(&[&b"\0laterq-node/1"[..], &[7; 64]].concat()).await.unwrap();
    assert_eq!(stream.read_to_end(&mut Vec::new()).await.unwrap(), 32);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_backup_through_a_follower_is_a_single_servers_folder() {
    let site = Site::new();
    let (_a, b) = (site.start("a").await, site.start("b").await);
    publish(&*b, 30, 100_000).await;
    let (files, folder) = (b.backup().await.unwrap(), site.folder("backup"));
    let write = move || {
        std::fs::create_dir(&folder).unwrap();
        for mut file in files {
            let mut copy = std::fs::File::create(folder.join(file.name)).unwrap();
            assert_eq!(std::io::copy(&mut file.content, &mut copy).unwrap(), file.size);
        }
    };
    tokio::task::spawn_blocking(write).await.unwrap();
    assert_eq!(scheduled(&EmbeddedStore::open(site.options("backup")).unwrap()).await, 30);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn a_followers_calls_go_on_through_a_handover() {
    let site = Site::new();
    let (a, b) = (site.start("a").await, site.start("b").await);
    publish(&*b, 1, 100).await;
    a.close().await.unwrap();
    assert_eq!(scheduled(&*b).await, 1);
    let a = site.start("a").await;
    publish(&*a, 1, 100).await;
    b.close().await.unwrap();
    assert_eq!(scheduled(&*a).await, 2);
}
