//! A hierarchical timing wheel over unit-less `u64` ticks.
//!
//! The wheel reads no clock and starts no thread: its owner sleeps until
//! [`next_deadline`](Wheel::next_deadline), then calls [`pop_expired`](Wheel::pop_expired) until
//! that returns `None`. Any deadline is accepted, and no timer comes out before its own.
//!
//! ```
//! use laterq_wheel::Wheel;
//!
//! let mut wheel = Wheel::new(1_000);
//! let timeout = wheel.insert(31_000, "timeout");
//! let retry = wheel.insert(6_000, "retry");
//! wheel.insert(u64::MAX, "far off");
//!
//! assert_eq!(wheel.next_deadline(), Some(6_000));
//! assert_eq!(wheel.pop_expired(5_999), None);
//!
//! wheel.reschedule(timeout, 2_000);
//! assert_eq!(wheel.pop_expired(6_000), Some("timeout"));
//! assert_eq!(wheel.pop_expired(6_000), Some("retry"));
//! assert_eq!(wheel.pop_expired(6_000), None);
//! assert_eq!(wheel.cancel(retry), None);
//! ```

mod levels;
mod slab;

use std::collections::BTreeSet;

use levels::Levels;
use slab::Slab;
pub use slab::TimerId;

/// Timers that each hold a `T`.
///
/// Inserting, cancelling and rescheduling take constant time, and popping takes amortised constant
/// time. The exception is a deadline that the wheel has already turned past: such timers are kept
/// sorted, at a cost logarithmic in their number.
#[derive(Debug)]
pub struct Wheel<T> {
    timers: Slab<T>,
    levels: Levels,
    /// Deadline and slab index of the timers behind the levels' cursor. Turning the wheel back for
    /// them instead would make every other timer cascade again.
    overdue: BTreeSet<(u64, usize)>,
}

impl<T> Wheel<T> {
    /// An empty wheel that stands at the tick `now`.
    pub fn new(now: u64) -> Self {
        Self { timers: Slab::new(), levels: Levels::new(now), overdue: BTreeSet::new() }
    }

    /// Adds a timer. Its deadline may lie in the past.
    pub fn insert(&mut self, deadline: u64, value: T) -> TimerId {
        let id = self.timers.insert(deadline, value);
        self.place(id.index());
        id
    }

    /// Removes a timer, or returns `None` if it was already popped or cancelled.
    pub fn cancel(&mut self, id: TimerId) -> Option<T> {
        let index = self.timers.find(id)?;
        self.take(index)
    }

    /// Gives a timer another deadline, and says whether it was still there. Its id stays good.
    pub fn reschedule(&mut self, id: TimerId, deadline: u64) -> bool {
        let Some(index) = self.timers.find(id) else { return false };
        self.displace(index);
        self.timers[index].deadline = deadline;
        self.place(index);
        true
    }

    /// When to call [`pop_expired`](Self::pop_expired) next; `None` if the wheel is empty.
    ///
    /// This is the earliest deadline, or that of an earlier timer which was cancelled or moved.
    /// After `pop_expired(now)` has returned `None`, it is later than `now`.
    pub fn next_deadline(&self) -> Option<u64> {
        self.overdue.first().map(|&(deadline, _)| deadline).or_else(|| self.levels.next_deadline())
    }

    /// Removes the timer with the earliest deadline, if that is at most `now`.
    ///
    /// `now` may be less than in an earlier call, as after a clock was put back.
    pub fn pop_expired(&mut self, now: u64) -> Option<T> {
        let index = match self.overdue.first() {
            Some(&(deadline, index)) => (deadline <= now).then_some(index),
            None => self.levels.turn_to_expired(&mut self.timers, now),
        }?;
        self.take(index)
    }

    /// The number of timers.
    pub fn len(&self) -> usize {
        self.timers.len()
    }

    /// Whether there are no timers.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    fn take(&mut self, index: usize) -> Option<T> {
        self.displace(index);
        self.timers.remove(index)
    }

    fn place(&mut self, index: usize) {
        let deadline = self.timers[index].deadline;
        if self.levels.has_passed(deadline) {
            self.overdue.insert((deadline, index));
        } else {
            self.levels.link(&mut self.timers, index);
        }
    }

    fn displace(&mut self, index: usize) {
        let deadline = self.timers[index].deadline;
        if self.levels.has_passed(deadline) {
            self.overdue.remove(&(deadline, index));
        } else {
            self.levels.unlink(&mut self.timers, index);
        }
    }
}
