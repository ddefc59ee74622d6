//! Replays a file of orders against a laterq server on its test clock, and checks which time out.
//! `shop.rs` is the part that a real shop would write too.

mod kills;
mod orders;
mod server;
mod shop;
mod tally;
#[cfg(test)]
mod tests;
mod timeline;

use std::fs::File;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, bail, ensure};
use clap::Parser;
use indicatif::ProgressBar;

use crate::kills::KilledServer;
use crate::orders::Order;
use crate::server::Server;
use crate::shop::Shop;
use crate::tally::Summary;
use crate::timeline::Action;

const DAY_MS: i64 = 86_400_000;

/// Replays orders against laterq: a timeout for each, cancelled when the order is paid
#[derive(Debug, Parser)]
#[command(name = "cargo xtask replay", bin_name = "cargo xtask replay")]
struct Options {
    /// A CSV file with the columns order_id, placed_at and paid_at
    file: PathBuf,

    /// How often to kill the server with SIGKILL along the way
    #[arg(long, default_value_t = 0)]
    kills: u16,

    /// Chooses where the kills fall
    #[arg(long, default_value_t = 1)]
    seed: u64,

    /// How long an order may stay unpaid
    #[arg(long = "window", value_name = "DURATION", default_value = "30m", value_parser = window)]
    window_ms: i64,

    /// The laterq binary
    #[arg(long, value_name = "FILE", default_value = "target/release/laterq")]
    laterq: PathBuf,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let Err(error) = run(Options::parse()).await else { return ExitCode::SUCCESS };
    eprintln!("error: {error:#}");
    ExitCode::FAILURE
}

async fn run(options: Options) -> Result<()> {
    let orders = File::open(&options.file)
        .map_err(Into::into)
        .and_then(|file| orders::read(file, options.window_ms))
        .with_context(|| format!("cannot read {}", options.file.display()))?;
    // Dropping the replay ends the server and removes its data.
    let summary = tokio::select! {
        summary = replay(&orders, &options) => summary?,
        Ok(()) = tokio::signal::ctrl_c() => bail!("interrupted"),
    };
    print!("{summary}");
    ensure!(summary.is_right(), "the server's result differs from the file's");
    Ok(())
}

async fn replay(orders: &[Order], options: &Options) -> Result<Summary> {
    let steps = timeline::steps(orders);
    let first_ms = steps.first().context("there are no orders")?.at_ms;
    let server = Server::start(&options.laterq).await?;
    let server = KilledServer::new(server, &steps, options.kills, options.seed);
    let mut shop = Shop::open(server, orders, first_ms).await?;

    let progress = ProgressBar::new(steps.len() as u64);
    let mut done = 0;
    while let Some(next) = steps.get(done) {
        shop.server.begin_round(done);
        let now_ms = shop.advance_clock(next.at_ms).await?;
        // A round takes every step that the running clock has reached, so none falls far behind.
        let round = &steps[done..steps.partition_point(|step| step.at_ms <= now_ms)];
        let orders_to = |action| {
            let chosen = round.iter().filter(|step| step.action == action);
            chosen.map(|step| &orders[step.order]).collect::<Vec<_>>()
        };
        shop.place(&orders_to(Action::Place)).await?;
        shop.pay(&orders_to(Action::Pay)).await?;
        if round.iter().any(|step| matches!(step.action, Action::LookEarly | Action::TimeOut)) {
            shop.close_timed_out().await?;
        }
        done += round.len();
        progress.set_position(done as u64);
    }
    progress.finish_and_clear();

    // Whatever the server still holds, or has brought back, comes out a day later.
    shop.server.use_up_kills().await?;
    shop.advance_clock(steps[done - 1].at_ms + DAY_MS).await?;
    shop.close_timed_out().await?;
    shop.finish().await
}

fn window(text: &str) -> Result<i64> {
    let window_ms = laterq_core::parse_duration("window", text)?;
    ensure!((1..=365 * DAY_MS).contains(&window_ms), "give a window from 1ms to 365d");
    Ok(window_ms)
}
