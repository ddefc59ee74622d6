//! `health`, for a container's health check.

use anyhow::Result;
use laterq_client::Client;

use crate::output::Output;

pub async fn run(client: &Client, out: Output) -> Result<()> {
    let ready = client.ready().await?;
    let refusal = ready.refusal.as_ref().map(|it| format!("; {it}")).unwrap_or_default();
    out.confirm(
        &ready,
        &format!("{}: {} store, {}{refusal}", ready.status, ready.store, ready.durability),
    )
}
