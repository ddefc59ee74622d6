//! Requests as the steps of one write, with the effect of their order.
//!
//! Order matters only within a key. So a round is some publishes and then some cancels, and it ends
//! where a publish follows a cancel of its own key.

use std::collections::{BTreeMap, BTreeSet};
use std::mem::take;

use laterq_core::{NewMessage, SelectBy, Selection, Step};
use laterq_engine::Changes;

use super::markers;
use super::read::{Action, Request};

/// What a request adds to a write: its entries, and its bytes.
pub(super) fn weight(request: &Request) -> (usize, usize) {
    match &request.action {
        Action::Publish(message, _) => (1, message.content.size()),
        // Its marker is published and cancelled.
        Action::Cancel(cancel) => (if cancel.id.is_some() { 3 } else { 1 }, cancel.key.len()),
        Action::Schedule(..) => (0, 0),
    }
}

pub(super) fn changes(requests: &[Request]) -> Changes {
    let (mut rounds, mut markers) = (Rounds::default(), Vec::new());
    for request in requests.iter().filter(|request| !request.is_repeat) {
        match &request.action {
            Action::Publish(message, _) => rounds.publish(message.clone()),
            Action::Cancel(cancel) => {
                rounds.cancel(&cancel.key, cancel.tag.as_deref());
                markers.extend(markers::key(cancel));
            }
            Action::Schedule(..) => {}
        }
    }
    rounds.end_round();
    Changes { steps: rounds.steps, markers }
}

#[derive(Default)]
struct Rounds<'a> {
    steps: Vec<Step>,
    messages: Vec<NewMessage>,
    keys_by_tag: BTreeMap<Option<&'a str>, BTreeSet<&'a str>>,
}

impl<'a> Rounds<'a> {
    fn publish(&mut self, message: NewMessage) {
        let is_cancelled = |key| self.keys_by_tag.values().any(|keys| keys.contains(key));
        if message.content.key.as_deref().is_some_and(is_cancelled) {
            self.end_round();
        }
        self.messages.push(message);
    }

    fn cancel(&mut self, key: &'a str, tag: Option<&'a str>) {
        self.keys_by_tag.entry(tag).or_default().insert(key);
    }

    fn end_round(&mut self) {
        if !self.messages.is_empty() {
            self.steps.push(Step::Publish(take(&mut self.messages)));
        }
        for (tag, keys) in take(&mut self.keys_by_tag) {
            let by = SelectBy::Keys(keys.into_iter().map(str::to_owned).collect());
            self.steps.push(Step::Cancel(Selection { by, tag: tag.map(str::to_owned) }));
        }
    }
}
