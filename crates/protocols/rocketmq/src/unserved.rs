//! The parts of RocketMQ that laterq refuses, and what to do instead.

use crate::refusal::Refusal;
use crate::wire::code;

pub(crate) fn not_served(code: i32) -> Refusal {
    match code {
        code::END_TRANSACTION => no_transactions(),
        code::SEND_REPLY | code::SEND_REPLY_SHORT => no_request_reply(),
        code::QUERY_MESSAGE | code::VIEW_MESSAGE => Refusal::not_served(
            "message queries on this port",
            "use `laterq list --key`, the HTTP API or the console",
        ),
        code::SEARCH_OFFSET..=code::EARLIEST_STORE_TIME => Refusal::not_served(
            "queue offsets, which seeking and broadcasting need",
            "consume in clustering mode, and replay with `laterq group seek`",
        ),
        code::QUERY_ASSIGNMENT | code::POP => {
            Refusal::not_served("POP consumption", "leave clientRebalance on")
        }
        _ => Refusal::not_served(
            &format!("request code {code}"),
            "manage it with its command line, HTTP API or console",
        ),
    }
}

pub(crate) fn no_transactions() -> Refusal {
    let instead = "send a delayed message, and cancel it if the transaction fails";
    Refusal::not_served("transactional messages", instead)
}

pub(crate) fn no_request_reply() -> Refusal {
    Refusal::not_served("request-reply", "send the answer as a message to another topic")
}
