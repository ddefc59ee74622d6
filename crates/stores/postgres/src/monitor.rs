//! What the server says of its durability and its size.

use laterq_core::{Health, Measure, Result};

use crate::link::About;
use crate::node::Node;
use crate::rows::get;

impl Node {
    /// Read each time, as the server's settings can be reloaded.
    pub async fn health(&self) -> Result<Health> {
        let sql = "SELECT current_setting('fsync')::boolean AS fsync,
            current_setting('synchronous_commit') AS commit,
            current_setting('synchronous_standby_names') <> '' AS has_standbys";
        let row = self.link.row(About::default(), sql, &[]).await?;
        let durability =
            match (get(&row, "fsync")?, get(&row, "commit")?, get(&row, "has_standbys")?) {
                (false, _, _) => "memory",
                (true, "off", _) => "buffered",
                (true, "local", _) | (true, _, false) => "synced",
                (true, _, true) => "replicated",
            };
        Ok(Health { store: "postgres", durability })
    }

    pub async fn measures(&self) -> Result<Vec<Measure>> {
        let sql = "SELECT coalesce(sum(pg_total_relation_size(relid)), 0)::float8 AS used_bytes,
                coalesce(sum(n_dead_tup), 0)::float8 AS dead_rows,
                (SELECT coalesce(max(greatest(age(backend_xmin), age(backend_xid))), 0)
                FROM pg_stat_activity WHERE datname = current_database() OR datname IS NULL
                )::float8 AS oldest_snapshot_age_transactions
            FROM pg_stat_user_tables WHERE schemaname = 'laterq'";
        let row = self.link.row(About::default(), sql, &[]).await?;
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
