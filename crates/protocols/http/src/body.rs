//! Reading a request's body, up to the limit and within the budget.

use std::time::Duration;

use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::body::{Body, Incoming};
use hyper::header::{EXPECT, HeaderMap};
use laterq_core::{Error, ErrorKind, Result};
use laterq_engine::{Charge, Engine, FREE_BYTES, Priority, no_room_for_request};

/// A Content-Length is only a claim, so a buffer is at most this many times what has arrived.
const GROWTH: usize = 3;
const DISCARD_FOR: Duration = Duration::from_secs(10);

/// The body counts towards the budget for as long as its charge is kept.
pub(crate) async fn read(
    mut incoming: Incoming,
    headers: &HeaderMap,
    engine: &Engine,
    limit: usize,
    priority: Priority,
) -> Result<(Bytes, Option<Charge>)> {
    let declared = incoming.size_hint().exact().map(|size| size.try_into().unwrap_or(usize::MAX));
    if declared.is_some_and(|declared| declared > limit) {
        discard(incoming, headers);
        return Err(too_large(limit));
    }
    let most = declared.unwrap_or(limit);
    let mut charge = (most > FREE_BYTES).then(|| engine.request_budget().open(most, priority));
    if charge.as_ref().zip(declared).is_some_and(|(charge, size)| !charge.has_room_for(size)) {
        discard(incoming, headers);
        return Err(no_room_for_request());
    }
    let mut whole = Vec::new();
    while let Some(frame) = incoming.frame().await {
        let frame =
            frame.map_err(|cause| Error::invalid(format!("request: {cause}; send it again")))?;
        let Ok(chunk) = frame.into_data() else { continue };
        let size = whole.len() + chunk.len();
        // Only bytes that have arrived count, so that mere claims cannot shut others out.
        let fits = size <= FREE_BYTES || charge.as_mut().is_none_or(|charge| charge.grow_to(size));
        if size > limit || !fits {
            drain(incoming);
            return Err(if size > limit { too_large(limit) } else { no_room_for_request() });
        }
        if whole.is_empty() && Some(size) == declared && size > FREE_BYTES {
            return Ok((chunk, charge));
        }
        if size > whole.capacity() {
            whole.reserve_exact((size * GROWTH).clamp(size, most.max(size)) - whole.len());
        }
        whole.extend_from_slice(&chunk);
    }
    Ok((whole.into(), charge))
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
