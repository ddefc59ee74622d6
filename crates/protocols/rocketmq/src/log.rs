//! Which failures get a line in the log. Clients hide most refusals, and repeat them without end.

use std::hash::{BuildHasher, Hash, RandomState};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

const PERIOD: Duration = Duration::from_secs(60);
/// In a period. One kind has only a share, so that a flood of it hides no other.
const MOST_LINES: usize = 100;
const MOST_LINES_OF_A_KIND: usize = 10;

#[derive(Default)]
pub(crate) struct LogLimit {
    hasher: RandomState,
    period: Mutex<Period>,
}

#[derive(Default)]
struct Period {
    began: Option<Instant>,
    /// Hashes of the kind and the content of each.
    lines: Vec<(u64, u64)>,
    left_out: u64,
}

impl LogLimit {
    /// Whether to log this. The same content gets one line in a period.
    pub fn admits(&self, kind: impl Hash, content: impl Hash) -> bool {
        let line = (self.hasher.hash_one(kind), self.hasher.hash_one(content));
        let mut period = self.period.lock();
        if period.began.is_none_or(|began| began.elapsed() >= PERIOD) {
            let next = Period { began: Some(Instant::now()), ..Period::default() };
            if let count @ 1.. = std::mem::replace(&mut *period, next).left_out {
                tracing::warn!(count, "further failures on the RocketMQ port were not logged");
            }
        }
        let lines = &period.lines;
        let is_admitted = lines.len() < MOST_LINES
            && !lines.contains(&line)
            && lines.iter().filter(|(kind, _)| *kind == line.0).count() < MOST_LINES_OF_A_KIND;
        match is_admitted {
            true => period.lines.push(line),
            false => period.left_out += 1,
        }
        is_admitted
    }
}
