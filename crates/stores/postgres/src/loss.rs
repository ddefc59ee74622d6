//! Noticing that the server lacks changes that it had confirmed.

use std::sync::atomic::Ordering;

use laterq_core::{DataLoss, Result, Wake};
use tokio_postgres::Row;

use crate::node::Node;
use crate::rows::get;

/// Two signs, as each has a gap. The count of writes is a tenth of a second behind them. A
/// transaction's id is exact, but means nothing after a restore, and a new primary can use it again.
#[derive(Default)]
pub(crate) struct Evidence {
    /// The confirmed value of `laterq.writes`.
    pub writes: i64,
    origin: String,
}

impl Node {
    /// Takes a row of `laterq.heartbeat`.
    pub fn look_for_loss(&self, evidence: &mut Evidence, row: &Row) -> Result<()> {
        let (origin, writes): (&str, i64) = (get(row, "origin")?, get(row, "writes")?);
        if origin != evidence.origin {
            evidence.origin = origin.to_owned();
            self.link.last_xid.store(0, Ordering::SeqCst);
            if writes < evidence.writes {
                self.note_loss(evidence, "has been emptied, or restored from an older dump");
            }
        } else if writes < evidence.writes || get(row, "lacks_xid")? {
            let cause = "lacks commits that it had confirmed, as after a failover to a standby that \
                was behind, a restore, or a crash with synchronous_commit = off";
            self.note_loss(evidence, cause);
        }
        Ok(())
    }

    pub fn note_loss(&self, evidence: &mut Evidence, cause: &str) {
        evidence.writes = 0;
        self.link.last_xid.store(0, Ordering::SeqCst);
        let detail = format!("PostgreSQL at {} {cause}", self.link.settings.shown);
        let mut loss = self.loss.lock();
        *loss = Some(DataLoss::following(loss.as_ref(), self.now(), detail));
        drop(loss);
        self.watcher.wake(Wake::Everything);
    }
}
