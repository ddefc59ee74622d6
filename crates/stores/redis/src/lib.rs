//! The laterq store on Redis and Valkey: standalone, behind Sentinel, or as a cluster.
//!
//! A topic is split by ordering key into *shards*, each a fixed set of keys in one cluster slot. Scripts in
//! `lua/` do all the work on a shard, in bounded steps. The *catalog*, in a slot of its own, holds
//! what is not sharded: the clock, the schedules, and each topic's *definition* (its settings and
//! groups). A definition is changed there first and then brought to every shard; whichever node
//! finds that unfinished finishes it. `docs/internals/redis.md` has the design and keys.

mod backend;
mod catalog;
mod change;
mod checkpoints;
mod config;
mod counts;
mod definition;
mod draft;
mod dump;
mod errors;
mod gate;
mod health;
mod heartbeat;
mod history;
mod ids;
mod key_locks;
mod lanes;
mod layout;
mod lease;
mod list;
mod losses;
mod notices;
mod outbox;
mod peek;
mod progress;
mod publish;
mod receive;
mod record;
mod release;
mod restore;
mod restore_items;
mod scan;
mod scattered;
mod schedules;
mod scripts;
mod server_info;
mod servers;
mod settle;
mod shard;
mod steps;
mod store;
mod survey;
mod surveys;
mod tenants;
mod trails;
mod turns;
mod unseen;
mod upkeep;

pub use laterq_redis_conn::is_url;
pub use store::RedisStore;
