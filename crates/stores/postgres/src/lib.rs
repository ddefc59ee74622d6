//! The laterq store on PostgreSQL.
//!
//! The rules live in the routines under `sql/routines`, so that a call is one round trip and holds no lock
//! while it waits for the network. This crate installs them, calls them, and follows the server's
//! clock and the other nodes' wakes. `journal` is apart from that: it keeps only a replicated set's log.

mod arguments;
mod bookmark;
mod catalog;
mod checkpoints;
mod confirm;
mod connection;
mod consume;
mod dump;
mod durability;
mod expected;
mod find;
mod gather;
mod heartbeat;
mod history;
mod hosts;
mod inbox;
mod journal;
mod link;
mod listen;
mod loss;
mod monitor;
mod node;
mod notify;
mod pool;
mod probe;
mod produce;
mod restore;
mod rows;
mod schedules;
mod schema;
mod security;
mod settings;
mod store;
mod tenants;
mod upkeep;

pub use journal::PostgresJournal;
pub use store::PostgresStore;
