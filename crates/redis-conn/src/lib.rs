//! Connections to Redis: standalone, Sentinel and Cluster.
//!
//! A [`Link`] sends each command to the primary that holds its key, and connects again by itself.
//! It repeats a command only when Redis has said that it did not run it, so scripts need not be
//! idempotent. That is why it does not use the cluster client of the `redis` crate, which also
//! repeats a command whose connection was lost.
//!
//! ```no_run
//! # async fn example() -> Result<(), Box<dyn std::error::Error>> {
//! use laterq_redis_conn::{Address, Link, Script};
//!
//! let link = Link::new(Address::parse("redis://127.0.0.1:6379")?)?;
//! let length: u64 = link.query("jobs", redis::cmd("LLEN").arg("jobs")).await?;
//! let push = Script::new("return redis.call('RPUSH', KEYS[1], ARGV[1])");
//! let longer: u64 = link.run(push.call(&["jobs"]).arg("a job")).await?;
//! # Ok(()) }
//! ```

mod address;
mod dial;
mod error;
mod hosted;
mod link;
mod pool;
mod routes;
mod script;

pub use address::{Address, Node};
pub use error::{Error, Result};
pub use hosted::{is_url, read_url};
pub use link::Link;
pub use routes::{SLOTS, slot};
pub use script::{Call, Script};
