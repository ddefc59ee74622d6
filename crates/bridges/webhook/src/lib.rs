//! Webhook groups: each message is POSTed to the group's URL, signed as Standard Webhooks specifies.

mod clients;
mod headers;
mod plan;
mod sink;
mod supervisor;

pub use supervisor::Webhooks;
