//! A due message on its way to a target.

use std::collections::BTreeMap;
use std::sync::Arc;

use laterq_core::Message;

use crate::{Outcome, header};

#[derive(Debug, Clone)]
pub struct Outgoing {
    pub message: Message,
    /// Allowed, and checked by the connector.
    pub target: Arc<str>,
    /// The target's answer.
    pub outcome: Option<Outcome>,
}

impl Outgoing {
    /// The envelope after its first two bytes, if those are `mark`: whose it is, and its version.
    pub fn envelope(&self, mark: [u8; 2]) -> Option<&[u8]> {
        self.message.content.envelope.strip_prefix(&mark)
    }

    /// The headers for a message that has no envelope of this broker.
    pub fn text_headers(&self) -> impl Iterator<Item = (&str, &str)> {
        let headers = self.message.content.headers.iter();
        headers.filter(|(name, _)| !header::is_own(name)).map(|(name, value)| (&**name, &**value))
    }

    /// What every delivered message carries, so that it keeps its place if it is sent in again.
    pub fn own_headers(&self) -> impl Iterator<Item = (&'static str, &str)> {
        let Message { id, content, .. } = &self.message;
        let digit = usize::from(content.priority);
        [
            (header::ID, Some(id.as_str())),
            (header::KEY, content.key.as_deref()),
            (header::TAG, content.tag.as_deref()),
            (header::ORDER_KEY, content.order_key.as_deref()),
            (header::TENANT, content.tenant.as_deref()),
            (header::PRIORITY, "0123456789".get(digit..=digit).filter(|_| digit > 0)),
        ]
        .into_iter()
        .filter_map(|(name, value)| Some((name, value?)))
    }
}

/// The messages of each target, in their order.
pub fn by_target(batch: &mut [Outgoing]) -> BTreeMap<Arc<str>, Vec<&mut Outgoing>> {
    let mut targets = BTreeMap::<_, Vec<_>>::new();
    for outgoing in batch {
        targets.entry(outgoing.target.clone()).or_default().push(outgoing);
    }
    targets
}
