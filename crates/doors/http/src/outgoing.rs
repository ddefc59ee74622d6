//! Counting a reply towards the budget until its client has taken it.

use std::sync::Arc;

use bytes::Bytes;
use http_body_util::{Either, Full};
use laterq_core::Error;
use laterq_engine::{Budget, Charge, Priority, no_room_for_reply};

use crate::archive::Archive;
use crate::reply::{self, Payload, Response};

/// A request or reply up to this size is not counted: the bound on connections covers it.
pub(crate) const FREE_BYTES: usize = 4 << 10;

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
            charge.overdraw_to(bytes.len());
            Either::Left(Full::new(Bytes::from_owner(Charged { bytes, _charge: charge })))
        }
        Payload::Archive(archive) => Either::Right(archive),
    })
}

fn reply_lost() -> Error {
    Error::unavailable(
        "reply: dropped after the change was made, as too many bytes are waiting for their readers; raise max_inflight_reply_size",
    )
}

struct Charged {
    bytes: Vec<u8>,
    _charge: Charge,
}

impl AsRef<[u8]> for Charged {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}
