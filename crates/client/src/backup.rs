use std::time::Duration;

use crate::Result;
use crate::reply::within;

/// A backup on its way from the server: a tar archive of a data folder's files.
#[derive(Debug)]
pub struct Backup {
    response: reqwest::Response,
    size: Option<u64>,
    timeout: Duration,
}

impl Backup {
    /// The whole archive's size in bytes, if the server gave it.
    pub fn size(&self) -> Option<u64> {
        self.size
    }

    /// One or more further bytes, or `None` at the end. The client's timeout applies to each call.
    pub async fn chunk(&mut self) -> Result<Option<Vec<u8>>> {
        let url = self.response.url().clone();
        loop {
            match within(self.timeout, &url, self.response.chunk()).await? {
                Some(bytes) if bytes.is_empty() => {}
                chunk => return Ok(chunk.map(Vec::from)),
            }
        }
    }

    pub(crate) fn new(response: reqwest::Response, timeout: Duration) -> Self {
        Self { size: response.content_length(), response, timeout }
    }
}
