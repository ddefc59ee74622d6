//! Clients that trickle a head or a body, or never read a large reply.

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use futures_util::future::try_join_all;
use laterq_loadgen::{Faults, Latency};
use serde_json::{Value, json};
use tokio::io::{self, AsyncWriteExt};
use tokio::net::TcpSocket;
use tokio::time::{sleep, timeout};

use super::account::publish_path;
use super::client::{Reply, head, request};
use super::scene::{Scene, wait_for_turn};

const TOPIC: &str = "large";
/// Together far more than the kernel buffers for one socket.
const LARGE_MESSAGES: usize = 24;
const LARGE_BODY_BYTES: usize = 512 << 10;
/// A slow body starts with this much at full speed, so that it has memory to hold.
const HEAD_START_BYTES: usize = 512 << 10;
const RECEIVE_BUFFER_BYTES: u32 = 4096;
const DRIP_INTERVAL: Duration = Duration::from_secs(1);
/// The server must have ended every connection by then.
const HOLD_LIMIT: Duration = Duration::from_secs(120);

pub async fn run(scene: &Scene<'_>, clients: u64) -> Result<()> {
    let path = publish_path(TOPIC);
    let large = json!({ "body": "x".repeat(LARGE_BODY_BYTES) });
    let mut client = scene.client();
    for _ in 0..LARGE_MESSAGES {
        client.call("POST", &path, &large).await.json()?;
    }
    let head_start = vec![b' '; HEAD_START_BYTES];
    let visits = try_join_all((0..clients).map(async |index| {
        wait_for_turn(index).await;
        let _file = scene.open_file().await;
        let (opening, has_body) = opening(index);
        let opening = [&opening[..], if has_body { &head_start } else { &[] }];
        let (reply, held) = dawdle(scene.server.address, opening).await?;
        anyhow::Ok((!scene.count(reply).is_refusal()).then_some(held.as_micros() as i64))
    }));
    let held_us: Vec<_> = scene.witness(visits).await??.into_iter().flatten().collect();
    let kept = held_us.iter().filter(|&&held| held >= HOLD_LIMIT.as_micros() as i64).count();
    if kept > 0 {
        let broken = format!("{kept} slow clients were still connected after {HOLD_LIMIT:?}");
        scene.figures().broken.push(broken);
    }
    scene.figures().add("cut off", "clients", (held_us.len() - kept) as f64);
    scene.figures().add_latency("time until cut off", Latency::of(held_us));

    let (mut listed, mut cursor) = (Vec::new(), Some(String::new()));
    while let Some(next) = cursor {
        let page = scene
            .client()
            .call("GET", &format!("{path}?cursor={next}"), &Value::Null)
            .await
            .json()?;
        listed.extend_from_slice(page["messages"].as_array().context("a list has no `messages`")?);
        cursor = page["next"].as_str().map(str::to_owned);
    }
    let mut faults = Faults::default();
    faults.add_miscount(LARGE_MESSAGES as u64, listed.len() as u64);
    faults.wrong = listed.iter().filter(|found| found["body"] != large["body"]).count() as u64;
    scene.add_faults(faults);
    Ok(())
}

/// What a client sends at full speed, and whether the start of a body follows.
fn opening(index: u64) -> (Vec<u8>, bool) {
    let path = publish_path(TOPIC);
    let is_tenth = (index / 7).is_multiple_of(10);
    match index % 7 {
        0..3 => (format!("POST {path} HTTP/1.1\r\nhost: localhost\r\nx-slow: ").into(), false),
        3..6 => (head("POST", &path, if is_tenth { 1 << 30 } else { 4 << 20 }).into(), true),
        _ if is_tenth => {
            let receive = format!("/v1/topics/{TOPIC}/groups/{index}/receive");
            (request("POST", &receive, &json!({ "max": LARGE_MESSAGES })), false)
        }
        _ => (request("GET", &path, &Value::Null), false),
    }
}

/// Sends the opening, then drips bytes and reads nothing, until it is refused or cut off.
/// Returns the status that it peeked at, and how long it was connected.
async fn dawdle(address: SocketAddr, opening: [&[u8]; 2]) -> Result<(Reply, Duration)> {
    let socket = TcpSocket::new_v4()?;
    socket.set_recv_buffer_size(RECEIVE_BUFFER_BYTES)?;
    let started = Instant::now();
    let mut reply = Reply::without_body(None, Duration::ZERO);
    let visit = async {
        let mut stream = socket.connect(address).await?;
        let (mut reader, mut writer) = stream.split();
        let listen = async {
            let mut line = *b"HTTP/1.1 ...";
            reader.peek(&mut line).await?;
            let status = String::from_utf8_lossy(&line[line.len() - 3..]).parse().ok();
            reply = Reply::without_body(status, started.elapsed());
            // Behind an unread reply, only a failing write shows that the server has gone.
            if reply.is_success() { std::future::pending().await } else { io::Result::Ok(()) }
        };
        let talk = async {
            for part in opening {
                writer.write_all(part).await?;
            }
            while started.elapsed() < HOLD_LIMIT {
                sleep(DRIP_INTERVAL).await;
                writer.write_all(b"a").await?;
            }
            Ok(())
        };
        tokio::select! { biased; ended = listen => ended, ended = talk => ended }
    };
    _ = timeout(HOLD_LIMIT, visit).await;
    Ok((reply, started.elapsed()))
}
