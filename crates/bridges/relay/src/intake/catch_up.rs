//! After downtime, the intake may hold cancels for messages that have fallen due meanwhile. So the
//! bridge reads that backlog before it delivers, and those cancels also remove what is due.

use std::time::Duration;

use laterq_core::{ErrorKind, Millis, Now, Result, SECOND_MS};
use tokio::time::{Instant, sleep};

use super::lease;
use super::read::sent_at;
use crate::Arrival;
use crate::run::Run;

/// A shorter gap is an ordinary takeover, for which no delivery waits.
pub(crate) const DOWNTIME_MS: i64 = 10 * SECOND_MS;
/// Brokers do not tell where a backlog ends. It has, after this long without a sign of one.
const CALM: Duration = Duration::from_secs(2);
/// A batch this large is such a sign.
const LARGE_BATCH: usize = 100;
/// An intake that is broken, or never calm, must not stop the deliveries.
const LONGEST: Duration = Duration::from_secs(60);
const LOOK_EVERY: Duration = Duration::from_millis(200);

pub(super) struct CatchUp {
    /// When the intake was last read before the downtime.
    pub since: Millis,
    back_at: Millis,
    began: Instant,
    last_sign: Instant,
    had_sign: bool,
}

impl CatchUp {
    /// `None` if there was no downtime.
    pub fn begin(read_at: Option<Millis>, now: Now) -> Option<Self> {
        let since = read_at.filter(|at| now.millis() - at > DOWNTIME_MS)?;
        let (back_at, began) = (now.millis(), Instant::now());
        Some(Self { since, back_at, began, last_sign: began, had_sign: false })
    }

    /// Is asked of each batch before it is written. `asked_at` is when its fetch began.
    pub fn is_over(
        &mut self,
        batch: &[Result<Arrival, String>],
        asked_at: Instant,
        now: Now,
    ) -> bool {
        // The time that writing the last batch took was no calm.
        if self.had_sign {
            self.last_sign = asked_at;
        }
        let is_old = |arrival| sent_at(arrival, now).is_some_and(|at| at < self.back_at);
        self.had_sign = batch.len() >= LARGE_BATCH || batch.iter().flatten().any(is_old);
        self.began.elapsed() > LONGEST || !self.had_sign && self.last_sign.elapsed() > CALM
    }
}

/// Returns once the node that reads the intake has caught up, whichever node that is.
pub(crate) async fn wait(run: &Run) -> Result<()> {
    let began = Instant::now();
    while run.bridge.settings.intake.is_some() && began.elapsed() < LONGEST {
        let read_at = match lease::read_at(run).await {
            Err(error) if error.kind == ErrorKind::NotFound => None,
            loaded => loaded?,
        };
        if CatchUp::begin(read_at, run.engine.now()).is_none() {
            break;
        }
        sleep(LOOK_EVERY).await;
    }
    Ok(())
}
