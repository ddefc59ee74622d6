//! What a source delivers again to a new connection, though it may have been written.
//!
//! Going through the end of a key's requests again leaves the key as it was, and so does skipping
//! all of them. Skipping only some does not. So once a request is applied that may be a
//! repeat, those after it on its key are applied too.

use std::collections::HashSet;

use laterq_core::NewMessage;

use super::read::{Action, Cancel, Request};
use crate::{BATCH_MESSAGES, fingerprint};

/// No source has more messages unacknowledged.
const LONGEST_REPLAY: usize = 4 * BATCH_MESSAGES;

pub(super) struct Replay {
    /// Of the last batch that was written. This outlasts the topic's dedup window.
    written_ids: HashSet<u64>,
    /// Keys with a request that is not among those.
    changed_keys: HashSet<u64>,
    /// Keys with a redelivered request that has no id at all.
    repeated_keys: HashSet<u64>,
    /// The store does not see these ids, so a producer's retry of one is skipped here.
    dropped_ids: HashSet<u64>,
    left: usize,
}

impl Replay {
    pub fn new(last_ids: Vec<u64>) -> Self {
        let (changed_keys, repeated_keys, dropped_ids) = Default::default();
        let written_ids = last_ids.into_iter().collect();
        Self { written_ids, changed_keys, repeated_keys, dropped_ids, left: LONGEST_REPLAY }
    }

    pub fn examine(&mut self, request: &mut Request) {
        let Some(left) = self.left.checked_sub(1) else { return };
        self.left = left;
        let (kind, key, tag, id) = match &mut request.action {
            Action::Publish(NewMessage { content, dedup_id, .. }, _) => {
                ("publish", content.key.as_deref(), content.tag.as_deref(), dedup_id)
            }
            Action::Cancel(Cancel { key, tag, id }) => ("cancel", Some(&**key), tag.as_deref(), id),
            Action::Schedule(..) => return,
        };
        let whole_id = |id| [Some(kind), key, tag, Some(id)].map(Option::unwrap_or_default);
        let whole_id = id.as_deref().map(|id| fingerprint(whole_id(id)));
        let key = key.map(|key| fingerprint([key]));
        let is_in = |set: &HashSet<u64>, it: Option<u64>| it.is_some_and(|it| set.contains(&it));

        let is_written = is_in(&self.written_ids, request.source_id);
        if is_written && !is_in(&self.changed_keys, key) || is_in(&self.dropped_ids, whole_id) {
            request.is_repeat = true;
            return;
        }
        self.changed_keys.extend(key);
        if request.is_redelivered && (id.is_none() || is_in(&self.repeated_keys, key)) {
            *id = None;
            self.dropped_ids.extend(whole_id);
            self.repeated_keys.extend(key);
        }
    }
}
