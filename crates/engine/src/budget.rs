//! Counting the bytes that requests and replies hold, and refusing those that do not fit.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

/// A number of bytes that all doors share.
#[derive(Debug)]
pub struct Budget {
    limit: usize,
    used: AtomicUsize,
    /// The size of the last thing that [`Budget::take`] refused, until there is room for it.
    refused: AtomicUsize,
}

/// As a budget fills, large charges are refused first, then ordinary ones, then urgent ones.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Priority {
    Ordinary,
    Urgent,
}

/// A part of a budget, which is given back on drop.
#[derive(Debug)]
pub struct Charge {
    budget: Arc<Budget>,
    ceiling: usize,
    bytes: usize,
}

impl Budget {
    pub fn new(limit: usize) -> Arc<Self> {
        Arc::new(Self { limit, used: AtomicUsize::new(0), refused: AtomicUsize::new(0) })
    }

    pub fn used(&self) -> usize {
        self.used.load(Relaxed)
    }

    /// Opens an empty charge for something of about `size` bytes.
    pub fn open(self: &Arc<Self>, size: usize, priority: Priority) -> Charge {
        let eighths = match priority {
            _ if size > self.limit / 64 => 6,
            Priority::Ordinary => 7,
            Priority::Urgent => 8,
        };
        Charge { budget: self.clone(), ceiling: self.limit / 8 * eighths, bytes: 0 }
    }

    pub fn take(self: &Arc<Self>, bytes: usize, priority: Priority) -> Option<Charge> {
        let mut charge = self.open(bytes, priority);
        if charge.grow_to(bytes) {
            return Some(charge);
        }
        self.refused.store(bytes, Relaxed);
        None
    }

    /// Whether there is still no room for the last thing that was refused.
    pub(crate) fn still_refuses(self: &Arc<Self>) -> bool {
        let bytes = self.refused.load(Relaxed);
        let refuses = bytes > 0 && !self.open(bytes, Priority::Ordinary).has_room_for(bytes);
        if !refuses {
            self.refused.store(0, Relaxed);
        }
        refuses
    }
}

impl Charge {
    /// Whether it could grow to `bytes` now.
    pub fn has_room_for(&self, bytes: usize) -> bool {
        self.budget.used() + self.lacking(bytes) <= self.ceiling
    }

    /// False if there is no room.
    pub fn grow_to(&mut self, bytes: usize) -> bool {
        let more = self.lacking(bytes);
        let add = |used: usize| Some(used + more).filter(|&sum| more == 0 || sum <= self.ceiling);
        let fits = self.budget.used.try_update(Relaxed, Relaxed, add).is_ok();
        self.bytes += if fits { more } else { 0 };
        fits
    }

    /// For bytes that turned out to be more than was thought, and cannot be refused any longer.
    pub fn overdraw_to(&mut self, bytes: usize) {
        let more = self.lacking(bytes);
        self.budget.used.fetch_add(more, Relaxed);
        self.bytes += more;
    }

    /// What is larger than its share counts as all of that, so that it passes when it is alone.
    fn lacking(&self, bytes: usize) -> usize {
        bytes.min(self.ceiling).saturating_sub(self.bytes)
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.budget.used.fetch_sub(self.bytes, Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::Priority::{Ordinary, Urgent};
    use super::*;

    #[test]
    fn the_large_are_refused_first_and_the_urgent_last() {
        let budget = Budget::new(6400);
        let fill = |bytes, priority| -> Vec<_> {
            std::iter::from_fn(|| budget.take(bytes, priority)).collect()
        };
        let charges = [fill(200, Urgent), fill(100, Ordinary), fill(100, Urgent)];
        assert_eq!(charges.each_ref().map(Vec::len), [24, 8, 8]);
        drop(charges);
        assert_eq!(budget.used(), 0);
    }

    #[test]
    fn what_is_larger_than_the_budget_passes_alone() {
        let budget = Budget::new(6400);
        let huge = budget.take(usize::MAX, Ordinary);
        assert!(huge.is_some() && budget.take(101, Ordinary).is_none());
        assert!(budget.take(100, Ordinary).is_some());
    }
}
