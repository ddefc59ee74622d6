//! The parts of RocketMQ that laterq refuses, and what to do instead.

use crate::refusal::Refusal;

pub(crate) fn not_served(code: i32) -> Refusal {
    let instead = "manage it with its command line, HTTP API or console";
    Refusal::not_served(&format!("request code {code}"), instead)
}

pub(crate) fn no_light_queues() -> Refusal {
    Refusal::not_served("light message queues", "send to ordinary topics, or subscribe by tag")
}
