//! What each kind of work costs, and reserving that before the work is done.

use std::sync::Arc;

use bytes::Bytes;
use laterq_core::{
    Delivery, Error, ErrorKind, Limits, NewMessage, PageRequest, REPLY_BYTES, REPORTED_MESSAGES,
    Receive, Result, SelectBy, Selection,
};
use tokio::sync::{Semaphore, SemaphorePermit};

use crate::{Budget, Capacity, Charge, FREE_BYTES, Priority};

/// A connection with its first read buffer.
pub const CONNECTION_BYTES: usize = 24 << 10;
/// What TLS adds to that.
pub const TLS_BYTES: usize = 12 << 10;

/// As it was read, as it was parsed, as the store writes it, and what the allocator keeps of those.
const REQUEST_COPIES: usize = 4;
/// As the store read it, as it is sent, and what the allocator keeps of those.
const REPLY_COPIES: usize = 3;
/// One entry of a request or a reply, apart from its texts and its body.
const ENTRY_BYTES: usize = 512;
const HEADER_BYTES: usize = 96;
/// The longest reply that is reserved when memory is short, and how much for each entry asked for.
const MODEST_BYTES: usize = 128 << 10;
const MODEST_ENTRY_BYTES: usize = 2 * ENTRY_BYTES;
/// Most receives find nothing, so thousands at a slow store must not fill the budget with those.
const ALL_MODEST_BYTES: usize = 8 << 20;

/// The refusal of a request that the requests' budget has no room for.
pub fn no_room_for_request() -> Error {
    Error::new(
        ErrorKind::Overloaded,
        "request: too many bytes of other requests are in flight; try again, or raise max_inflight_request_size and max_memory",
    )
}

/// The refusal of a reply that the replies' budget has no room for.
pub fn no_room_for_reply() -> Error {
    Error::new(
        ErrorKind::Overloaded,
        "reply: too many bytes are waiting for their readers; try again, or raise max_inflight_reply_size and max_memory",
    )
}

/// A receive that is narrowed to the reply that has been reserved for it.
pub(crate) struct Fitted<'a> {
    pub request: Receive,
    pub charge: Option<Charge>,
    _turn: Option<SemaphorePermit<'a>>,
}

pub(crate) struct Memory {
    pub whole: Arc<Budget>,
    pub requests: Arc<Budget>,
    pub replies: Arc<Budget>,
    modest_bytes: Semaphore,
    largest_message: usize,
}

impl Memory {
    pub fn new(capacity: &Capacity, limits: &Limits) -> Self {
        let whole = Budget::new(capacity.work_bytes);
        Self {
            requests: whole.part(capacity.request_bytes, REQUEST_COPIES),
            replies: whole.part(capacity.reply_bytes, REPLY_COPIES),
            whole,
            modest_bytes: Semaphore::new(ALL_MODEST_BYTES),
            largest_message: limits.body_bytes + limits.header_bytes,
        }
    }

