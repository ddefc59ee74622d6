//! `laterq demo`: a throwaway server, and a small shop that uses it through the client.

mod customers;
mod shop;
mod workers;

use std::net::SocketAddr;

use anyhow::{Context, Result};
use clap::Args;
use laterq_client::Client;
use laterq_server::{Config, Server};
use tokio::task::JoinSet;

use crate::exit::Exit;
use crate::output::{self, Output};
use crate::signals::Signals;

#[derive(Args)]
pub struct DemoArgs {
    /// A loopback address; port 0 takes any free port
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:0")]
    listen: SocketAddr,
}

impl DemoArgs {
    /// Runs until Ctrl-C or SIGTERM.
    pub async fn run(self, out: Output) -> Result<()> {
        if !self.listen.ip().to_canonical().is_loopback() {
            let fix = "listen: the demo has no token, so it serves only this machine; \
                        give a loopback address, such as 127.0.0.1:7460";
            return Err(Exit::BadInput.because(fix));
        }
        let signals = Signals::catch()?;
        let folder = tempfile::Builder::new().prefix("laterq-demo-").tempdir();
        let folder = folder.context("cannot make a temporary folder")?;
        let data = folder.path().join("data");
        // The shop's past is played on the test clock.
        let config = Config { listen: self.listen, data, test_clock: true, ..Config::default() };
        let server = Server::start(config).await?;
        let outcome = tokio::select! {
            failed = trade(server.url(), out) => failed,
            () = signals.reach(1) => Ok(()),
        };
        server.shutdown().await?;
        folder.close().context("cannot remove the demo's data")?;
        outcome
    }
}

/// Ends only if the shop cannot open.
async fn trade(url: String, out: Output) -> Result<()> {
    let client = Client::new(&url)?;
    shop::open(&client).await?;
    let mut traffic = JoinSet::new();
    traffic.spawn(customers::keep_ordering(client.clone()));
    for worker in workers::ALL {
        traffic.spawn(worker.keep_working(client.clone()));
    }
    out.confirm(&serde_json::json!({ "url": url }), &format!("The console is at {url}/"))?;
    if !out.json {
        output::note(&format!(
            "A small shop is taking orders. Search for A-1001 (timed out) or A-1002 (paid), \
             or try `laterq topic list --url {url}`."
        ));
        output::note("Ctrl-C ends the demo and removes its data.");
    }
    traffic.join_all().await;
    Ok(())
}
