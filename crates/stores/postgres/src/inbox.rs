//! Taking in what applications have published and cancelled in their own transactions.

use std::sync::Arc;
use std::time::Duration;

use laterq_core::Result;
use tokio_postgres::Row;

use crate::link::Subject;
use crate::node::Node;
use crate::rows::get;

impl Node {
    /// What a round leaves, the next heartbeat finds.
    pub async fn keep_inbox_empty(self: Arc<Self>) {
        let mut was_failing = false;
        loop {
            self.inbox_filled.notified().await;
            let outcome = self.take_in_all().await;
            if let Some(error) = outcome.as_ref().err().filter(|_| !was_failing) {
                tracing::warn!(%error, "cannot take in all of the inbox; trying until it works");
            }
            was_failing = outcome.is_err();
            if was_failing {
                tokio::time::sleep(REST_AFTER_FAILURE).await;
            }
        }
    }

    /// One topic's failure keeps no other waiting.
    async fn take_in_all(&self) -> Result<()> {
        let sql = "SELECT * FROM laterq.inbox_topics()";
        let mut outcome = Ok(());
        for row in self.link.query(Subject::INBOX, sql, &[]).await? {
            outcome = outcome.and(self.take_in(&row).await);
        }
        outcome
    }

    async fn take_in(&self, row: &Row) -> Result<()> {
        let topic: &str = get(row, "topic")?;
        for _ in 0..get::<i64>(row, "steps")? {
            let sql = "CALL laterq.apply_inbox($now, $2, '250ms')";
            self.link.query(Subject::INBOX, sql, &[&topic]).await?;
        }
        Ok(())
    }
}

const REST_AFTER_FAILURE: Duration = Duration::from_millis(250);
