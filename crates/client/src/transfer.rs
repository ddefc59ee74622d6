//! The calls behind `laterq move`. Each can be repeated, and so is after a failure that may pass.

use std::time::Duration;

use bytes::Bytes;
use laterq_api::{Dump, DumpPage, Restore, TransferState, TransferStep};
use serde::Serialize;

use crate::reply::read;
use crate::retry::persist;
use crate::transport::{JSON, Route};
use crate::{Error, Result};

/// Enough for a server to restart.
const PATIENCE: Duration = Duration::from_secs(60);
/// A page is many times the work of any other request.
const PAGE_TIME: Duration = Duration::from_secs(240);

/// A topic's side of a move.
#[derive(Debug, Clone)]
pub struct Transfer(pub(crate) Route);

impl Transfer {
    /// Gives the state afterwards.
    pub async fn step(&self, step: TransferStep) -> Result<TransferState> {
        persist(PATIENCE, Error::is_retryable, || self.0.post(&step)).await
    }

    /// Gives a page and its frames.
    pub async fn dump(&self, cursor: Option<String>) -> Result<(DumpPage, Bytes)> {
        let mut frames = self.post("dump", JSON, &Dump { cursor }, &[]).await?;
        let line_bytes = frames.iter().position(|&byte| byte == b'\n').map_or(0, |end| end + 1);
        Ok((read(self.0.url()?, 200, &frames.split_to(line_bytes))?, frames))
    }

    /// Stores some or all frames of a page.
    pub async fn restore(&self, restore: &Restore, frames: &[u8]) -> Result<()> {
        self.post("restore", "application/octet-stream", restore, frames).await.map(drop)
    }

    async fn post(
        &self,
        call: &str,
        media_type: &'static str,
        line: &impl Serialize,
        frames: &[u8],
    ) -> Result<Bytes> {
        let line = serde_json::to_vec(line).map_err(Error::invalid)?;
        let body = Bytes::from([&line[..], b"\n", frames].concat());
        let route = self.0.join(call).held_for(PAGE_TIME);
        persist(PATIENCE, Error::is_retryable, || route.post_bytes(media_type, body.clone())).await
    }
}
