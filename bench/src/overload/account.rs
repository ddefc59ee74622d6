//! Numbered messages, followed from their confirmation to their delivery.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use laterq_loadgen::{Faults, Laterq};
use serde_json::{Value, json};

#[derive(Default)]
pub struct Account {
    confirmed: BTreeSet<u64>,
    delivered: BTreeSet<u64>,
    faults: Faults,
}

impl Account {
    pub fn confirm(&mut self, numbers: impl IntoIterator<Item = u64>) {
        self.confirmed.extend(numbers);
    }

    /// Books the reply to a receive, and returns the body of its ack unless it was empty.
    pub fn deliver(&mut self, received: &Value) -> Result<Option<Value>> {
        let deliveries = received["messages"].as_array().context("a receive has no `messages`")?;
        for delivery in deliveries {
            let number = delivery["key"].as_str().and_then(|key| key.parse().ok());
            match number.filter(|&number| delivery["body"] == message(number)["body"]) {
                // A later attempt follows a lease that ended, which is a cause.
                Some(number) if !self.delivered.insert(number) && delivery["attempt"] == 1 => {
                    self.faults.repeated += 1;
                }
                Some(_) => {}
                None => self.faults.wrong += 1,
            }
        }
        let receipts: Vec<_> = deliveries.iter().map(|delivery| &delivery["receipt"]).collect();
        Ok((!receipts.is_empty()).then(|| json!({ "receipts": receipts })))
    }

    pub fn is_delivered(&self, number: u64) -> bool {
        self.delivered.contains(&number)
    }

    /// Whatever has not arrived by now counts as lost.
    pub fn faults(&self) -> Faults {
        let mut faults = self.faults;
        faults.lost = self.confirmed.difference(&self.delivered).count() as u64;
        faults
    }
}

/// Due at once.
pub fn message(number: u64) -> Value {
    json!({ "key": number.to_string(), "body": format!("message {number:0>248}") })
}

pub fn publish_path(topic: &str) -> String {
    format!("/v1/topics/{topic}/messages")
}

/// `route` is empty, or starts with a slash.
pub fn group_path(topic: &str, route: &str) -> String {
    format!("/v1/topics/{topic}/groups/{}{route}", Laterq::GROUP)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lost_repeated_and_altered_messages_are_found() {
        let delivery = |key: u64, body, attempt| {
            let body = &message(body)["body"];
            json!({ "key": key.to_string(), "body": body, "attempt": attempt })
        };
        let mut account = Account::default();
        account.confirm(0..4);
        let messages = [(0, 0, 1), (0, 0, 2), (1, 1, 1), (1, 1, 1), (2, 0, 1)]
            .map(|(key, body, attempt)| delivery(key, body, attempt));
        account.deliver(&json!({ "messages": messages })).unwrap();
        let Faults { lost, repeated, wrong, .. } = account.faults();
        assert_eq!([lost, repeated, wrong], [2, 1, 1]);
    }
}
