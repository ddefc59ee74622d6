//! What a topic remembers of its moves. It is a checkpoint in JSON, so its names are stored.

use laterq_core::{Checkpoint, Error, Result, TopicSettings, Transfer};
use serde::{Deserialize, Serialize};

use crate::access::Role;
use crate::condition::until_undisturbed;
use crate::handles::Topic;

/// It belongs to its store, so no dump carries it.
pub(super) const CHECKPOINT: &str = "move";

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct TransferRecord {
    pub origin: Option<Origin>,
    pub is_handed_over: bool,
    pub arrival: Option<Arrival>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Origin {
    /// Tells the topic from those of its name on other stores.
    pub id: u64,
    /// How many of its moves have been called off.
    pub round: u32,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Arrival {
    pub number: u32,
    pub origin: Origin,
    pub copied: Copied,
}

/// The start of a dump, which the new server has in whole.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Copied {
    pub cursor: Option<String>,
    pub items: u64,
    pub messages: u64,
    pub is_complete: bool,
}

impl Topic<'_> {
    /// Gives the checkpoint's revision too.
    pub(super) async fn read_record(&self) -> Result<(u64, TransferRecord, TopicSettings)> {
        let store = self.store(Role::Admin)?;
        let Checkpoint { revision, state } = store.checkpoint(&self.name, CHECKPOINT).await?;
        let json = if state.is_empty() { &b"{}"[..] } else { &state[..] };
        let record = serde_json::from_slice(json).map_err(|_| {
            Error::unavailable(format!("topic `{}` has a damaged record of its move", self.name))
        })?;
        Ok((revision, record, store.topic(&self.name).await?.settings))
    }

    /// `change` is called again if the record changes meanwhile.
    pub(super) async fn amend_record(
        &self,
        change: impl Fn(Option<Transfer>, &mut TransferRecord) -> Result<()>,
    ) -> Result<()> {
        let store = self.store(Role::Admin)?;
        until_undisturbed(|| async {
            let (revision, mut record, settings) = self.read_record().await?;
            change(settings.transfer, &mut record)?;
            let state = serde_json::to_vec(&record).expect("a record has string keys").into();
            let checkpoint = Checkpoint { revision, state };
            Ok(store.save_checkpoint(&self.name, CHECKPOINT, checkpoint, vec![]).await.map(drop))
        })
        .await
    }
}
