//! Times the wheel beside a binary heap and tokio's `DelayQueue`. bench/README.md has the method.
//!
//! ```sh
//! cargo run --profile dist -p laterq-wheel --features bench --example timers [TIMERS]
//! ```

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::error::Error;
use std::future::poll_fn;
use std::time::{Duration, Instant};

use laterq_wheel::{TimerId, Wheel};
use tokio_util::time::{DelayQueue, delay_queue};

/// `DelayQueue` reads the real clock, so the deadlines must pass in real time.
const SPAN_MS: u64 = 5000;
const RUNS: usize = 3;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    let count: usize = std::env::args().nth(1).map_or(Ok(1_000_000), |text| text.parse())?;
    let mut random = fastrand::Rng::with_seed(1);
    let deadlines: Vec<_> = (0..count.max(5)).map(|_| random.u64(1..=SPAN_MS)).collect();
    let mut runs = Vec::new();
    for _ in 0..RUNS {
        let queue = Tokio { queue: DelayQueue::new(), start: tokio::time::Instant::now() };
        runs.push([
            measure(queue, &deadlines).await,
            measure(Wheel::new(0), &deadlines).await,
            measure(Heap::default(), &deadlines).await,
        ]);
    }
    println!("| ns per timer | insert | cancel | expire | all three |\n|---|--:|--:|--:|--:|");
    for (place, name) in ["DelayQueue", "wheel", "binary heap"].into_iter().enumerate() {
        let medians = [0, 1, 2, 3].map(|phase| {
            let mut costs: Vec<_> = runs.iter().map(|run| run[place][phase]).collect();
            costs.sort_by(f64::total_cmp);
            format!("{:.0}", costs[RUNS / 2])
        });
        println!("| {name} | {} |", medians.join(" | "));
    }
    Ok(())
}

trait Timers {
    type Id;

    fn insert(&mut self, deadline_ms: u64) -> Self::Id;
    fn cancel(&mut self, id: Self::Id);
    /// Called once all are due. Gives how many came out.
    async fn expire_all(&mut self) -> usize;
}

/// Inserts all, cancels four in five, and lets the rest expire. Gives the nanoseconds of each step
/// for each timer that it handles, and of all steps for each timer inserted.
async fn measure(mut timers: impl Timers, deadlines: &[u64]) -> [f64; 4] {
    let began = Instant::now();
    let mut ids: Vec<_> = deadlines.iter().map(|&deadline| timers.insert(deadline)).collect();
    let inserting = began.elapsed();

    fastrand::Rng::with_seed(2).shuffle(&mut ids);
    let (all, kept) = (ids.len(), ids.len() / 5);
    let began = Instant::now();
    ids.drain(kept..).for_each(|id| timers.cancel(id));
    let cancelling = began.elapsed();

    tokio::time::sleep(Duration::from_millis(SPAN_MS)).await;
    let began = Instant::now();
    assert_eq!(timers.expire_all().await, kept);
    let expiring = began.elapsed();

    let total = inserting + cancelling + expiring;
    [(inserting, all), (cancelling, all - kept), (expiring, kept), (total, all)]
        .map(|(time, count)| time.as_nanos() as f64 / count as f64)
}

impl Timers for Wheel<()> {
    type Id = TimerId;

    fn insert(&mut self, deadline_ms: u64) -> TimerId {
        Wheel::insert(self, deadline_ms, ())
    }

    fn cancel(&mut self, id: TimerId) {
        Wheel::cancel(self, id);
    }

    async fn expire_all(&mut self) -> usize {
        std::iter::from_fn(|| self.pop_expired(SPAN_MS)).count()
    }
}

/// A heap cannot remove from its middle, so a cancelled timer is marked, and skipped when due.
#[derive(Default)]
struct Heap {
    deadlines: BinaryHeap<Reverse<(u64, usize)>>,
    cancelled: Vec<bool>,
}

impl Timers for Heap {
    type Id = usize;

    fn insert(&mut self, deadline_ms: u64) -> usize {
        let id = self.cancelled.len();
        self.cancelled.push(false);
        self.deadlines.push(Reverse((deadline_ms, id)));
        id
    }

    fn cancel(&mut self, id: usize) {
        self.cancelled[id] = true;
    }

    async fn expire_all(&mut self) -> usize {
        let due = std::iter::from_fn(|| self.deadlines.pop());
        due.filter(|&Reverse((_, id))| !self.cancelled[id]).count()
    }
}

struct Tokio {
    queue: DelayQueue<()>,
    start: tokio::time::Instant,
}

impl Timers for Tokio {
    type Id = delay_queue::Key;

    fn insert(&mut self, deadline_ms: u64) -> Self::Id {
        self.queue.insert_at((), self.start + Duration::from_millis(deadline_ms))
    }

    fn cancel(&mut self, id: Self::Id) {
        self.queue.remove(&id);
    }

    async fn expire_all(&mut self) -> usize {
        let mut expired = 0;
        while poll_fn(|context| self.queue.poll_expired(context)).await.is_some() {
            expired += 1;
        }
        expired
    }
}
