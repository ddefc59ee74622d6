//! Reading a request's body, up to the limit.

use std::time::Duration;

use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::body::{Body, Incoming};
use hyper::header::{EXPECT, HeaderMap};
use laterq_core::{Error, ErrorKind, Result};

/// A Content-Length is only a claim: no more than this is set aside before the bytes arrive.
const TRUSTED_BYTES: usize = 1 << 20;
const DISCARD_FOR: Duration = Duration::from_secs(10);

pub(crate) async fn read(
    mut incoming: Incoming,
    headers: &HeaderMap,
    limit: usize,
) -> Result<Bytes> {
    let declared = usize::try_from(incoming.size_hint().lower()).unwrap_or(usize::MAX);
    if declared > limit {
        discard(incoming, headers);
        return Err(too_large(limit));
    }
    let mut whole = Vec::new();
    while let Some(frame) = incoming.frame().await {
        let frame =
            frame.map_err(|cause| Error::invalid(format!("request: {cause}; send it again")))?;
        let Ok(chunk) = frame.into_data() else { continue };
        if whole.len() + chunk.len() > limit {
            drain(incoming);
            return Err(too_large(limit));
        }
        if whole.is_empty() {
            if chunk.len() == declared {
                return Ok(chunk);
            }
            whole.reserve(declared.min(TRUSTED_BYTES));
        }
        whole.extend_from_slice(&chunk);
    }
    Ok(whole.into())
}

/// Gets rid of the unread body of a refused request.
pub(crate) fn discard(incoming: Incoming, headers: &HeaderMap) {
    // With `Expect`, the client sends nothing unless we start to read.
    if !incoming.is_end_stream() && !headers.contains_key(EXPECT) {
        drain(incoming);
    }
}

/// Closing on a client that is still writing would show it a reset instead of the refusal.
fn drain(mut incoming: Incoming) {
    let to_the_end = async move { while let Some(Ok(_)) = incoming.frame().await {} };
    tokio::spawn(tokio::time::timeout(DISCARD_FOR, to_the_end));
}

fn too_large(limit: usize) -> Error {
    let detail = format!("request: is larger than {limit} bytes; split it into several requests");
    Error::new(ErrorKind::TooLarge, detail)
}
