//! What the server says of its durability and its size.

use laterq_core::{Health, Measure, Result};

use crate::link::Subject;
use crate::node::Node;
use crate::rows::get;

impl Node {
    /// As the last heartbeat found it, so that it answers while every connection is busy.
    pub fn health(&self) -> Result<Health> {
        self.link.outage().map_or(Ok(()), Err)?;
        let settings =
            self.server_settings.lock().clone().expect("the first heartbeat has read them");
        Ok(Health { loss: self.loss.lock().clone(), ..settings.health() })
    }

    pub async fn measures(&self) -> Result<Vec<Measure>> {
        let sql = "SELECT coalesce(sum(pg_total_relation_size(relid)), 0)::float8 AS used_bytes,
                coalesce(sum(n_dead_tup), 0)::float8 AS dead_rows,
                (SELECT coalesce(max(greatest(age(backend_xmin), age(backend_xid))), 0)
                FROM pg_stat_activity WHERE datname = current_database() OR datname IS NULL
                )::float8 AS oldest_snapshot_age_transactions
            FROM pg_stat_user_tables WHERE schemaname = 'laterq'";
        let row = self.link.row(Subject::default(), sql, &[]).await?;
        let gauges = GAUGES.iter();
        gauges.map(|(name, help)| Ok(Measure::gauge(name, help, get(&row, name)?))).collect()
    }
}

const GAUGES: [(&str, &str); 3] = [
    ("used_bytes", "The size of the store's tables and indexes"),
    ("dead_rows", "Rows in the store's tables that wait for a vacuum"),
    (
        "oldest_snapshot_age_transactions",
        "How many transactions ago the oldest open one began; vacuum keeps what died since",
    ),
];
