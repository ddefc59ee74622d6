//! Turning frozen memtables into runs.

use std::sync::Arc;

use super::{Files, NewRun, Replaced};
use crate::fault::Result;
use crate::tables::Tables;
use crate::tree::{Label, Memtable, RunWriter, TreeKind};

impl Files {
    pub fn write_memtables(
        &self,
        memtables: &[(TreeKind, Arc<Memtable>)],
        last_log: u64,
    ) -> Result<Vec<NewRun<'_>>> {
        let mut runs = Vec::new();
        for (kind, memtable) in memtables.iter().filter(|(_, memtable)| !memtable.is_unwritten()) {
            let fill = |writer: &mut RunWriter| memtable.visit_all(|entry| writer.push(entry));
            runs.extend(self.write_run(Label { kind: *kind, tier: 0, last_log }, fill)?);
        }
        Ok(runs)
    }

    /// Flushes the frozen memtables of a store that is still replaying its log.
    pub(super) fn flush_replayed(&self, tables: &mut Tables) -> Result<()> {
        // An earlier manifest, which a crash could still bring back, may name the next run's number.
        self.disk.sync_names()?;
        let mut manifest = self.manifest.lock();
        while tables.frozen() > 0 {
            let runs = self.write_memtables(&oldest_frozen(tables), manifest.first_log)?;
            let runs = self.replace(&mut manifest, runs, Replaced::OldestLog(None))?;
            Replaced::OldestLog(None).apply(tables, &runs);
        }
        Ok(())
    }
}

pub(crate) fn oldest_frozen(tables: &Tables) -> [(TreeKind, Arc<Memtable>); 3] {
    TreeKind::ALL.map(|kind| (kind, tables.tree(kind).frozen[0].clone()))
}
