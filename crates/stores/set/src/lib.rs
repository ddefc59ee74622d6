//! The embedded store as one node of a replicated set.
//!
//! `laterq-embedded` follows the journal and takes the lead. This crate makes that a
//! [`Store`](laterq_core::Store) on every node: the leader carries calls out, and a follower passes them
//! to it over a *link*. So each node runs a whole server, and its clients stay connected through a takeover.

mod address;
mod answer;
mod copies;
mod follower;
mod handshake;
mod leader;
mod link;
mod membership;
mod node;
mod store;
mod wire;

pub use address::Address;
pub use handshake::is_from_node;
pub use store::SetStore;
