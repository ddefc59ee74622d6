//! Changed requests to a real server on a free loopback port. It lists no webhook host, so it
//! calls nobody. Rounds build on each other's state: a failure may not shrink.

use std::net::SocketAddr;
use std::time::Duration;

use laterq_fuzz::{Mutator, fuzz};
use laterq_server::{Config, Server};
use serde_json::Value;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::timeout;

use crate::requests::BODIES;
use crate::runtime;

const PATIENCE: Duration = Duration::from_secs(90);
/// A changed `wait` may be a valid long one.
const POLL_PATIENCE: Duration = Duration::from_millis(100);

const OTHERS: &[(&str, &str, &str)] = &[
    ("GET", "/v1/topics?limit=1&cursor=eg", ""),
    ("GET", "/v1/topics/t", ""),
    ("GET", "/v1/topics/t/messages?key=k&tag=a&state=due&limit=2", ""),
    ("GET", "/v1/topics/t/messages?from=2020-01-01T00:00:00Z&until=2099-01-01T00:00:00Z", ""),
    ("GET", "/v1/topics/t/messages/06haqprns800000000002", ""),
    ("GET", "/v1/topics/t/forecast?span=24h&step=1h", ""),
    ("GET", "/v1/topics/t/groups/g/dead?reason=rejected&limit=5", ""),
    ("GET", "/v1/topics/t/groups/g/dead-summary?tenant=acme&error=e", ""),
    ("GET", "/v1/topics/t/groups/g/tenants?limit=5", ""),
    ("GET", "/v1/topics/t/messages?tenant=acme&key_prefix=k", ""),
    ("POST", "/v1/topics/t/groups/w/rotate-secret", r#"{"overlap":"24h"}"#),
    ("GET", "/v1/topics/t/schedules?limit=5", ""),
    ("GET", "/docs/index.html", ""),
    ("POST", "/v1/topics/t/groups/g/ack", r#"{"receipts":["RECEIPT"]}"#),
    ("POST", "/v1/topics/t/groups/g/seek", r#"{"to":"2020-01-01T00:00:00Z"}"#),
    ("POST", "/v1/clock", r#"{"advance":"30m"}"#),
    ("POST", "/v1/clock", r#"{"set":"2027-01-01T00:00:00Z"}"#),
    ("DELETE", "/v1/topics/t/schedules/s", ""),
    ("DELETE", "/v1/topics/t", ""),
];

#[test]
fn no_request_gets_a_5xx_or_stops_the_server() {
    let (runtime, folder) = (runtime(), tempfile::tempdir().unwrap());
    let config = Config {
        listen: "127.0.0.1:0".parse().unwrap(),
        data: folder.path().join("data"),
        test_clock: true,
        ..Config::default()
    };
    let server = runtime.block_on(Server::start(config)).unwrap();
    let (mut receipt, mut served) = (String::new(), 0);
    fuzz(2_000, |mutator| {
        let (method, target, body) = request(mutator, &receipt);
        let is_poll = target.contains("/receive");
        let reply = runtime.block_on(async {
            let patience = if is_poll { POLL_PATIENCE } else { PATIENCE };
            timeout(patience, exchange(server.address(), method, &target, &body)).await
        });
        let shown = format!("{method} {target:?} {:?}", String::from_utf8_lossy(&body));
        let Ok((status, reply)) = reply else { return assert!(is_poll, "no reply to {shown}") };
        assert!(status < 500, "{status} for {shown}: {reply}");
        served += u64::from(status < 300);
        if let Some(newest) = reply["messages"][0]["receipt"].as_str() {
            receipt = newest.to_owned();
        }
    });
    assert!(served > 0, "no request got past the door");
    assert_eq!(runtime.block_on(exchange(server.address(), "GET", "/readyz", b"")).0, 200);
    runtime.block_on(server.shutdown()).unwrap();
}

/// Some are left as they are, to give the others messages and leases to work on.
fn request(mutator: &mut Mutator, receipt: &str) -> (&'static str, String, Vec<u8>) {
    let (prefix, samples) =
        *mutator.pick(&[("/v1/topics/t", BODIES), ("/v1/topics/t", BODIES), ("", OTHERS)]);
    let (method, path, body) = *mutator.pick(samples);
    let (target, body) = (format!("{prefix}{path}"), body.replace("RECEIPT", receipt));
    match mutator.below(10) {
        0..3 => (method, target, body.into()),
        3 => (method, target, mutator.bytes(body.as_bytes())),
        4.. if mutator.below(6) > 0 && !body.is_empty() => {
            (method, target, mutator.json(&body).into())
        }
        // A line break would end the request early, and leave the connection open.
        _ => (method, mutator.text(&target).replace(['\r', '\n'], ""), body.into()),
    }
}

/// A panic in a handler shows as a connection that closes with no reply.
async fn exchange(address: SocketAddr, method: &str, target: &str, body: &[u8]) -> (u16, Value) {
    let head = format!(
        "{method} {target} HTTP/1.1\r\nhost: {address}\r\nconnection: close\r\ncontent-length: {}\r\n\r\n",
        body.len()
    );
    let mut stream = TcpStream::connect(address).await.unwrap();
    stream.write_all(&[head.as_bytes(), body].concat()).await.unwrap();
    let mut reply = Vec::new();
    // A server that refuses a request unread may reset the connection after its reply.
    _ = stream.read_to_end(&mut reply).await;
    let reply = String::from_utf8_lossy(&reply);
    let (head, json) = reply.split_once("\r\n\r\n").unwrap_or_else(|| {
        panic!("no reply to {method} {target:?} {:?}", String::from_utf8_lossy(body))
    });
    (head[9..12].parse().unwrap(), serde_json::from_str(json).unwrap_or_default())
}
