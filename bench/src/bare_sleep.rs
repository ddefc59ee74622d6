//! How late this machine wakes a thread that only sleeps: the floor under any server's lateness.

use std::sync::mpsc::{self, Sender, TryRecvError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use laterq_loadgen::Latency;

pub const FIGURE: &str = "bare sleep";
const SLEEP: Duration = Duration::from_millis(1);

pub struct BareSleep {
    /// Dropping it ends the thread.
    running: Sender<()>,
    overshoots_us: JoinHandle<Vec<(Instant, i64)>>,
}

impl BareSleep {
    pub fn start() -> Self {
        let (running, stopped) = mpsc::channel();
        let overshoots_us = thread::spawn(move || {
            let mut overshoots_us = Vec::new();
            while stopped.try_recv() == Err(TryRecvError::Empty) {
                let due = Instant::now() + SLEEP;
                thread::sleep(SLEEP);
                overshoots_us.push((due, due.elapsed().as_micros() as i64));
            }
            overshoots_us
        });
        Self { running, overshoots_us }
    }

    /// Of the sleeps in the `last` stretch, which leaves out the filling of the backlog.
    pub fn stop(self, last: Duration) -> Option<Latency> {
        let now = Instant::now();
        drop(self.running);
        let all = self.overshoots_us.join().ok()?.into_iter();
        Latency::of(all.filter(|(due, _)| *due + last > now).map(|(_, late_us)| late_us).collect())
    }
}
