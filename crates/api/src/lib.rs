//! The JSON requests and replies of the laterq HTTP API, shared by the server and the Rust client.
//!
//! Requests refuse unknown fields, and read `null` as absent (`body` aside). Their durations and
//! times stay text, so that the server alone judges them. Replies tolerate unknown fields and values.

mod body;
mod change;
mod consume;
mod dead;
mod group;
mod history;
mod message;
mod node;
mod open_enum;
mod preview;
mod problem;
mod publish;
mod read;
mod schedule;
mod server;
mod tenant;
mod time;
mod topic;
mod transfer;

pub use body::*;
pub use change::*;
pub use consume::*;
pub use dead::*;
pub use group::*;
pub use history::*;
pub use message::*;
pub use node::*;
pub use preview::*;
pub use problem::*;
pub use publish::*;
pub use schedule::*;
pub use server::*;
pub use tenant::*;
pub use time::*;
pub use topic::*;
pub use transfer::*;
