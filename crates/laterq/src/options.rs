//! The options of every client command.

use std::ffi::{OsStr, OsString};

use anyhow::Result;
use clap::Args;
use laterq_client::Client;

use crate::exit::Exit;

#[derive(Args)]
#[command(next_help_heading = "Client options")]
pub struct ClientOptions {
    /// The server to talk to, or several nodes with commas between them
    #[arg(long, global = true, env = "LATERQ_URL", default_value = "http://127.0.0.1:7460")]
    pub url: String,
    /// The access token; prefer the variable, as other users can see a command line
    #[arg(long = "token", global = true, env = "LATERQ_TOKEN", hide_env_values = true)]
    #[arg(value_name = "TOKEN", allow_hyphen_values = true)]
    client_token: Option<String>,
    /// Trust the certificates in this PEM file, instead of the system's
    #[arg(long, global = true, env = "LATERQ_CA_CERT", value_name = "FILE")]
    pub ca_cert: Option<OsString>,
    /// Print JSON, for programs
    #[arg(long, global = true)]
    pub json: bool,
}

impl ClientOptions {
    pub const IDS: [&str; 4] = ["url", "client_token", "ca_cert", "json"];

    pub fn client(&self) -> Result<Client> {
        connect(&self.url, self.token(), self.ca_cert.as_deref())
    }

    pub fn token(&self) -> Option<&str> {
        self.client_token.as_deref().and_then(unless_blank)
    }
}

/// An empty token or file name is none.
pub fn connect(url: &str, token: Option<&str>, ca_cert: Option<&OsStr>) -> Result<Client> {
    let mut builder = Client::builder(url);
    if let Some(token) = token.and_then(unless_blank) {
        builder = builder.token(token);
    }
    if let Some(path) = ca_cert.filter(|path| !path.is_empty()) {
        builder = builder.ca_cert(std::fs::read(path).map_err(|error| {
            Exit::BadInput.because(format!("ca_cert: cannot read {}: {error}", path.display()))
        })?);
    }
    Ok(builder.build()?)
}

fn unless_blank(token: &str) -> Option<&str> {
    Some(token.trim()).filter(|token| !token.is_empty())
}
