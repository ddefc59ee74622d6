//! Watching that the store stays as safe as the operator asked, and that it keeps what it confirmed.

use laterq_core::{DataLoss, Durability, Error, Health, Result};
use tokio::sync::{Notify, watch};

/// What the store last said. It stands while the store is away.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Safety {
    /// Why new messages are refused.
    pub refusal: Option<Error>,
    pub last_loss: Option<DataLoss>,
    /// How many losses this node has noticed.
    pub losses: u64,
}

#[derive(Default)]
pub(crate) struct SafetyWatch {
    latest: watch::Sender<Safety>,
    /// The store may have been restarted or replaced.
    pub look_now: Notify,
}

impl SafetyWatch {
    pub fn latest(&self) -> Safety {
        self.latest.borrow().clone()
    }

    pub fn admit_new_messages(&self) -> Result<()> {
        self.latest.borrow().refusal.clone().map_or(Ok(()), Err)
    }

    /// Runs `work` afresh whenever the store takes new messages, and drops it when that ends.
    pub async fn while_safe<F: Future<Output = ()>>(&self, work: impl Fn() -> F) {
        let mut changes = self.latest.subscribe();
        loop {
            _ = changes.wait_for(|it| it.refusal.is_none()).await;
            tokio::select! {
                biased;
                _ = changes.wait_for(|it| it.refusal.is_some()) => {}
                () = work() => return,
            }
        }
    }

    pub fn note(&self, health: &Health, least: Durability) {
        let refusal = health.require(least).err();
        self.latest.send_if_modified(|known| {
            let is_newer = |loss: &&DataLoss| known.last_loss.as_ref() != Some(loss);
            if let Some(loss) = health.loss.as_ref().filter(is_newer) {
                tracing::error!(cause = loss.detail, "the store has lost confirmed data");
                (known.last_loss, known.losses) = (Some(loss.clone()), known.losses + 1);
            }
            if known.refusal == refusal {
                return false;
            }
            match &refusal {
                Some(cause) => tracing::error!(%cause, "new messages are refused"),
                None => tracing::info!("new messages are accepted again"),
            }
            known.refusal = refusal;
            true
        });
    }
}
