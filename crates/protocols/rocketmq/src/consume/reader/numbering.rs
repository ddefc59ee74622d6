//! Offsets from which a reader can go on, with nothing stored for it.
//!
//! A *position* is a millisecond, the *anchor*, and a count: the nth message from the first that
//! was stored in that millisecond. Count 0 is the time itself. Clients stop pulling while the offsets
//! that they hold are far apart, so the anchor moves seldom.
//!
//! Counting needs the same messages in the same order each time. Where that is in doubt, a position
//! says only that nothing before its anchor is unread, and reading from it repeats some messages.

use laterq_core::{MINUTE_MS, Message, Millis, Start};

use crate::consume::offsets::Offset;
use crate::consume::subscribers::CLOCK_ERROR_MS;
use crate::delivery::stored_at;
use crate::queues::ordering_queue;

const COUNT_BITS: u32 = 20;
/// Counts from here on are in doubt.
const INEXACT: i64 = 1 << (COUNT_BITS - 1);
/// The anchor moves after so many messages, or so much time.
const STRETCH: i64 = 1000;
const STRETCH_MS: i64 = MINUTE_MS;
/// An erratic message from so long before an anchor may be unread.
const DOUBT_MS: i64 = 2 * CLOCK_ERROR_MS;

pub(crate) fn position_at(time: Millis) -> i64 {
    time << COUNT_BITS
}

pub(crate) fn time_of(position: i64) -> Millis {
    position >> COUNT_BITS
}

