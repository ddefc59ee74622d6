//! A topic's running totals.

use std::collections::BTreeMap;
use std::ops::AddAssign;

use laterq_core::TemporaryGroup;

/// No topic or group can have this name.
pub(super) const OTHER: &str = "(other)";
/// Of one topic; later ones share a label.
const METERED_GROUPS: usize = 20;
/// The upper bounds of the lateness histogram; one more bucket takes the rest.
pub(super) const BOUNDS_MICROS: [u64; 12] = [
    1_000,
    2_500,
    5_000,
    10_000,
    25_000,
    100_000,
    250_000,
    1_000_000,
    5_000_000,
    30_000_000,
    300_000_000,
    3_600_000_000,
];

/// Counts of messages.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Flow {
    /// Stored by a publish; one that was kept out or a duplicate is left out.
    pub published: u64,
    pub cancelled: u64,
    pub delivered: u64,
    /// Those of `delivered` that were not a first attempt.
    pub retried: u64,
    pub acked: u64,
    pub nacked: u64,
}

impl AddAssign for Flow {
    fn add_assign(&mut self, more: Self) {
        self.published += more.published;
        self.cancelled += more.cancelled;
        self.delivered += more.delivered;
        self.retried += more.retried;
        self.acked += more.acked;
        self.nacked += more.nacked;
    }
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Traffic {
    pub producers: Flow,
    pub groups: BTreeMap<String, Flow>,
    pub lateness_counts: [u64; BOUNDS_MICROS.len() + 1],
    pub lateness_seconds: f64,
}

impl Traffic {
    pub fn add(&mut self, group: Option<&str>, flow: Flow, late_micros: impl Iterator<Item = u64>) {
        // Those would soon have taken every label.
        match group.map(|name| if TemporaryGroup::is_one(name) { OTHER } else { name }) {
            Some(group) => *bounded_entry(&mut self.groups, group, METERED_GROUPS) += flow,
            None => self.producers += flow,
        }
        for micros in late_micros {
            self.lateness_counts[BOUNDS_MICROS.partition_point(|&bound| bound < micros)] += 1;
            self.lateness_seconds += micros as f64 / 1e6;
        }
    }
}

/// The entry for `name`, or the shared one once `most` names have their own.
pub(super) fn bounded_entry<'a, T: Default>(
    entries: &'a mut BTreeMap<String, T>,
    name: &str,
    most: usize,
) -> &'a mut T {
    let name = if entries.len() < most || entries.contains_key(name) { name } else { OTHER };
    if !entries.contains_key(name) {
        entries.insert(name.to_owned(), T::default());
    }
    entries.get_mut(name).expect("it was just put there")
}
