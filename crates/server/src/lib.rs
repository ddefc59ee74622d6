//! The laterq daemon as a library: configuration and wiring.

mod args;
mod bridges;
mod config;
mod daemon;
mod logging;
mod open_files;
mod rocketmq;
mod server;
mod store;
mod tls;

pub use args::ServeArgs;
pub use config::{Config, SecretUrl};
pub use daemon::serve;
pub use laterq_alerts::AlertSettings;
pub use laterq_core::{Limits, Quotas};
pub use laterq_engine::{Capacity, Role, Token};
pub use laterq_relay::BridgeSettings;
pub use server::Server;
pub use tls::TlsFiles;
