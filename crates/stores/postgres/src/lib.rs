//! The laterq store on PostgreSQL.
//!
//! The rules live in the routines under `sql/`, so that a call is one round trip and holds no lock
//! while it waits for the network. This crate installs them, calls them, and follows the server's
//! clock and the other nodes' wakes.

mod arguments;
mod catalog;
mod consume;
mod find;
mod link;
mod listen;
mod monitor;
mod node;
mod notify;
mod produce;
mod pulse;
mod rows;
mod schedules;
mod schema;
mod settings;
mod store;
mod upkeep;

pub use store::PostgresStore;
