//! What the store says of itself.

use laterq_core::{Durability, Health, Measure, Result};

use crate::shared::Shared;

pub(super) fn check(shared: &Shared) -> Result<Health> {
    _ = shared.check_folder();
    let weakness =
        "the embedded store keeps one copy; add a journal on PostgreSQL with a synchronous standby";
    let health = Health::new("embedded", Durability::Synced, weakness);
    match shared.loss.get() {
        Some(loss) => {
            Ok(Health { danger: Some(loss.detail.clone()), loss: Some(loss.clone()), ..health })
        }
        None => Ok(shared.log.check().map(|()| health)?),
    }
}

pub(super) fn measure(shared: &Shared) -> Result<Vec<Measure>> {
    let (syncs, sync_time) = *shared.log.syncs.lock();
    let disk = &shared.files.disk;
    Ok(vec![
        Measure::gauge("used_bytes", "The size of the data.", disk.used_bytes()? as f64),
        Measure::gauge("free_bytes", "The room left for it.", disk.free_bytes()? as f64),
        Measure::counter("syncs", "Synced writes to the log.", syncs as f64),
        Measure::counter("sync_seconds", "The time that they took.", sync_time.as_secs_f64()),
    ])
}
