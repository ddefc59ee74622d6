//! Messages of high priority, which overtake others of their key while the queue has a backlog.
//!
//! A delivery does not say where it stood in the queue. So a message that such a cancel may have
//! passed is refused with that reason, and is neither delivered nor dropped.

use std::collections::BTreeMap;

use laterq_core::Millis;
use laterq_relay::{Arrival, fingerprint, header};
use serde::{Deserialize, Serialize};

/// A quorum queue gives this to a message that has none, and prefers those above it.
const NORMAL_PRIORITY: u8 = 4;
/// What was overtaken may still be on its way when the queue is first seen empty.
const CALM_LOOKS: u8 = 2;
/// They are stored with every batch.
const MOST_OVERTAKERS: usize = 10_000;

pub(crate) struct Overtaking {
    /// By a fingerprint of key and tag.
    overtakers: BTreeMap<u64, Change>,
    /// Until the backlog counts as gone.
    looks_left: u8,
}

/// Stored as JSON, so the field names are part of the stores' formats.
#[derive(Serialize, Deserialize)]
struct Change {
    priority: u8,
    sent_at: Option<Millis>,
    cancels: bool,
    replaces: bool,
}

impl Overtaking {
    pub fn resume(stored: &str) -> Self {
        Self { overtakers: serde_json::from_str(stored).unwrap_or_default(), looks_left: 0 }
    }

    pub fn to_json(&self) -> String {
        serde_json::to_string(&self.overtakers).expect("numbers can be keys")
    }

    pub fn note_backlog(&mut self, has_backlog: bool) {
        self.looks_left = if has_backlog { CALM_LOOKS } else { self.looks_left.saturating_sub(1) };
        if self.looks_left == 0 {
            self.overtakers.clear();
        }
    }

    /// `Err` is the reason to refuse it.
    pub fn check(&mut self, arrival: &Arrival, priority: Option<u8>) -> Result<(), String> {
        let priority = priority.unwrap_or(NORMAL_PRIORITY);
        let may_overtake = priority > NORMAL_PRIORITY && self.looks_left > 0;
        if !may_overtake && self.overtakers.is_empty() {
            return Ok(());
        }
        let value = |name| arrival.headers.iter().find(|it| it.0 == name).map(|it| it.1.as_str());
        let cancel = value(header::CANCEL);
        let key = cancel.filter(|key| !matches!(*key, "" | "true")).or(value(header::KEY));
        let (Some(key), tag) = (key, value(header::TAG).unwrap_or_default()) else { return Ok(()) };
        let replaces = value(header::IF_EXISTS) == Some("replace");
        let change =
            Change { priority, sent_at: arrival.sent_at, cancels: cancel.is_some(), replaces };

        let scopes = [tag, ""].map(|tag| fingerprint([key, tag]));
        if scopes.iter().filter_map(|it| self.overtakers.get(it)).any(|it| it.conflicts(&change)) {
            return Err(
                "priority: a cancel or another message for this key has a higher one, and \
                        may have overtaken this in the queue; give a key's messages one priority"
                    .into(),
            );
        }
        let is_worth_keeping = change.cancels || change.sent_at.is_some();
        if may_overtake && is_worth_keeping && self.overtakers.len() < MOST_OVERTAKERS {
            self.overtakers.insert(scopes[0], change);
        }
        Ok(())
    }
}

impl Change {
    fn conflicts(&self, delivered_later: &Self) -> bool {
        let removes = |change: &Self| change.cancels || change.replaces;
        self.priority > delivered_later.priority
            && match self.sent_at.zip(delivered_later.sent_at) {
                Some((own, other)) if own != other => {
                    other < own && (removes(self) || removes(delivered_later))
                }
                _ => self.cancels && !delivered_later.cancels,
            }
    }
}
