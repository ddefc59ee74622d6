//! Cancels that take effect once, however often the broker delivers them.
//!
//! Take a cancel and then a new message for the same key, both delivered again after a crash. The
//! cancel would remove the new message, and dedup would keep that from coming back. So a cancel
//! with an id first publishes a marker under that id, far in the future, and cancels the marker when
//! it is done. A repeat then finds its marker cancelled, and does nothing.

use std::collections::{BTreeMap, HashSet};

use laterq_api as api;
use laterq_core::{
    Content, ErrorKind, MessageState, NewMessage, PublishOutcome, Published, Result, SelectBy,
    Selection,
};
use laterq_engine::Caller;

use crate::bridge::Run;
use crate::header;

pub(super) struct Cancel {
    pub key: String,
    pub tag: Option<String>,
    pub id: Option<String>,
}

#[derive(Default)]
pub(super) struct Cancels {
    cancels: Vec<Cancel>,
    keys: HashSet<String>,
}

impl Cancels {
    pub fn is_empty(&self) -> bool {
        self.cancels.is_empty()
    }

    pub fn has(&self, key: &str) -> bool {
        self.keys.contains(key)
    }

    pub fn push(&mut self, cancel: Cancel) {
        self.keys.insert(cancel.key.clone());
        self.cancels.push(cancel);
    }

    /// Safe to call again after a failure at any point.
    pub async fn apply(&self, run: &Run) -> Result<()> {
        let (engine, topic) = (&run.engine, &run.bridge.settings.topic);
        let mut markers = self.publish_markers(run).await?.into_iter();
        let mut open_markers = HashSet::new();
        let mut keys_by_tag = BTreeMap::<_, Vec<String>>::new();
        for cancel in &self.cancels {
            if let Some(marker) = cancel.id.as_ref().and_then(|_| markers.next()) {
                if !is_open(run, &marker).await? {
                    continue;
                }
                open_markers.insert(marker.id);
            }
            keys_by_tag.entry(&cancel.tag).or_default().push(cancel.key.clone());
        }
        for (tag, keys) in keys_by_tag {
            for keys in keys.chunks(engine.limits().array_entries) {
                let (keys, tag) = (Some(keys.to_vec()), tag.clone());
                let request = api::Cancel { keys, tag, ..api::Cancel::default() };
                engine.cancel(Caller::UNLIMITED, topic, request).await?;
            }
        }
        if !open_markers.is_empty() {
            let by = SelectBy::Ids(open_markers.into_iter().collect());
            engine.store().cancel(topic, &Selection { by, tag: None }, false).await?;
        }
        self.delete_schedules(run).await
    }

    async fn publish_markers(&self, run: &Run) -> Result<Vec<Published>> {
        let now = run.engine.now();
        let marker = |Cancel { key, id, .. }: &Cancel| {
            let headers = vec![(header::CANCEL.to_owned(), key.clone())];
            Some(NewMessage {
                dedup_id: Some(format!("{}:{key}:{}", header::CANCEL, id.as_ref()?)),
                content: Content { headers, ..Content::default() },
                created_at: now.millis(),
                due_at: now.after(run.engine.limits().delay_ms),
                ..NewMessage::default()
            })
        };
        let markers: Vec<_> = self.cancels.iter().filter_map(marker).collect();
        if markers.is_empty() {
            return Ok(Vec::new());
        }
        run.engine.store().publish(&run.bridge.settings.topic, markers, true).await
    }

    /// Schedules have no dedup: a redelivery puts them again, so it must delete them again too.
    async fn delete_schedules(&self, run: &Run) -> Result<()> {
        for key in &self.keys {
            let Some(name) = run.bridge.connector.schedule_of(key) else { continue };
            match run.engine.delete_schedule(&run.bridge.settings.topic, &name).await {
                Err(error) if error.kind != ErrorKind::NotFound => return Err(error),
                _ => {}
            }
        }
        Ok(())
    }
}

/// Whether the marker's cancel has yet to be finished.
async fn is_open(run: &Run, marker: &Published) -> Result<bool> {
    if marker.outcome != PublishOutcome::Duplicate {
        return Ok(true);
    }
    match run.engine.store().message(&run.bridge.settings.topic, &marker.id).await {
        Ok(traced) => Ok(traced.state != MessageState::Cancelled),
        Err(error) if error.kind == ErrorKind::NotFound => Ok(false),
        Err(error) => Err(error),
    }
}
