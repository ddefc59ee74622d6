//! RocketMQ's names of topics and groups, and laterq's.

use laterq_core::{check_name, excerpt};

use crate::refusal::{Refusal, Result};

/// A record gives the length of its topic as one signed byte.
const MAX_TOPIC_BYTES: usize = 127;
const MARKS: [char; 2] = ['%', '|'];

/// The group whose retry topic this is, if it is one. Every push consumer reads its group's, which
/// stays empty: a retry comes back on the message's own topic.
pub(crate) fn retry_group(topic: &str) -> Option<&str> {
    topic.strip_prefix("%RETRY%")
}

pub(crate) fn topic(name: &str) -> Result<String> {
    if name.starts_with("%DLQ%") {
        let instead = "list and redrive dead letters with `laterq dead` or in the console";
        return Err(Refusal::not_served("%DLQ% topics", instead));
    }
    if name == "RMQ_SYS_TRACE_TOPIC" {
        return Err(Refusal::not_served("message traces", "turn off enableMsgTrace"));
    }
    if name.len() > MAX_TOPIC_BYTES {
        return Err(Refusal::invalid(format!(
            "topic: {} is longer than {MAX_TOPIC_BYTES} bytes; shorten it",
            excerpt(name)
        )));
    }
    translate("topic", name)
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
            assert_eq!(topic(theirs).unwrap(), ours);
        }
        for refused in ["a%%b", "a%|b", "a|", "", "a b", "%DLQ%g", &"t".repeat(128)] {
            assert!(topic(refused).is_err(), "{refused}");
        }
    }
}
