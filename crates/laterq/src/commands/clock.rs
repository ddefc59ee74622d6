use anyhow::Result;
use clap::{Args, Subcommand};
use laterq_client::Client;

use crate::arguments::duration;
use crate::output::Output;

#[derive(Args)]
pub struct ClockArgs {
    #[command(subcommand)]
    change: Option<Change>,
}

#[derive(Subcommand)]
enum Change {
    /// Move the clock forward; the server needs --test-clock
    Advance {
        /// Such as 30m
        #[arg(value_parser = duration)]
        duration: String,
    },
    /// Set the clock; the server needs --test-clock
    Set {
        /// Such as 2027-01-05T10:30:00Z
        time: String,
    },
}

impl ClockArgs {
    pub async fn run(self, client: &Client, out: Output) -> Result<()> {
        let now = match self.change {
            None => client.now().await?,
            Some(Change::Advance { duration }) => client.advance_clock(duration).await?,
            Some(Change::Set { time }) => client.set_clock(time).await?,
        };
        out.confirm(&serde_json::json!({ "now": now }), &now.to_string())
    }
}
