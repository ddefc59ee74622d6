//! Counting a reply towards the budget until its client has taken it.

use std::sync::Arc;

use bytes::Bytes;
use http_body_util::{Either, Full};
use laterq_core::Error;
use laterq_engine::{Budget, FREE_BYTES, Priority, charged, no_room_for_reply};
use laterq_routes::Archive;
use laterq_routes::reply::{self, Payload, Response};

pub(crate) type Outgoing = hyper::Response<Either<Full<Bytes>, Box<Archive>>>;

/// Puts a refusal in the place of a reply that there is no room for.
pub(crate) fn prepare(mut response: Response, budget: &Arc<Budget>, is_read: bool) -> Outgoing {
    if let Payload::Whole { bytes, charge: charge @ None } = response.body_mut()
        && bytes.len() > FREE_BYTES
    {
        // Nothing is lost with the reply to a read.
        let priority = if is_read { Priority::Ordinary } else { Priority::Urgent };
        *charge = budget.take(bytes.len(), priority);
        if charge.is_none() {
            response = reply::problem(if is_read { no_room_for_reply() } else { reply_lost() });
        }
    }
    response.map(|payload| match payload {
        Payload::Whole { bytes, charge: None } => Either::Left(Full::new(bytes.into())),
        Payload::Whole { bytes, charge: Some(mut charge) } => {
            charge.correct_to(bytes.len());
            Either::Left(Full::new(charged(bytes, charge)))
        }
        Payload::Archive(archive) => Either::Right(archive),
    })
}

fn reply_lost() -> Error {
    Error::unavailable(
        "reply: dropped after the change was made, as too many bytes are waiting for their readers; raise max_inflight_reply_size and max_memory",
    )
}
