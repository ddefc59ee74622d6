//! Which offset stands for which lease, and what a client's offsets prove about them.
//!
//! A client pulls from the offset after the last reply that it got, and commits the lowest offset
//! that it has not finished. No offset is given out twice, so a commit can cover only leases
//! that the client finished, or that a pull has shown it never got.

use std::collections::BTreeMap;

pub(super) struct Ledger<Lease> {
    leases: BTreeMap<i64, Lease>,
    first: i64,
    committed: i64,
    next: i64,
}

/// What became of an offset.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Found<Lease> {
    Held(Lease),
    Committed,
    /// It is not from this ledger, or its lease was given back.
    Unknown,
}

impl<Lease> Ledger<Lease> {
    pub fn starting_at(first: i64) -> Self {
        Self { leases: BTreeMap::new(), first, committed: first, next: first }
    }

    pub fn next(&self) -> i64 {
        self.next
    }

    pub fn len(&self) -> usize {
        self.leases.len()
    }

    pub fn committed(&self) -> i64 {
        self.committed
    }

    pub fn get(&self, offset: i64) -> Option<&Lease> {
        self.leases.get(&offset)
    }

    pub fn leases(&self) -> impl Iterator<Item = &Lease> {
        self.leases.values()
    }

    /// Returns the lease's offset.
    pub fn add(&mut self, lease: Lease) -> i64 {
        self.leases.insert(self.next, lease);
        self.next += 1;
        self.next - 1
    }

    /// Takes out the leases that a client that pulls from `offset` does not have.
    pub fn pull_from(&mut self, offset: i64) -> Vec<Lease> {
        if offset <= self.next {
            return self.leases.split_off(&offset).into_values().collect();
        }
        // It counts in offsets from elsewhere, so its commits will say nothing about these.
        std::mem::replace(self, Self::starting_at(offset)).leases.into_values().collect()
    }

    /// Takes out the leases that are finished. An offset that was never given out proves nothing.
    pub fn commit(&mut self, offset: i64) -> Vec<Lease> {
        if offset <= self.committed || offset > self.next {
            return Vec::new();
        }
        self.committed = offset;
        let unfinished = self.leases.split_off(&offset);
        std::mem::replace(&mut self.leases, unfinished).into_values().collect()
    }

    pub fn take(&mut self, offset: i64) -> Found<Lease> {
        match self.leases.remove(&offset) {
            Some(lease) => Found::Held(lease),
            None if (self.first..self.committed).contains(&offset) => Found::Committed,
            None => Found::Unknown,
        }
    }

    pub fn take_if(&mut self, mut is_wanted: impl FnMut(&Lease) -> bool) -> Option<Lease> {
        self.leases.extract_if(.., |_, lease| is_wanted(lease)).next().map(|(_, lease)| lease)
    }

    pub fn take_all(&mut self) -> Vec<Lease> {
        std::mem::take(&mut self.leases).into_values().collect()
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    /// The client is the Java one's process queue. Replies get lost, and ledgers are replaced.
    #[test]
    fn only_what_the_client_finished_is_ever_acked() {
        for seed in 0..300 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let mut ledger = Ledger::starting_at(0);
            let (mut pull_from, mut commit, mut lease) = (0, 0, 0);
            let (mut unfinished, mut finished) = (BTreeMap::new(), HashSet::new());
            let mut acked = 0;
            for _ in 0..400 {
                match rng.u8(..20) {
                    0 => ledger = Ledger::starting_at(pull_from),
                    1..6 => {
                        ledger.pull_from(pull_from);
                        let leases = lease..lease + rng.u32(..4);
                        lease = leases.end;
                        let reply: Vec<_> = leases.map(|it| (ledger.add(it), it)).collect();
                        if let Some(&(last, _)) = reply.last().filter(|_| rng.u8(..4) > 0) {
                            pull_from = last + 1;
                            unfinished.extend(reply);
                        }
                    }
                    6..16 if !unfinished.is_empty() => {
                        let offset = *unfinished.keys().nth(rng.usize(..unfinished.len())).unwrap();
                        finished.extend(unfinished.remove(&offset));
                        commit = unfinished.keys().next().copied().unwrap_or(pull_from);
                    }
                    _ => {
                        for lease in ledger.commit(commit) {
                            assert!(
                                finished.contains(&lease),
                                "seed {seed}: {lease} is unfinished"
                            );
                            acked += 1;
                        }
                    }
                }
            }
            assert!(acked > 0);
        }
    }

    #[test]
    fn offsets_from_elsewhere_ack_nothing() {
        let mut ledger = Ledger::starting_at(10);
        assert_eq!([ledger.add('a'), ledger.add('b')], [10, 11]);
        assert!(ledger.commit(13).is_empty() && ledger.commit(3).is_empty());
        assert_eq!(ledger.commit(11), ['a']);
        assert_eq!([ledger.take(9), ledger.take(10)], [Found::Unknown, Found::Committed]);
        assert_eq!(ledger.pull_from(500), ['b']);
        assert_eq!(ledger.add('c'), 500);
    }
}
