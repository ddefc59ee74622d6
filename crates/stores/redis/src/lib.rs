//! The laterq store on Redis and Valkey: standalone, behind Sentinel, or as a cluster.
//!
//! A topic is split by key into *shards*, each a fixed set of keys in one cluster slot. Scripts in
//! `lua/` do all the work on a shard, in bounded steps. The *catalog*, in a slot of its own, holds
//! what is not sharded: the clock, the schedules, and each topic's *definition* (its settings and
//! groups). A definition is changed there first and then brought to every shard; whichever node
//! finds that unfinished finishes it. `docs/redis-store.md` describes the keys.

mod backend;
mod catalog;
mod change;
mod config;
mod counts;
mod definition;
mod gather;
mod heartbeat;
mod layout;
mod list;
mod outbox;
mod publish;
mod receive;
mod record;
mod schedules;
mod scripts;
mod servers;
mod settle;
mod shard;
mod store;
mod survey;
mod upkeep;

pub use store::RedisStore;
