//! Real servers and their clients, for tests and benchmarks.
//!
//! Each server listens on loopback, with ports and a folder of its own. What is missing is
//! installed first. The crate has few dependencies, so that `cargo xtask` starts quickly.

pub mod activemq;
mod certificates;
mod daemon;
mod java;
pub mod kafka;
mod laterq;
mod mysql;
mod ports;
mod postgres;
mod proxy;
pub mod rabbitmq;
pub mod redis;
pub mod rocketmq;
mod toolchains;
pub mod tools;
pub mod up;

pub use certificates::Certificates;
pub use daemon::{Daemon, Launch, accepts};
pub use java::JavaProgram;
pub use laterq::Laterq;
pub use mysql::Mysql;
pub use ports::free_port;
pub use postgres::Postgres;
pub use proxy::Proxy;
pub use up::shared_url;
