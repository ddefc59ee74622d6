//! Reporting a node, and reading how the set, the server and its clock are.

use std::time::{Duration, Instant};

use laterq_core::journal::{Lead, NodeReport, Survey};
use laterq_core::{DataLoss, Error, Health, Now, Result};

use super::{PATIENCE, PostgresJournal, unsigned};
use crate::durability::{Commit, ServerSettings};
use crate::rows::get;

/// What earlier calls have found.
pub(super) struct Known {
    pub commit: Commit,
    /// It grows while reads run out of it, as their first frame may be large.
    pub read_patience: Duration,
    /// The time of the first. A loss from before it is not this node's to report.
    since_us: Option<i64>,
    /// It changes once new sessions would start with other settings.
    defaults: Option<String>,
}

impl Default for Known {
    fn default() -> Self {
        Self { commit: Commit::On, read_patience: PATIENCE, since_us: None, defaults: None }
    }
}

impl PostgresJournal {
    pub(super) fn take_survey(
        &self,
        set: u64,
        node: &NodeReport,
        frame: u64,
    ) -> Result<Option<Survey>> {
        let NodeReport { url, saved, lag_ms, is_stopping } = node;
        let ([set, frame], saved) =
            ([set, frame].map(u64::cast_signed), saved.map(u64::cast_signed));
        let (sent, sql) = (Instant::now(), "SELECT * FROM laterq.survey($1, $2, $3, $4, $5, $6)");
        let rows = self.query(sql, &[&set, url, &saved, lag_ms, is_stopping, &frame])?;
        let Some(row) = rows.first() else { return Ok(None) };
        let server_us = get(row, "server_us")?;
        self.clock.observe(sent, Now { micros: server_us }, 0);

        let (settings, defaults) = (ServerSettings::read(row)?, get::<String>(row, "defaults")?);
        let mut known = self.known.lock();
        known.commit = settings.commit;
        let since_us = *known.since_us.get_or_insert(server_us);
        let is_outdated = known.defaults.replace(defaults.clone()).is_some_and(|it| it != defaults);
        drop(known);
        if is_outdated {
            self.session.lock().disconnect();
        }
        let loss = get::<Option<i64>>(row, "loss_us")?.filter(|at| *at >= since_us);
        let loss = loss.zip(get(row, "loss")?);
        let loss = loss.map(|(at_us, detail)| DataLoss { noticed_at: at_us / 1000, detail });

        let nodes: Vec<(String, Option<u64>, i64, bool, i64)> =
            serde_json::from_str(get(row, "nodes")?)
                .map_err(|_| Error::unavailable("journal: its table `nodes` was changed"))?;
        let nodes = nodes.into_iter().map(|(url, saved, lag_ms, is_stopping, age_ms)| {
            (NodeReport { url, saved, lag_ms, is_stopping }, age_ms)
        });
        let optional =
            |column| Ok::<_, Error>(get::<Option<i64>>(row, column)?.map(i64::cast_unsigned));
        let (epoch, beat) = (unsigned(row, "epoch")?, unsigned(row, "beat")?);
        Ok(Some(Survey {
            lead: Lead { epoch, beat, url: get(row, "leader")? },
            first: optional("first")?.unwrap_or(0),
            last: optional("last")?.unwrap_or(0),
            checksum: optional("checksum")?,
            nodes: nodes.collect(),
            bytes: unsigned(row, "bytes")?,
            health: Health { store: "journal", loss, ..settings.health() },
        }))
    }
}
