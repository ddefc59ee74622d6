//! What is worth telling of the store itself.

use laterq_engine::Safety;
use serde::Serialize;

#[derive(Debug, PartialEq, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub(crate) enum StoreAlert {
    DataLoss { detail: String },
    StoreUnsafe { detail: String },
    StoreSafe,
}

/// What has changed between the state that was last `told` and the present one.
pub(crate) fn news(told: &Safety, present: &Safety) -> Vec<StoreAlert> {
    let loss = present.last_loss.as_ref().filter(|_| present.losses > told.losses);
    let loss = loss.map(|loss| StoreAlert::DataLoss { detail: loss.detail.clone() });
    let refusal = (present.refusal != told.refusal).then(|| match &present.refusal {
        Some(refusal) => StoreAlert::StoreUnsafe { detail: refusal.detail.clone() },
        None => StoreAlert::StoreSafe,
    });
    loss.into_iter().chain(refusal).collect()
}