fn count_of(position: i64) -> i64 {
    position - position_at(time_of(position))
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Seen {
    at: Millis,
    /// It may overtake others, be overtaken, or be gone the next time.
    is_erratic: bool,
}

impl Seen {
    pub fn of(message: &Message, is_sharded: bool) -> Self {
        let is_erratic = message.content.has_lane()
            || message.expires_after_ms.is_some()
            || (is_sharded && ordering_queue(&message.content).is_none());
        Self { at: stored_at(message), is_erratic }
    }
}

#[derive(Debug, Default)]
pub(super) struct Numbering {
    next: i64,
    /// Whether `next` is an exact count.
    is_counted: bool,
    /// The anchor of the position that it resumes, until its message has come.
    awaited: Option<Millis>,
    skip: u64,
    /// The latest time so far, and how many messages have come since its first.
    latest: Millis,
    since_latest: i64,
    /// Whether one of those was erratic.
    is_latest_in_doubt: bool,
    /// When a message last came.
    active_at: Millis,
}

impl Numbering {
    /// With the place from which it has to be shown the queue's messages.
    pub fn resume(offset: i64) -> (Self, Start) {
        let plain = Self { next: offset, ..Self::default() };
        match (Offset::of(offset), count_of(offset)) {
            (Offset::Count(skip), _) => (Self { skip, ..plain }, Start::Earliest),
            (Offset::Position(anchor), count @ 1..INEXACT) => {
                let skip = count.unsigned_abs() - 1;
                (
                    Self { is_counted: true, awaited: Some(anchor), skip, ..plain },
                    Start::At(anchor - DOUBT_MS),
                )
            }
            (Offset::Position(anchor), INEXACT..) => (plain, Start::At(anchor - DOUBT_MS)),
            (Offset::Position(time) | Offset::Lease(time), _) => (plain, Start::At(time)),
        }
    }

    pub fn next(&self) -> i64 {
        self.next
    }

    pub fn to_skip(&self) -> usize {
        self.skip.min(STRETCH.unsigned_abs()) as usize
    }

    /// `None` for those that lie before the offset that it resumes.
    pub fn number(
        &mut self,
        batch: &[Seen],
        oldest_waiting: Millis,
        now: Millis,
    ) -> Vec<Option<i64>> {
        let mut unread_since = vec![oldest_waiting; batch.len() + 1];
        for (index, seen) in batch.iter().enumerate().rev() {
            unread_since[index] = seen.at.min(unread_since[index + 1]);
            self.active_at = now;
        }
        batch.iter().zip(unread_since).map(|(&seen, since)| self.offset_of(seen, since)).collect()
    }

    /// Nothing was waiting at `time`.
    pub fn catch_up(&mut self, time: Millis) {
        if self.awaited.take().is_some() | (std::mem::take(&mut self.skip) > 0) {
            self.is_counted = false;
        }
        let safe = time - CLOCK_ERROR_MS;
        if safe > self.active_at + CLOCK_ERROR_MS && position_at(safe) > self.next {
            (self.next, self.is_counted) = (position_at(safe), false);
        }
    }

    /// No message from before `unread_since` is still to come.
    fn offset_of(&mut self, Seen { at, is_erratic }: Seen, unread_since: Millis) -> Option<i64> {
        // Those joined the timeline before the anchor's message.
        if self.awaited.is_some_and(|anchor| at < anchor) && !is_erratic {
            return None;
        }
        let is_anchor_gone = self.awaited.take().is_some_and(|anchor| at > anchor);
        if at > self.latest {
            (self.latest, self.since_latest, self.is_latest_in_doubt) = (at, 0, false);
        }
        self.since_latest += 1;
        self.is_latest_in_doubt |= is_erratic;
        if self.is_counted && (is_anchor_gone || is_erratic) {
            (self.skip, self.is_counted) = (0, false);
        }
        if self.skip > 0 {
            self.skip -= 1;
            return None;
        }

        let anchored = position_at(self.latest) + self.since_latest;
        let is_due = !self.is_counted
            || count_of(self.next) > STRETCH
            || self.latest - time_of(self.next) > STRETCH_MS;
        let is_in_order = !self.is_latest_in_doubt && unread_since + CLOCK_ERROR_MS >= self.latest;
        if is_due && is_in_order && anchored >= self.next {
            (self.next, self.is_counted) = (anchored, true);
        } else if !self.is_counted || (is_due && !is_in_order) {
            (self.next, self.is_counted) =
                (self.next.max(position_at(unread_since)) | INEXACT, false);
        }
        self.next += 1;
        Some(self.next - 1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const BEGAN: Millis = 1_800_000_000_000;

    /// Reads a timeline of joining times from `offset`, and gives each message's index and offset.
    fn read(
        timeline: &[(Millis, Seen)],
        offset: i64,
        erratic_shift_ms: i64,
        rng: &mut fastrand::Rng,
    ) -> Vec<(usize, i64)> {
        let (mut numbering, start) = Numbering::resume(offset);
        let is_before =
            |(joined, _): &(Millis, Seen)| matches!(start, Start::At(at) if *joined < at);
        let mut order: Vec<_> =
            (0..timeline.len()).filter(|&it| !is_before(&timeline[it])).collect();
        order.sort_by_key(|&index| {
            let (joined, seen) = timeline[index];
            joined + if seen.is_erratic { erratic_shift_ms } else { 0 }
        });
        let mut numbered = Vec::new();
        while !order.is_empty() {
            let batch: Vec<_> = order.drain(..rng.usize(1..40).min(order.len())).collect();
            let oldest =
                order.iter().map(|&index| timeline[index].0).min().unwrap_or(Millis::MAX / 2);
            let seen: Vec<_> = batch.iter().map(|&index| timeline[index].1).collect();
            let offsets = numbering.number(&seen, oldest, 0);
            numbered.extend(
                batch.into_iter().zip(offsets).filter_map(|(index, it)| Some((index, it?))),
            );
        }
        numbered
    }

    /// With bursts, pauses and messages that join late.
    fn timeline(rng: &mut fastrand::Rng, erratic_share: f32) -> Vec<(Millis, Seen)> {
        let mut joined = BEGAN;
        let next = |_| {
            joined +=
                if rng.u16(..500) == 0 { 2 * MINUTE_MS } else { rng.i64(0..2) * rng.i64(0..9) };
            let at = joined - if rng.u8(..10) == 0 { rng.i64(0..5) } else { 0 };
            (joined, Seen { at, is_erratic: rng.f32() < erratic_share })
        };
        (0..1_500).map(next).collect()
    }

    #[test]
    fn an_offset_leads_back_to_its_message_and_to_the_next() {
        for seed in 0..10 {
            let rng = &mut fastrand::Rng::with_seed(seed);
            let timeline = timeline(rng, 0.0);
            let all = read(&timeline, 0, 0, rng);
            assert!(all.len() == timeline.len() && all.is_sorted_by(|a, b| a.1 < b.1));
            assert!(all.windows(2).filter(|pair| pair[1].1 > pair[0].1 + 1).count() < 20);
            assert_eq!(read(&timeline, 7, 0, rng)[0].0, 7);
            for _ in 0..10 {
                let (index, offset) = all[rng.usize(..all.len() - 1)];
                for step in 0..2 {
                    let again =
                        read(&timeline, offset + step as i64, 0, rng).into_iter().map(|it| it.0);
                    assert!(again.eq(index + step..all.len()), "seed {seed}, message {index}");
                }
            }
        }
    }

    #[test]
    fn priorities_shards_and_retention_cause_repeats_but_no_loss() {
        for seed in 0..30 {
            let rng = &mut fastrand::Rng::with_seed(seed);
            let (share, shift_ms) = [(0.0, 0), (0.02, -BEGAN), (0.02, 200)][seed as usize % 3];
            let timeline = timeline(rng, share);
            let all = read(&timeline, 0, shift_ms, rng);
            for _ in 0..10 {
                let (stop, removed) = (rng.usize(..all.len()), rng.usize(..all.len()));
                let removed = timeline.partition_point(|it| it.0 < timeline[removed].0);
                let again = read(&timeline[removed..], all[stop].1, shift_ms, rng);
                let again: std::collections::HashSet<_> =
                    again.iter().map(|it| it.0 + removed).collect();
                let mut unread = all[stop..].iter().filter(|it| it.0 >= removed);
                assert!(unread.all(|it| again.contains(&it.0)), "seed {seed}, stop {stop}");
            }
        }
    }
}
