//! Visiting every topic in turn, to add up its counts and remove what has outlived its retention,
//! and sorting what receives have left unsorted.

use std::time::{Duration, Instant};

use laterq_core::{ErrorKind, Millis, Result};
use parking_lot::Mutex;

use crate::link::Subject;
use crate::node::Node;
use crate::rows::get;

#[derive(Clone, Copy, Default)]
pub(crate) struct Round {
    next_topic_id: i64,
    spent: Duration,
}

impl Node {
    /// Does one step, and says when the next is due.
    pub async fn upkeep_step(&self, progress: &Mutex<Round>) -> Result<Millis> {
        let (round, began) = (*progress.lock(), Instant::now());
        let sql = "CALL laterq.upkeep_step($now, $2, NULL)";
        let (next, is_unsorted) =
            match self.link.row(Subject::UPKEEP, sql, &[&round.next_topic_id]).await {
                Ok(row) => (get(&row, "p_from")?, get(&row, "is_unsorted")?),
                // The topic was deleted midway.
                Err(error) if error.kind == ErrorKind::NotFound => {
                    (Some(round.next_topic_id), false)
                }
                Err(error) => {
                    // A topic that is blocked is left for the next round.
                    progress.lock().next_topic_id += 1;
                    return Err(error);
                }
            };
        let spent = round.spent + began.elapsed();
        *progress.lock() =
            next.map_or_else(Round::default, |next_topic_id| Round { next_topic_id, spent });
        if is_unsorted {
            let sorted = self.link.query(Subject::UPKEEP, "CALL laterq.sort_backlog($now)", &[]);
            return match sorted.await {
                Err(error) if error.kind != ErrorKind::NotFound => Err(error),
                _ => Ok(self.now()),
            };
        }
        let rest = (spent * REST_PER_WORK).clamp(SHORTEST_REST, LONGEST_REST);
        Ok(self.now() + next.map_or(rest.as_millis() as i64, |_| 0))
    }
}

/// With thousands of topics a round is long, and must not take much of the server's time.
const REST_PER_WORK: u32 = 10;
const SHORTEST_REST: Duration = Duration::from_secs(5);
const LONGEST_REST: Duration = Duration::from_secs(60);
