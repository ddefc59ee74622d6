//! The wheel proper: eleven levels of 64 slots, which together span every `u64`.
//!
//! Read a tick as a number in base 64. A timer's level is the highest digit in which its deadline
//! differs from the cursor, and its slot is its own value of that digit. So lower levels are due
//! before higher ones, lower slots before higher ones, and a slot of level 0 holds a single tick.

use crate::slab::{NIL, Slab};

const DIGIT_BITS: u32 = 6;
const SLOTS: usize = 1 << DIGIT_BITS;
const LEVELS: usize = u64::BITS.div_ceil(DIGIT_BITS) as usize;

#[derive(Debug)]
pub(crate) struct Levels {
    /// No linked timer is due before this.
    cursor: u64,
    /// Per level, a bit for each slot that holds a timer.
    occupied: [u64; LEVELS],
    slots: Box<[[Slot; SLOTS]]>,
}

impl Levels {
    pub fn new(cursor: u64) -> Self {
        Self { cursor, occupied: [0; LEVELS], slots: vec![[Slot::EMPTY; SLOTS]; LEVELS].into() }
    }

    pub fn has_passed(&self, deadline: u64) -> bool {
        deadline < self.cursor
    }

    pub fn next_deadline(&self) -> Option<u64> {
        self.first_occupied().map(|(level, digit)| self.slots[level][digit].earliest)
    }

    /// Appends a timer, whose deadline has not been passed, to its slot.
    pub fn link<T>(&mut self, timers: &mut Slab<T>, index: usize) {
        let deadline = timers[index].deadline;
        let (level, digit) = self.position(deadline);
        let slot = &mut self.slots[level][digit];
        timers[index].previous = slot.last;
        timers[index].next = NIL;
        match slot.last {
            NIL => slot.first = index,
            last => timers[last].next = index,
        }
        slot.last = index;
        slot.earliest = slot.earliest.min(deadline);
        self.occupied[level] |= 1 << digit;
    }

    pub fn unlink<T>(&mut self, timers: &mut Slab<T>, index: usize) {
        let (level, digit) = self.position(timers[index].deadline);
        let slot = &mut self.slots[level][digit];
        let (previous, next) = (timers[index].previous, timers[index].next);
        match previous {
            NIL => slot.first = next,
            _ => timers[previous].next = next,
        }
        match next {
            NIL => slot.last = previous,
            _ => timers[next].previous = previous,
        }
        if slot.first == NIL {
            self.clear(level, digit);
        }
    }

    /// Turns the wheel, no further than `now`, until it stands at a timer, and returns that timer.
    pub fn turn_to_expired<T>(&mut self, timers: &mut Slab<T>, now: u64) -> Option<usize> {
        loop {
            let (level, digit) = self.first_occupied()?;
            let Slot { first, earliest, .. } = self.slots[level][digit];
            if earliest > now {
                return None;
            }
            // The cursor stays within the first occupied slot, so only that slot's timers get a new
            // position, each on a lower level.
            self.cursor = earliest;
            if level == 0 {
                return Some(first);
            }
            self.clear(level, digit);
            let mut index = first;
            while index != NIL {
                let next = timers[index].next;
                self.link(timers, index);
                index = next;
            }
        }
    }

    fn position(&self, deadline: u64) -> (usize, usize) {
        let level = ((deadline ^ self.cursor) | 1).ilog2() / DIGIT_BITS;
        let digit = (deadline >> (level * DIGIT_BITS)) % SLOTS as u64;
        (level as usize, digit as usize)
    }

    fn first_occupied(&self) -> Option<(usize, usize)> {
        let level = self.occupied.iter().position(|&slots| slots != 0)?;
        Some((level, self.occupied[level].trailing_zeros() as usize))
    }

    fn clear(&mut self, level: usize, digit: usize) {
        self.slots[level][digit] = Slot::EMPTY;
        self.occupied[level] &= !(1 << digit);
    }
}

/// A doubly linked list of timers.
#[derive(Debug, Clone, Copy)]
struct Slot {
    first: usize,
    last: usize,
    /// The least deadline linked since the slot was last empty.
    earliest: u64,
}

impl Slot {
    const EMPTY: Self = Self { first: NIL, last: NIL, earliest: u64::MAX };
}
