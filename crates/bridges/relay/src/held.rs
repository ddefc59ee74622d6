//! The deliveries that a bridge holds, from their receipt until the target has answered.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use laterq_core::{Delivery, Message, Millis, Settlement};

use crate::settling::Settling;
use crate::{BATCH_MESSAGES, Bridge, Outcome, Outgoing, header};

/// With this many bytes waiting for the target, the bridge takes no more messages.
const BATCH_BYTES: usize = 16 << 20;

#[derive(Default)]
pub(crate) struct Held {
    /// In due order. The batch under way is not among them.
    waiting: VecDeque<Outgoing>,
    waiting_bytes: usize,
    /// The latest of each message, by its id.
    receipts: HashMap<String, String>,
    /// Shared by the messages that follow one another to the same target.
    last_target: Arc<str>,
}

impl Held {
    pub fn is_empty(&self) -> bool {
        self.receipts.is_empty()
    }

    pub fn has_waiting(&self) -> bool {
        !self.waiting.is_empty()
    }

    /// How many more messages fit the next batch.
    pub fn room(&self) -> usize {
        if self.waiting_bytes >= BATCH_BYTES {
            return 0;
        }
        BATCH_MESSAGES.saturating_sub(self.waiting.len())
    }

    pub fn receipts(&self) -> Vec<String> {
        self.receipts.values().cloned().collect()
    }

    /// A jump of the clock can end a lease, and the message then arrives again. The copy that is
    /// held answers for both deliveries. `Err` is the receipt of one that has nowhere to go.
    pub fn add(&mut self, delivery: Delivery, bridge: &Bridge) -> Result<(), (String, Outcome)> {
        let Delivery { message, receipt, .. } = delivery;
        match bridge.route(named_target(&message)) {
            Ok(target) if target == &*self.last_target => {}
            Ok(target) => self.last_target = target.into(),
            Err(error) => return Err((receipt, Outcome::Reject { error })),
        }
        if self.receipts.insert(message.id.clone(), receipt).is_none() {
            self.waiting_bytes += message.content.size();
            let target = self.last_target.clone();
            self.waiting.push_back(Outgoing { message, target, outcome: None });
        }
        Ok(())
    }

    /// What has expired while it waited goes back to the store, which makes it a dead letter.
    pub fn next_batch(&mut self, now: Millis, settling: &mut Settling<'_>) -> Vec<Outgoing> {
        let size = self.waiting.len().min(BATCH_MESSAGES);
        let mut batch: Vec<_> = self.waiting.drain(..size).collect();
        self.waiting_bytes -= batch.iter().map(|next| next.message.content.size()).sum::<usize>();
        for expired in batch.extract_if(.., |next| next.message.is_expired(now)) {
            self.release(&expired.message, Settlement::Snooze { delay_ms: 0 }, settling);
        }
        batch
    }

    /// Settles what has an outcome. The rest goes first in the next batch.
    pub fn end_batch(&mut self, batch: Vec<Outgoing>, settling: &mut Settling<'_>) {
        let mut unsent = Vec::new();
        for outgoing in batch {
            match outgoing.outcome {
                Some(outcome) => {
                    self.release(&outgoing.message, outcome.into_settlement(), settling)
                }
                None => unsent.push(outgoing),
            }
        }
        for outgoing in unsent.into_iter().rev() {
            self.waiting_bytes += outgoing.message.content.size();
            self.waiting.push_front(outgoing);
        }
    }

    /// Returns the waiting messages to the group, with no attempt spent.
    pub fn hand_back(&mut self, settling: &mut Settling<'_>) {
        self.waiting_bytes = 0;
        for Outgoing { message, .. } in std::mem::take(&mut self.waiting) {
            self.release(&message, Settlement::Snooze { delay_ms: 0 }, settling);
        }
    }

    fn release(&mut self, message: &Message, how: Settlement, settling: &mut Settling<'_>) {
        if let Some(receipt) = self.receipts.remove(&message.id) {
            settling.push(how, receipt);
        }
    }
}

fn named_target(message: &Message) -> Option<&str> {
    let mut headers = message.content.headers.iter();
    headers.find(|(name, _)| name == header::TARGET).map(|(_, target)| target.as_str())
}
