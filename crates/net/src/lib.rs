//! What laterq's connections have in common: a server's URL, TLS and socket settings.

mod server_url;
mod socket;
mod tls;
mod verifier;

pub use server_url::ServerUrl;
pub use socket::set_up_accepted;
pub use tls::{Trust, client_config, client_config_with, install_provider, provider};
pub use verifier::Check;
