//! The timers' storage. Lists link its entries by index, so they need no pointers.

use std::ops::{Index, IndexMut};

/// Names one timer of the wheel that gave it out. Once that timer is gone, it names none.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct TimerId {
    index: usize,
    generation: u64,
}

impl TimerId {
    pub(crate) fn index(self) -> usize {
        self.index
    }
}

/// The end of a list.
pub(crate) const NIL: usize = usize::MAX;

#[derive(Debug)]
pub(crate) struct Entry<T> {
    pub deadline: u64,
    pub previous: usize,
    /// In a vacant entry, the next vacant one.
    pub next: usize,
    /// Rises when the entry is vacated, which makes its ids stale.
    generation: u64,
    value: Option<T>,
}

#[derive(Debug)]
pub(crate) struct Slab<T> {
    entries: Vec<Entry<T>>,
    first_vacant: usize,
    len: usize,
}

impl<T> Slab<T> {
    pub fn new() -> Self {
        Self { entries: Vec::new(), first_vacant: NIL, len: 0 }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn insert(&mut self, deadline: u64, value: T) -> TimerId {
        if self.first_vacant == NIL {
            self.first_vacant = self.entries.len();
            self.entries.push(Entry {
                deadline,
                previous: NIL,
                next: NIL,
                generation: 0,
                value: None,
            });
        }
        let index = self.first_vacant;
        let entry = &mut self.entries[index];
        self.first_vacant = entry.next;
        entry.deadline = deadline;
        entry.value = Some(value);
        self.len += 1;
        TimerId { index, generation: entry.generation }
    }

    pub fn find(&self, id: TimerId) -> Option<usize> {
        let entry = self.entries.get(id.index)?;
        (entry.generation == id.generation && entry.value.is_some()).then_some(id.index)
    }

    pub fn remove(&mut self, index: usize) -> Option<T> {
        let entry = &mut self.entries[index];
        let value = entry.value.take()?;
        entry.generation += 1;
        entry.next = self.first_vacant;
        self.first_vacant = index;
        self.len -= 1;
        Some(value)
    }
}

impl<T> Index<usize> for Slab<T> {
    type Output = Entry<T>;

    fn index(&self, index: usize) -> &Entry<T> {
        &self.entries[index]
    }
}

impl<T> IndexMut<usize> for Slab<T> {
    fn index_mut(&mut self, index: usize) -> &mut Entry<T> {
        &mut self.entries[index]
    }
}
