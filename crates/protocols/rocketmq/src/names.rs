//! RocketMQ's names of topics and groups, and laterq's.

use laterq_core::{check_name, excerpt};

use crate::refusal::{Refusal, Result};
use crate::unserved::no_light_queues;

/// Where the replies to requests pass through.
pub(crate) const REPLIES: &str = "rocketmq.replies";
pub(crate) const TRACES: &str = "RMQ_SYS_TRACE_TOPIC";
/// The producer group under which a client sends for its own consumers.
pub(crate) const INNER_PRODUCER: &str = "CLIENT_INNER_PRODUCER";
const TRANSACTIONS: &str = "rocketmq.transactions.";
/// What `%DLQ%` translates to.
const DEAD_LETTERS: &str = ".DLQ.";

/// A record gives the length of its topic as one signed byte.
const MAX_TOPIC_BYTES: usize = 127;
const MARKS: [char; 2] = ['%', '|'];

/// The group whose retry topic this is, if it is one. Every push consumer reads its group's, which
/// stays empty: a retry comes back on the message's own topic.
pub(crate) fn retry_group(topic: &str) -> Option<&str> {
    topic.strip_prefix("%RETRY%")
}

pub(crate) fn topic(name: &str) -> Result<String> {
    if name.starts_with("%LMQ%") {
        return Err(no_light_queues());
    }
    if name.len() > MAX_TOPIC_BYTES {
        return Err(Refusal::invalid(format!(
            "topic: {} is longer than {MAX_TOPIC_BYTES} bytes; shorten it",
            excerpt(name)
        )));
    }
    let topic = translate("topic", name)?;
    if is_of_transactions(&topic) || topic == REPLIES {
        return Err(Refusal::invalid(format!(
            "topic: laterq keeps `{topic}` for itself; rename it"
        )));
    }
    Ok(topic)
}

/// A topic of laterq, as RocketMQ's clients name it.
pub(crate) fn spell(topic: &str) -> String {
    topic.replace("..", "|").replace('.', "%")
}

/// The topic that has the halves of a producer group.
pub(crate) fn transactions_of(group: &str) -> Result<String> {
    translate("producerGroup", &format!("{TRANSACTIONS}{group}"))
}

pub(crate) fn is_of_transactions(topic: &str) -> bool {
    topic.starts_with(TRANSACTIONS)
}

/// Here and below, the names are laterq's.
pub(crate) fn dead_letter_topic(group: &str) -> String {
    format!("{DEAD_LETTERS}{group}")
}

pub(crate) fn dead_letter_group(topic: &str) -> Option<&str> {
    topic.strip_prefix(DEAD_LETTERS)
}

pub(crate) fn group(name: &str) -> Result<String> {
    translate("consumerGroup", name)
}

/// RocketMQ has no dots in names, and laterq neither `%` nor `|`.
fn translate(field: &str, name: &str) -> Result<String> {
    if name.split(MARKS).skip(1).any(str::is_empty) {
        return Err(Refusal::invalid(format!(
            "{field}: {} has a % or | at its end or before another, which makes it ambiguous; rename it",
            excerpt(name)
        )));
    }
    let name = name.replace('%', ".").replace('|', "..");
    check_name(field, &name)?;
    Ok(name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn different_names_stay_different() {
        for (theirs, ours) in [("orders", "orders"), ("eu%orders", "eu.orders"), ("a|b", "a..b")] {
            assert_eq!((&*topic(theirs).unwrap(), &*spell(ours)), (ours, theirs));
        }
        for refused in
            ["a%%b", "a%|b", "a|", "", "a b", "%LMQ%a", "rocketmq%replies", &"t".repeat(128)]
        {
            assert!(topic(refused).is_err(), "{refused}");
        }
    }
}
