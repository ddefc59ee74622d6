//! An operator's work on a large backlog.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use laterq_loadgen::{Faults, Queue};
use serde_json::{Value, json};

use super::caller::{Caller, noise};
use super::scene::Scene;
use crate::peers::LaterqPeer;
use crate::server::Server;

const TOPIC: &str = "timers";
const TENANTS: u64 = 100;
const BODY_BYTES: usize = 256;

/// Cancels one tenant's hundredth of `count` messages.
pub async fn close_account(scene: &Scene<'_>, count: u64) -> Result<()> {
    let body = noise(BODY_BYTES);
    let message = |number| {
        let tenant = number % TENANTS;
        format!(
            r#"{{"key":"{number}","tenant":"t{tenant}","delay":"1d","spread":"30d","body":"{body}"}}"#
        )
    };
    Caller::fill_numbered(scene, TOPIC, count, message).await?;
    let (mut caller, selection) = (Caller::new(scene, TOPIC), json!({"where": {"tenant": "t0"}}));
    let cancelling = scene.time("the cancel", caller.call("POST", "/cancel", &selection));
    let cancelled = scene.witness(cancelling).await??;
    caller.expect(&cancelled, &["cancelled"], count.div_ceil(TENANTS))?;
    let topic = caller.call("GET", "", &Value::Null).await?;
    caller.expect(&topic, &["scheduled"], count - count.div_ceil(TENANTS))
}

/// Moves what [`close_account`] leaves to a new server of `peer`, with a kill halfway.
pub async fn move_away(
    scene: &Scene<'_>,
    count: u64,
    peer: &LaterqPeer,
    folder: &Path,
) -> Result<()> {
    close_account(scene, count).await?;
    let new = Server::start(peer, folder).await?;
    let [from, to] = [scene.server.address, new.address].map(|address| format!("http://{address}"));
    let mut mover = tokio::process::Command::new(&peer.program);
    mover.args(["move", TOPIC, "--url", &from, "--to", &to]);
    mover.stdout(Stdio::null()).kill_on_drop(true);
    let moving = async {
        let mut first = mover.spawn()?;
        while new.queue.scheduled(TOPIC).await.unwrap_or(0) < count / 2 {
            ensure!(first.try_wait()?.is_none(), "the move ended before it could be killed");
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        first.kill().await?;
        ensure!(mover.status().await?.success(), "the resumed move failed");
        Ok(())
    };
    scene.time("the move", moving).await?;
    scene.figures().add_bytes("peak memory of the new server", new.process().peak_memory()?);
    let left = count - count.div_ceil(TENANTS);
    scene.add_faults(compare(&peer.program, [&from, &to], left)?);
    Ok(())
}

/// Reads both servers' exports side by side, message by message.
fn compare(laterq: &Path, urls: [&str; 2], expected: u64) -> Result<Faults> {
    let [old, new] = urls.map(|url| {
        Command::new(laterq).args(["export", TOPIC, "--url", url]).stdout(Stdio::piped()).spawn()
    });
    let mut exports = [old?, new?];
    let [old, new] = exports.each_mut().map(|export| {
        export.stdout.take().map(|out| BufReader::new(out).lines()).context("no output")
    });
    let (mut old, mut faults, mut count) = (old?, Faults::default(), 0);
    for line in new? {
        faults.wrong += u64::from(old.next().transpose()? != Some(line?));
        count += 1;
    }
    faults.add_miscount(expected, count);
    faults.lost = faults.lost.max(old.count() as u64);
    for mut export in exports {
        ensure!(export.wait()?.success(), "an export failed");
    }
    Ok(faults)
}
