//! The queue that a message is in.
//!
//! No send tells whether the application chose its queue or the client took the next in turn. So
//! each queue is an order key, which costs a group nothing unless it is ordered.

use laterq_core::{Content, Message};

use crate::envelope::Envelope;
use crate::wire::properties;

/// A slow message holds up the commits of its queue, and the other queues go on.
pub(crate) const QUEUES: u8 = 4;

const ORDER_KEYS: [&str; QUEUES as usize] = ["queue-0", "queue-1", "queue-2", "queue-3"];

pub(crate) fn order_key(queue: u8) -> &'static str {
    ORDER_KEYS[usize::from(queue % QUEUES)]
}

/// The queue that its order key stands for, if it does for one.
pub(crate) fn ordering_queue(content: &Content) -> Option<u8> {
    let order_key = content.order_key.as_deref()?;
    (0..QUEUES).find(|&queue| ORDER_KEYS[usize::from(queue)] == order_key)
}

/// The queue that its producer named.
pub(crate) fn sent_queue(content: &Content) -> Option<u8> {
    ordering_queue(content).or_else(|| {
        let noted = Envelope::decode(&content.envelope)?.properties;
        properties::find(noted, properties::QUEUE)?.parse().ok().filter(|&it| it < QUEUES)
    })
}

/// Messages that came without one are spread by what orders them.
pub(crate) fn queue_of(Message { content, id, .. }: &Message) -> u8 {
    let spread = || crc32fast::hash(content.ordering_key().unwrap_or(id).as_bytes()) as u8 % QUEUES;
    sent_queue(content).unwrap_or_else(spread)
}
