//! The laterq daemon as a library: configuration and wiring.

mod alerts;
mod args;
mod bridges;
mod config;
mod daemon;
mod listen;
mod logging;
mod memory;
mod open_files;
mod reload;
mod rocketmq;
mod server;
mod set;
mod signals;
mod store;
mod tls;

pub use alerts::AlertSettings;
pub use args::ServeArgs;
pub use config::{Config, SecretUrl};
pub use daemon::serve;
pub use laterq_core::{Durability, Limits, Quotas};
pub use laterq_engine::{Capacity, Role, Token};
pub use laterq_relay::BridgeSettings;
pub use server::Server;
pub use set::leave_set;
pub use tls::TlsFiles;
