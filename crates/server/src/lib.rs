//! The laterq daemon as a library: configuration and wiring.

mod args;
mod config;
mod daemon;
mod server;

pub use args::ServeArgs;
pub use config::Config;
pub use daemon::serve;
pub use laterq_core::Limits;
pub use server::Server;
