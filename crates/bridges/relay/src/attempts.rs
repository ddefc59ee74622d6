//! The deliveries that a sink is working on.

use std::collections::HashMap;
use std::sync::Arc;

use laterq_core::Delivery;
use tokio::task::{Id, JoinSet};

use crate::{Outcome, Sink};

/// Dropping it ends the attempts.
#[derive(Default)]
pub(crate) struct Attempts {
    tasks: JoinSet<Outcome>,
    message_ids: HashMap<Id, String>,
    /// The latest of each message, by its id.
    receipts: HashMap<String, String>,
}

impl Attempts {
    pub fn len(&self) -> usize {
        self.tasks.len()
    }

    pub fn is_empty(&self) -> bool {
        self.tasks.is_empty()
    }

    pub fn receipts(&self) -> Vec<String> {
        self.receipts.values().cloned().collect()
    }

    /// A jump of the clock can end a lease in mid-attempt, and the message then arrives again. The
    /// attempt under way answers for that delivery too, which spares the sink a duplicate.
    pub fn start(&mut self, sink: &Arc<dyn Sink>, delivery: Delivery) {
        let message_id = delivery.message.id.clone();
        if self.receipts.insert(message_id.clone(), delivery.receipt.clone()).is_none() {
            let sink = sink.clone();
            let attempt = self.tasks.spawn(async move { sink.deliver(&delivery).await });
            self.message_ids.insert(attempt.id(), message_id);
        }
    }

    /// The receipt and outcome of the next attempt to end; `None` if there is none. Cancel-safe.
    pub async fn next_ended(&mut self) -> Option<(String, Outcome)> {
        let (task, outcome) = match self.tasks.join_next_with_id().await? {
            Ok(ended) => ended,
            Err(failure) => (failure.id(), Outcome::retry("the delivery failed inside laterq")),
        };
        Some((self.receipts.remove(&self.message_ids.remove(&task)?)?, outcome))
    }
}
