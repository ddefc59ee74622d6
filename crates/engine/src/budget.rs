//! Counting the memory that work holds, and refusing work that does not fit.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use tokio::sync::Mutex;
use tokio::time::{sleep, timeout};

/// Work of up to this size is not counted: the charge for its connection covers it.
pub const FREE_BYTES: usize = 4 << 10;

const PATIENCE: Duration = Duration::from_secs(1);
const RETRY_PAUSE: Duration = Duration::from_millis(1);

/// A number of bytes that all ports share: the server's whole budget, or a part of it.
#[derive(Debug)]
pub struct Budget {
    limit: usize,
    used: AtomicUsize,
    /// Held by connections. They stay for long, so work divides what they leave.
    standing: AtomicUsize,
    /// For a part: the whole, and how many bytes each of its own costs there.
    whole: Option<(Arc<Budget>, usize)>,
    /// For those who wait for small and for large charges.
    queues: [Mutex<()>; 2],
}

/// As a budget fills, spare charges are refused first, then large, ordinary and urgent ones.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Priority {
    /// Taken in case it is needed, by work that can do with less.
    Spare,
    Ordinary,
    Urgent,
}

/// Bytes of a budget, which are given back on drop.
#[derive(Debug)]
pub struct Charge {
    own: Share,
    whole: Option<(Share, usize)>,
}

/// A connection's bytes of the whole budget, which are given back on drop.
#[derive(Debug)]
pub struct ConnectionCharge {
    budget: Arc<Budget>,
    bytes: usize,
}

impl Budget {
    pub fn new(limit: usize) -> Arc<Self> {
        Self::with_whole(limit, None)
    }

    /// A bound of its own within this one, where each of its bytes counts `copies` times.
    pub fn part(self: &Arc<Self>, limit: usize, copies: usize) -> Arc<Self> {
        Self::with_whole(limit, Some((self.clone(), copies)))
    }

    /// The most that connections hold of a whole budget. The rest is always left to work.
    pub fn for_connections(limit: usize) -> usize {
        limit / 16 * 13
    }

    pub fn limit(&self) -> usize {
        self.limit
    }

    pub fn used(&self) -> usize {
        self.used.load(Relaxed) + self.standing.load(Relaxed)
    }

    /// Opens an empty charge for something of about `size` bytes.
    pub fn open(self: &Arc<Self>, size: usize, priority: Priority) -> Charge {
        let whole = self.whole.as_ref().map(|(whole, copies)| {
            (Share::new(whole, size.saturating_mul(*copies), priority), *copies)
        });
        Charge { own: Share::new(self, size, priority), whole }
    }

    pub fn take(self: &Arc<Self>, bytes: usize, priority: Priority) -> Option<Charge> {
        let mut charge = self.open(bytes, priority);
        charge.grow_to(bytes).then_some(charge)
    }

    /// Like [`take`](Self::take), for work that holds no memory yet and so can wait a moment.
    pub async fn wait_for(self: &Arc<Self>, bytes: usize, priority: Priority) -> Option<Charge> {
        self.open(bytes, priority).wait_for(bytes).await
    }

    /// What a [`Priority::Spare`] charge could take now.
    pub(crate) fn spare(&self) -> usize {
        let own = self.ceiling(SPARE_EIGHTHS).saturating_sub(self.used.load(Relaxed));
        self.whole.as_ref().map_or(own, |(whole, copies)| own.min(whole.spare() / copies))
    }

    pub(crate) fn connect(self: &Arc<Self>, bytes: usize) -> Option<ConnectionCharge> {
        let mut charge = ConnectionCharge { budget: self.clone(), bytes: 0 };
        charge.add(bytes, Priority::Ordinary).then_some(charge)
    }

    fn with_whole(limit: usize, whole: Option<(Arc<Self>, usize)>) -> Arc<Self> {
        let (used, standing, queues) = Default::default();
        Arc::new(Self { limit, used, standing, whole, queues })
    }

    fn ceiling(&self, eighths: usize) -> usize {
        self.limit.saturating_sub(self.standing.load(Relaxed)) / 8 * eighths
    }
}

impl Charge {
    /// Whether it could grow to `bytes` now.
    pub fn has_room_for(&self, bytes: usize) -> bool {
        let whole = self.whole.as_ref();
        self.own.has_room_for(bytes)
            && whole.is_none_or(|(it, copies)| it.has_room_for(bytes.saturating_mul(*copies)))
    }

    pub(crate) fn covers(&self, bytes: usize) -> bool {
        self.own.lacking(bytes).0 == 0
    }

    /// False if there is no room.
    pub fn grow_to(&mut self, bytes: usize) -> bool {
        let (before, whole) = (self.own.bytes, self.whole.as_mut());
        let fits = self.own.grow_to(bytes)
            && whole.is_none_or(|(it, copies)| it.grow_to(bytes.saturating_mul(*copies)));
        if !fits {
            self.own.set(before);
        }
        fits
    }

    /// For bytes that are held already, whether they turned out to be fewer or more.
    pub fn correct_to(&mut self, bytes: usize) {
        self.own.set(bytes);
        if let Some((whole, copies)) = &mut self.whole {
            whole.set(bytes.saturating_mul(*copies));
        }
    }

    pub(crate) async fn wait_for(mut self, bytes: usize) -> Option<Self> {
        if self.grow_to(bytes) {
            return Some(self);
        }
        let whole = self.whole.as_ref().map(|(share, _)| share);
        let is_large = whole.into_iter().chain([&self.own]).any(|it| it.eighths == LARGE_EIGHTHS);
        let budget = self.own.budget.clone();
        let waiting = async {
            // Only the first in the queue looks, so that thousands can wait.
            let _first = budget.queues[usize::from(is_large)].lock().await;
            while !self.grow_to(bytes) {
                sleep(RETRY_PAUSE).await;
            }
        };
        Box::pin(timeout(PATIENCE, waiting)).await.ok().map(|()| self)
    }
}

