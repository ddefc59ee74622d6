//! A journal in memory, behind a network that loses and delays requests and replies.

use std::collections::BTreeMap;
use std::sync::Arc;

use laterq_core::journal::*;
use laterq_core::{Clock, Durability, Error, Health, Millis, Now, Result};
use laterq_testkit::ManualClock;
use parking_lot::Mutex;

use super::Bug;
use crate::simulation::Totals;

pub(super) struct Server {
    pub wall: Arc<ManualClock>,
    pub steady: Arc<ManualClock>,
    pub state: Mutex<State>,
}

#[derive(Default)]
pub(super) struct State {
    pub bug: Option<Bug>,
    /// Of a hundred calls, so many go wrong.
    pub faults: u8,
    /// The nodes that cannot reach it.
    pub cut_off: Vec<usize>,
    /// A node whose appends all fail, while its renewals work.
    pub cannot_append: Option<usize>,
    /// Requests whose callers have given up, and that may yet arrive.
    pub late: Vec<Request>,
    pub totals: Totals,
    pub lead: Option<Lead>,
    /// No request has asked to trim further.
    pub trimmed_until: u64,
    charter: Option<Charter>,
    frames: BTreeMap<u64, Frame>,
    nodes: BTreeMap<String, (NodeReport, Millis)>,
}

type Request = Box<dyn FnOnce(&mut State) + Send>;

/// One node's way to the server.
pub(super) struct Connection {
    pub server: Arc<Server>,
    pub node: usize,
}

impl Connection {
    fn call<T>(&self, request: impl FnOnce(&mut State) -> T + Send + 'static) -> Result<T> {
        let state = &mut *self.server.state.lock();
        let failure = Err(Error::unavailable("the journal does not answer"));
        if state.cut_off.contains(&self.node) {
            return failure;
        }
        if fastrand::u8(..100) >= state.faults {
            return Ok(request(state));
        }
        match fastrand::u8(..4) {
            0 => state.totals.add("lost requests", 1),
            1 => {
                state.totals.add("late requests", 1);
                state.late.push(Box::new(|state| drop(request(state))));
            }
            2 => {
                state.totals.add("lost replies", 1);
                request(state);
            }
            _ => {
                state.totals.add("late replies", 1);
                let (reply, delay_ms) = (request(state), fastrand::i64(0..3_000));
                [&self.server.wall, &self.server.steady].iter().for_each(|it| it.advance(delay_ms));
                return Ok(reply);
            }
        }
        failure
    }
}

impl State {
    fn lead_of(&mut self, epoch: u64) -> Option<&mut Lead> {
        self.lead.as_mut().filter(|lead| lead.epoch == epoch)
    }

    fn has(&self, place: Place) -> bool {
        self.frames.get(&place.frame).is_some_and(|frame| frame.place == place)
    }

    fn last(&self) -> u64 {
        self.frames.keys().next_back().copied().unwrap_or(0)
    }
}

impl Clock for Connection {
    fn now(&self) -> Now {
        self.server.wall.now()
    }
}

impl Journal for Connection {
    fn name(&self) -> &str {
        "simulated"
    }

    fn charter(&self) -> Result<Option<Charter>> {
        self.call(|state| state.charter.clone())
    }

    fn found(&self, charter: &Charter) -> Result<Charter> {
        let charter = charter.clone();
        self.call(move |state| {
            if state.charter.is_none() {
                let place = charter.origin;
                state.frames.insert(place.frame, Frame { place, payload: Vec::new() });
                state.lead = Some(Lead { epoch: 0, beat: 0, url: None });
            }
            state.charter.get_or_insert(charter).clone()
        })
    }

    fn survey(&self, set: u64, node: &NodeReport, frame: u64) -> Result<Option<Survey>> {
        let (node, now) = (node.clone(), self.server.steady.now().millis());
        self.call(move |state| {
            state.charter.as_ref().filter(|charter| charter.id == set)?;
            state.nodes.insert(node.url.clone(), (node, now));
            state.nodes.retain(|_, (_, at)| now - *at < ABSENCE_MS);
            Some(Survey {
                lead: state.lead.clone()?,
                first: *state.frames.keys().next()?,
                last: state.last(),
                checksum: state.frames.get(&frame).map(|frame| frame.place.checksum),
                nodes: state.nodes.values().map(|(node, at)| (node.clone(), now - at)).collect(),
                bytes: 0,
                health: Health::new("journal", Durability::Replicated, ""),
            })
        })
    }

    fn read(&self, after: u64, _: usize) -> Result<Vec<Frame>> {
        let count = fastrand::usize(1..8);
        self.call(move |state| {
            state.frames.range(after + 1..).take(count).map(|(_, frame)| frame.clone()).collect()
        })
    }

    fn append(&self, epoch: u64, previous: Place, frame: &Frame) -> Result<bool> {
        if self.server.state.lock().cannot_append == Some(self.node) {
            return Err(Error::unavailable("too many connections"));
        }
        let frame = frame.clone();
        self.call(move |state| {
            let leads = state.lead_of(epoch).is_some();
            if state.has(frame.place) {
                return leads;
            }
            let is_next = state.has(previous) && state.last() == previous.frame;
            let is_taken = leads && is_next || !leads && state.bug == Some(Bug::NoFence);
            if is_taken {
                state.frames.insert(frame.place.frame, frame);
            }
            is_taken
        })
    }

    fn take_lead(&self, seen: &Lead, epoch: u64, url: &str) -> Result<bool> {
        let (seen, url) = (seen.clone(), Some(url.to_owned()));
        self.call(move |state| {
            let lead = state.lead.as_mut().filter(|lead| **lead == seen);
            lead.map(|lead| *lead = Lead { epoch, url, ..seen }).is_some()
        })
    }

    fn renew_lead(&self, epoch: u64) -> Result<bool> {
        self.call(move |state| state.lead_of(epoch).map(|lead| lead.beat += 1).is_some())
    }

    fn resign(&self, epoch: u64) -> Result<()> {
        self.call(move |state| {
            if let Some(lead) = state.lead_of(epoch) {
                (lead.epoch, lead.url) = (!epoch, None);
            }
        })
    }

    /// All that it may, at once.
    fn trim(&self, mut until: u64) -> Result<()> {
        {
            let state = &mut *self.server.state.lock();
            until = if state.bug == Some(Bug::EarlyTrim) { state.last() } else { until };
            state.trimmed_until = state.trimmed_until.max(until);
            state.totals.add("trims", 1);
        }
        self.call(move |state| {
            let until = until.min(state.last());
            state.frames = state.frames.split_off(&until);
        })
    }

    fn note_loss(&self, _: u64, _: &str) -> Result<()> {
        Ok(())
    }

    fn dissolve(&self, _: u64) -> Result<bool> {
        unreachable!("no simulated node leaves its set")
    }
}
