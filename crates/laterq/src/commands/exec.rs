//! `recv --exec`: one command for one message.

use std::process::Stdio;

use anyhow::{Result, ensure};
use laterq_client::{Content, Delivery};
use tokio::io::AsyncWriteExt;
use tokio::process::Command;

/// Runs `script` in the shell. Nothing of the message is ever part of the script's text.
///
/// Dropping the future kills the shell.
pub async fn run(script: &str, group: &str, delivery: &Delivery) -> Result<()> {
    let body = delivery.bytes()?;
    let headers: serde_json::Map<_, _> =
        delivery.headers.iter().map(|(name, value)| (name.clone(), value.clone().into())).collect();
    let (shell, flag) = if cfg!(windows) { ("cmd", "/C") } else { ("sh", "-c") };
    let mut child = Command::new(shell)
        .args([flag, script])
        .env("LATERQ_TOPIC", &delivery.topic)
        .env("LATERQ_GROUP", group)
        .env("LATERQ_ID", &delivery.id)
        .env("LATERQ_KEY", delivery.key.as_deref().unwrap_or_default())
        .env("LATERQ_TAG", delivery.tag.as_deref().unwrap_or_default())
        .env("LATERQ_ORDER_KEY", delivery.order_key.as_deref().unwrap_or_default())
        .env("LATERQ_TENANT", delivery.tenant.as_deref().unwrap_or_default())
        .env("LATERQ_PRIORITY", delivery.priority.unwrap_or(0).to_string())
        .env("LATERQ_ATTEMPT", delivery.attempt.to_string())
        .env("LATERQ_DUE_AT", delivery.due_at.to_string())
        .env("LATERQ_HEADERS", serde_json::to_string(&headers)?)
        .stdin(Stdio::piped())
        .kill_on_drop(true)
        .spawn()?;

    let stdin = child.stdin.take();
    let feed = async move {
        if let Some(mut stdin) = stdin {
            // A command need not read its input: only its exit status counts.
            let _ = stdin.write_all(&body).await;
        }
        std::future::pending().await
    };
    let status = tokio::select! {
        status = child.wait() => status?,
        never = feed => never,
    };
    ensure!(status.success(), "{status}");
    Ok(())
}