impl ConnectionCharge {
    /// Adds `more`, for a larger buffer. False if there is no room.
    pub fn add(&mut self, more: usize, priority: Priority) -> bool {
        let Budget { limit, used, standing, .. } = &*self.budget;
        let share =
            if priority == Priority::Spare { limit / 4 } else { Budget::for_connections(*limit) };
        // Beside the work that is under way, some room stays for urgent work.
        let most = share.min(limit.saturating_sub(used.load(Relaxed) / 15 * 16));
        let add = |standing: usize| Some(standing + more).filter(|&sum| sum <= most);
        let fits = standing.try_update(Relaxed, Relaxed, add).is_ok();
        self.bytes += if fits { more } else { 0 };
        fits
    }
}

impl Drop for ConnectionCharge {
    fn drop(&mut self) {
        self.budget.standing.fetch_sub(self.bytes, Relaxed);
    }
}

const SPARE_EIGHTHS: usize = 4;
const LARGE_EIGHTHS: usize = 6;

/// What a charge holds of one budget.
#[derive(Debug)]
struct Share {
    budget: Arc<Budget>,
    /// How far it may fill the budget.
    eighths: usize,
    bytes: usize,
}

impl Share {
    fn new(budget: &Arc<Budget>, size: usize, priority: Priority) -> Self {
        let eighths = match priority {
            Priority::Spare => SPARE_EIGHTHS,
            _ if size > budget.limit / 64 => LARGE_EIGHTHS,
            Priority::Ordinary => 7,
            Priority::Urgent => 8,
        };
        Self { budget: budget.clone(), eighths, bytes: 0 }
    }

    fn has_room_for(&self, bytes: usize) -> bool {
        let (more, ceiling) = self.lacking(bytes);
        more == 0 || self.budget.used.load(Relaxed) + more <= ceiling
    }

    fn grow_to(&mut self, bytes: usize) -> bool {
        let (more, ceiling) = self.lacking(bytes);
        let add = |used: usize| Some(used + more).filter(|&sum| sum <= ceiling);
        let fits = more == 0 || self.budget.used.try_update(Relaxed, Relaxed, add).is_ok();
        self.bytes += if fits { more } else { 0 };
        fits
    }

    fn set(&mut self, bytes: usize) {
        let bytes = bytes.min(self.budget.ceiling(self.eighths).max(self.bytes));
        // It wraps round to subtract.
        self.budget.used.fetch_add(bytes.wrapping_sub(self.bytes), Relaxed);
        self.bytes = bytes;
    }

    /// What is larger than its ceiling counts as all of that, so that it passes when it is alone.
    fn lacking(&self, bytes: usize) -> (usize, usize) {
        let ceiling = self.budget.ceiling(self.eighths);
        (bytes.min(ceiling).saturating_sub(self.bytes), ceiling)
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.budget.used.fetch_sub(self.bytes, Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::Priority::{Ordinary, Urgent};
    use super::*;

    fn fill(budget: &Arc<Budget>, bytes: usize, priority: Priority) -> Vec<Charge> {
        std::iter::from_fn(|| budget.take(bytes, priority)).collect()
    }

    #[test]
    fn the_large_are_refused_first_and_the_urgent_last() {
        let budget = Budget::new(6400);
        let charges = [(200, Urgent), (100, Ordinary), (100, Urgent)];
        let charges = charges.map(|(bytes, priority)| fill(&budget, bytes, priority));
        assert_eq!(charges.each_ref().map(Vec::len), [24, 8, 8]);
        drop(charges);
        assert_eq!(budget.used(), 0);
    }

    #[test]
    fn what_is_larger_than_the_budget_passes_alone() {
        let budget = Budget::new(6400);
        let _connections = budget.connect(3200).unwrap();
        let huge = budget.take(usize::MAX, Ordinary);
        assert!(huge.is_some() && budget.take(101, Ordinary).is_none());
        assert!(budget.take(100, Ordinary).is_some());
    }

    #[test]
    fn parts_and_connections_never_add_up_to_more_than_the_whole() {
        let whole = Budget::new(6400);
        let (requests, replies) = (whole.part(6400, 4), whole.part(6400, 2));
        let _connections = whole.connect(1600).unwrap();
        let charges = [fill(&requests, 25, Ordinary), fill(&replies, 25, Urgent)];
        assert_eq!((requests.used(), replies.used(), whole.used()), (1050, 300, 6400));
        assert!(whole.connect(1).is_none());
        drop(charges);
        assert!(whole.connect(3601).is_none() && whole.connect(3600).is_some());
    }

    #[test]
    fn connections_get_in_beside_a_flood_and_leave_room_for_urgent_work() {
        let budget = Budget::new(64_000);
        let _flood = fill(&budget, 1000, Ordinary);
        let connections: Vec<_> = std::iter::from_fn(|| budget.connect(100)).collect();
        assert_eq!(connections.len(), 42);
        assert_eq!(fill(&budget, 1000, Urgent).len(), 3);
    }

    #[tokio::test]
    async fn a_waiter_gets_the_room_that_comes_free() {
        let budget = Budget::new(6400);
        let mut first = budget.take(4000, Ordinary).unwrap();
        let shrink = async { first.correct_to(500) };
        let (second, ()) = tokio::join!(biased; budget.wait_for(4000, Ordinary), shrink);
        assert_eq!((second.is_some(), budget.used()), (true, 4500));
    }
}
