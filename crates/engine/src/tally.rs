//! Finding the largest sums in a list of any length, in bounded memory.

use std::collections::HashMap;

use laterq_core::{Page, PageRequest, Result};

use crate::budget::Charge;
use crate::engine::Engine;
use crate::walk::Walk;

/// This holds about 100,000 tenants.
const MOST_BYTES: usize = 16 << 20;
const LEAST_BYTES: usize = 256 << 10;
/// Apart from its text, with the room that a hash map keeps free.
const ENTRY_BYTES: usize = 144;

/// What is added up: a text, and a number that tells its kinds apart.
pub(crate) type Name = (Option<String>, u8);
/// Ranked by the first, and then by the second.
pub(crate) type Sums = [u64; 2];

pub(crate) struct Largest {
    /// Largest first.
    pub entries: Vec<(Name, Sums)>,
    /// Of all first sums, listed or not.
    pub total: u64,
}

impl Engine {
    /// Adds up what `split` makes of each item, and keeps the `limit` largest.
    ///
    /// Past the bound on memory it forgets the smaller half, so a name whose items are spread thinly
    /// can be missed. The sums that it gives are exact all the same: it then counts them again.
    pub(crate) async fn largest<T, F: Future<Output = Result<Page<T>>>>(
        &self,
        topic: &str,
        limit: usize,
        read: impl Fn(PageRequest) -> F,
        split: impl Fn(T) -> (Name, Sums),
    ) -> Result<Largest> {
        let mut tally = Tally::new(self.0.memory.for_tally(LEAST_BYTES).await?, MOST_BYTES);
        loop {
            let mut walk = Walk::new(self, topic);
            while let Some(mut step) = walk.next(&read).await? {
                step.items.drain(..).map(&split).for_each(|(name, sums)| tally.add(name, sums));
            }
            if !tally.start_recount() {
                return Ok(tally.largest(limit));
            }
        }
    }
}

struct Tally {
    sums: HashMap<Name, Sums>,
    total: u64,
    bytes: usize,
    most_bytes: usize,
    charge: Charge,
    has_forgotten: bool,
    is_recount: bool,
}

impl Tally {
    fn new(charge: Charge, most_bytes: usize) -> Self {
        let (sums, total, bytes, has_forgotten, is_recount) = Default::default();
        Self { sums, total, bytes, most_bytes, charge, has_forgotten, is_recount }
    }

    fn add(&mut self, name: Name, [first, second]: Sums) {
        self.total += first;
        if let Some(sums) = self.sums.get_mut(&name) {
            *sums = [sums[0] + first, sums[1] + second];
        } else if !self.is_recount {
            self.bytes += size(&name);
            self.sums.insert(name, [first, second]);
            if self.bytes > self.most_bytes || !self.charge.grow_to(self.bytes) {
                self.forget_smaller_half();
            }
        }
    }

    fn forget_smaller_half(&mut self) {
        let mut entries = Vec::from_iter(std::mem::take(&mut self.sums));
        let half = entries.len() / 2;
        entries.select_nth_unstable_by(half, |(_, one), (_, other)| other.cmp(one));
        entries.truncate(half);
        self.bytes = entries.iter().map(|(name, _)| size(name)).sum();
        (self.sums, self.has_forgotten) = (HashMap::from_iter(entries), true);
    }

    /// False if the sums are exact.
    fn start_recount(&mut self) -> bool {
        self.is_recount = std::mem::take(&mut self.has_forgotten);
        if self.is_recount {
            self.sums.values_mut().for_each(|sums| *sums = [0, 0]);
            self.total = 0;
        }
        self.is_recount
    }

    fn largest(self, limit: usize) -> Largest {
        let mut entries = Vec::from_iter(self.sums.into_iter().filter(|(_, sums)| *sums != [0, 0]));
        let rank = |one: &(Name, Sums), other: &(Name, Sums)| {
            other.1.cmp(&one.1).then_with(|| one.0.cmp(&other.0))
        };
        if limit < entries.len() {
            entries.select_nth_unstable_by(limit, rank);
            entries.truncate(limit);
        }
        entries.sort_unstable_by(rank);
        Largest { entries, total: self.total }
    }
}

fn size((text, _): &Name) -> usize {
    ENTRY_BYTES + text.as_ref().map_or(0, String::len)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Budget, Priority};

    #[test]
    fn the_largest_are_found_and_counted_exactly_among_more_names_than_fit() {
        let most_bytes = 100 * ENTRY_BYTES;
        let mut tally = Tally::new(Budget::new(1 << 20).open(0, Priority::Ordinary), most_bytes);
        let mut passes = 0;
        while passes == 0 || tally.start_recount() {
            passes += 1;
            for number in 0..10_000 {
                let text = match number {
                    _ if number % 10 == 0 => "often".to_owned(),
                    _ if number == 1 || (number > 9000 && number % 10 == 5) => "late".to_owned(),
                    _ => number.to_string(),
                };
                tally.add((Some(text), 0), [1, 2]);
                assert!(tally.bytes <= most_bytes);
            }
        }
        let Largest { entries, total } = tally.largest(2);
        let entry = |text: &str, count| ((Some(text.to_owned()), 0), [count, 2 * count]);
        assert_eq!(
            (entries, total, passes),
            (vec![entry("often", 1000), entry("late", 101)], 10_000, 2)
        );
    }
}
