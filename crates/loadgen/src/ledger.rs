//! The account of what was published, cancelled and delivered.

use std::ops::Range;

use crate::{Bodies, Faults, Key};

/// Beyond any number of messages that can be followed.
const OPEN_END: u64 = 1 << 40;

/// Messages from index 0 on are followed one by one. Those in `far_off` are only counted, so that
/// a backlog of any size costs the generator no memory.
pub struct Ledger<'a> {
    bodies: &'a Bodies,
    entries: Vec<Entry>,
    /// Not due before the run ends.
    pub far_off: Range<u64>,
    /// How many of `far_off` were delivered all the same.
    pub far_off_delivered: u64,
    /// Followed, and neither cancelled nor delivered.
    pub outstanding: u64,
    /// While consumers already run, and more is to be published or confirmed.
    pub publishing: bool,
    pub last_due_ms: i64,
    /// Without repeats.
    pub delivered: u64,
    pub acked: u64,
    /// Apart from `outstanding`, which may yet arrive.
    pub faults: Faults,
}

#[derive(Clone, Copy)]
struct Entry {
    due_ms: i64,
    state: State,
}

const UNPUBLISHED: Entry = Entry { due_ms: i64::MAX / 1000, state: State::Scheduled };

#[derive(Clone, Copy, PartialEq)]
enum State {
    Scheduled,
    Cancelled,
    Delivered,
}

impl<'a> Ledger<'a> {
    pub fn new(bodies: &'a Bodies, followed: u64) -> Self {
        Self {
            bodies,
            entries: vec![UNPUBLISHED; followed as usize],
            far_off: followed..followed,
            far_off_delivered: 0,
            outstanding: followed,
            publishing: false,
            last_due_ms: 0,
            delivered: 0,
            acked: 0,
            faults: Faults::default(),
        }
    }

    /// For a run that finds out as it goes how many it has to [follow](Self::follow).
    pub fn open_ended(bodies: &'a Bodies) -> Self {
        Self { far_off: OPEN_END..OPEN_END, ..Self::new(bodies, 0) }
    }

    /// Adds a message to an open-ended ledger, and gives its index.
    pub fn follow(&mut self) -> u64 {
        self.entries.push(UNPUBLISHED);
        self.outstanding += 1;
        self.followed() - 1
    }

    pub fn followed(&self) -> u64 {
        self.entries.len() as u64
    }

    pub fn due_ms(&self, index: u64) -> i64 {
        self.entries[index as usize].due_ms
    }

    pub fn publish(&mut self, index: u64, due_ms: i64) {
        if let Some(entry) = self.entries.get_mut(index as usize) {
            entry.due_ms = due_ms;
            self.last_due_ms = self.last_due_ms.max(due_ms);
        } else {
            self.far_off.end = self.far_off.end.max(index + 1);
        }
    }

    pub fn cancel(&mut self, index: u64) {
        let entry = &mut self.entries[index as usize];
        self.outstanding -= u64::from(entry.state == State::Scheduled);
        self.faults.wrong += u64::from(entry.state == State::Delivered);
        entry.state = State::Cancelled;
    }

    /// Books a delivery, and returns its lateness if it is the first of a followed message.
    pub fn deliver(&mut self, key: &[u8], body: &[u8], now_us: i64) -> Option<i64> {
        let is_known = |index: &u64| *index < self.followed() || self.far_off.contains(index);
        let Some(index) = Key::index_of(key).filter(is_known) else {
            self.faults.wrong += 1;
            return None;
        };
        self.faults.wrong += u64::from(body != self.bodies.of(index));
        let Some(entry) = self.entries.get_mut(index as usize) else {
            self.faults.early += 1;
            self.far_off_delivered += 1;
            return None;
        };
        match entry.state {
            State::Cancelled => self.faults.wrong += 1,
            State::Delivered => self.faults.repeated += 1,
            State::Scheduled => {
                entry.state = State::Delivered;
                self.outstanding -= 1;
                self.delivered += 1;
                let lateness_us = now_us - entry.due_ms * 1000;
                self.faults.early += u64::from(lateness_us < 0);
                return Some(lateness_us);
            }
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_of_fault_is_told_apart() {
        let bodies = Bodies::new(64);
        let mut ledger = Ledger::new(&bodies, 5);
        (0..6).for_each(|index| ledger.publish(index, 10));
        ledger.cancel(2);
        let mut deliver = |index, body, now_us| {
            let lateness_us = ledger.deliver(Key::of(index).as_bytes(), bodies.of(body), now_us);
            let Faults { early, repeated, wrong, .. } = ledger.faults;
            (lateness_us, [early, repeated, wrong])
        };
        assert_eq!(deliver(0, 0, 10_000), (Some(0), [0, 0, 0]), "on time");
        assert_eq!(deliver(1, 1, 9_999), (Some(-1), [1, 0, 0]), "a microsecond early");
        assert_eq!(deliver(0, 0, 11_000), (None, [1, 1, 0]), "repeated");
        assert_eq!(deliver(2, 2, 11_000), (None, [1, 1, 1]), "cancelled");
        assert_eq!(deliver(3, 0, 11_000), (Some(1000), [1, 1, 2]), "another body");
        assert_eq!(deliver(5, 5, 11_000), (None, [2, 1, 2]), "far off");
        assert_eq!(deliver(6, 6, 11_000), (None, [2, 1, 3]), "never published");
        assert_eq!(ledger.outstanding, 1);
    }
}