    /// The bytes of the request are counted already; many tiny entries take far more than those.
    pub fn for_messages<'a>(
        &self,
        messages: impl IntoIterator<Item = &'a NewMessage>,
    ) -> Result<Option<Charge>> {
        let cost = |it: &NewMessage| 2 * ENTRY_BYTES + it.content.headers.len() * HEADER_BYTES;
        let bytes = messages.into_iter().map(cost).sum();
        let take = || self.whole.take(bytes, Priority::Ordinary).ok_or_else(no_room_for_request);
        (bytes > FREE_BYTES).then(take).transpose()
    }

    /// One short key can have a full report's worth of messages.
    pub async fn for_report(
        &self,
        selection: &Selection,
        limits: &Limits,
    ) -> Result<Option<Charge>> {
        let (entries, key_bytes) = match &selection.by {
            SelectBy::Ids(ids) => (ids.len(), limits.key_bytes),
            SelectBy::Keys(keys) => {
                (REPORTED_MESSAGES, keys.iter().map(String::len).max().unwrap_or(0))
            }
        };
        self.wait_for(entries.min(REPORTED_MESSAGES) * change_bytes(key_bytes, limits)).await
    }

    pub async fn for_full_report(&self, limits: &Limits) -> Result<Option<Charge>> {
        self.wait_for(REPORTED_MESSAGES * change_bytes(limits.key_bytes, limits)).await
    }

    /// It may grow for as long as there is room.
    pub async fn for_tally(&self, bytes: usize) -> Result<Charge> {
        self.whole.wait_for(bytes, Priority::Ordinary).await.ok_or_else(no_room_for_reply)
    }

    /// For bytes that a request does not hold, but has the store write.
    pub async fn for_writing(&self, bytes: usize) -> Result<Option<Charge>> {
        self.wait_for(bytes * REQUEST_COPIES).await
    }

    /// The fuller the budget, the smaller the reply.
    pub fn for_receive(&self, request: Receive) -> Fitted<'_> {
        let room = request.room.min(request.max.saturating_mul(self.largest_message));
        let generous = reply_bytes(room, request.max).min(self.replies.spare() / 4);
        let charged = |bytes, priority, _turn| {
            let mut charge = self.replies.open(0, priority);
            let fits = charge.grow_to(bytes);
            fits.then(|| Fitted { request: within(bytes, request), charge: Some(charge), _turn })
        };
        let modest_bytes = request.max.saturating_mul(MODEST_ENTRY_BYTES).min(MODEST_BYTES);
        let modest = || {
            let bytes = Some(modest_bytes).filter(|&bytes| bytes > FREE_BYTES)?;
            let turn = self.modest_bytes.try_acquire_many(bytes as u32).ok()?;
            charged(bytes, Priority::Ordinary, Some(turn))
        };
        let free = || Fitted { request: within(FREE_BYTES, request), charge: None, _turn: None };
        let generous = (generous > MODEST_BYTES).then(|| charged(generous, Priority::Spare, None));
        generous.flatten().or_else(modest).unwrap_or_else(free)
    }

    /// For a receive whose next message needs this much `room`.
    pub async fn for_large(&self, request: Receive, room: usize) -> Result<Fitted<'_>> {
        let charge = self.replies.wait_for(reply_bytes(room, 1), Priority::Ordinary).await;
        let charge = Some(charge.ok_or_else(no_room_for_reply)?);
        Ok(Fitted { request: Receive { max: 1, room, ..request }, charge, _turn: None })
    }

    /// Narrows a page as [`for_receive`](Self::for_receive) does a receive.
    pub async fn for_page(&self, page: PageRequest) -> Result<(PageRequest, Charge)> {
        self.for_page_of(page, REPLY_BYTES).await
    }

    pub async fn for_page_of(
        &self,
        page: PageRequest,
        most_bytes: usize,
    ) -> Result<(PageRequest, Charge)> {
        let room = (self.replies.spare() / 4).max(MODEST_BYTES).min(most_bytes);
        Ok((PageRequest { room, ..page }, self.for_reading(room).await?))
    }

    /// For `room` and one more message, whose size is known only once it is read. Most are small,
    /// so this does not count as large.
    pub async fn for_reading(&self, room: usize) -> Result<Charge> {
        let bytes = room * REPLY_COPIES + self.largest_message;
        let charge = self.whole.open(0, Priority::Ordinary).wait_for(bytes).await;
        charge.ok_or_else(no_room_for_reply)
    }

    /// Has each body count as a reply for as long as anyone holds it.
    pub fn charge_bodies(&self, deliveries: &mut [Delivery]) {
        for Delivery { message, .. } in deliveries {
            let mut charge = self.replies.open(0, Priority::Urgent);
            charge.correct_to(ENTRY_BYTES + message.content.size());
            let body = &mut message.content.body.bytes;
            *body = charged(std::mem::take(body), charge);
        }
    }

    /// Urgent, since a cancel that a flood of publishes kept out would cost a delivery.
    async fn wait_for(&self, bytes: usize) -> Result<Option<Charge>> {
        if bytes <= FREE_BYTES {
            return Ok(None);
        }
        self.whole.wait_for(bytes, Priority::Urgent).await.map(Some).ok_or_else(no_room_for_request)
    }
}

/// Bytes that hold `charge` until the last copy of them is dropped.
pub fn charged(bytes: impl AsRef<[u8]> + Send + 'static, charge: Charge) -> Bytes {
    struct Charged<T> {
        bytes: T,
        _charge: Charge,
    }
    impl<T: AsRef<[u8]>> AsRef<[u8]> for Charged<T> {
        fn as_ref(&self) -> &[u8] {
            self.bytes.as_ref()
        }
    }
    Bytes::from_owner(Charged { bytes, _charge: charge })
}

fn change_bytes(key_bytes: usize, limits: &Limits) -> usize {
    size_of::<laterq_core::Change>() + key_bytes + limits.tag_bytes
}

/// With a third more, for Base64.
fn reply_bytes(room: usize, entries: usize) -> usize {
    room.div_ceil(3) * 4 + entries * ENTRY_BYTES
}

fn within(bytes: usize, request: Receive) -> Receive {
    let max = request.max.min(bytes / 2 / ENTRY_BYTES);
    Receive { max, room: request.room.min((bytes - max * ENTRY_BYTES) / 4 * 3), ..request }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hundreds_of_receives_at_once_keep_their_max_and_thousands_leave_room() {
        let capacity = Capacity { work_bytes: 320 << 20, ..Capacity::default() };
        let memory = Memory::new(&capacity, &Limits::default());
        let fitted: Vec<_> = (0..10_000).map(|_| memory.for_receive(Receive::up_to(20))).collect();
        assert!(fitted[..400].iter().all(|it| it.request.max == 20));
        assert!(memory.whole.used() < capacity.work_bytes / 8 * 5);
    }
}
