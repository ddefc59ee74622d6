//! Runs the workloads against laterq and its peers, side by side. It needs Linux, for `/proc`.

mod bare_sleep;
mod checks;
mod cpus;
mod figures;
mod machine;
mod open_transaction;
mod options;
mod overload;
mod peers;
mod process;
mod results;
mod server;
mod steady;
mod takeover;
mod trial;

use std::fs;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use clap::Parser;

use crate::machine::Machine;
use crate::options::Options;
use crate::results::Results;

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let Err(error) = run(Options::parse()).await else { return ExitCode::SUCCESS };
    eprintln!("error: {error:#}");
    ExitCode::FAILURE
}

async fn run(options: Options) -> Result<()> {
    let folder = &options.folder;
    fs::create_dir_all(folder).with_context(|| format!("cannot create {}", folder.display()))?;
    tempfile::env::override_temp_dir(&folder.canonicalize()?).ok().context("it is set twice")?;
    let versions = options.peers().into_iter().map(|peer| Ok((peer, peer.version(&options)?)));
    let versions = versions.collect::<Result<_>>()?;
    let mut results = Results::new(Machine::describe(folder)?, versions, options.runs);

    // Dropping the runs ends their servers and removes their data.
    let finished = tokio::select! {
        () = run_all(&options, &mut results) => true,
        Ok(()) = tokio::signal::ctrl_c() => false,
    };
    println!("{results}");
    let json = options.json.clone().unwrap_or_else(|| folder.join("results.json"));
    fs::write(&json, serde_json::to_string_pretty(&results)?)
        .with_context(|| format!("cannot write {}", json.display()))?;
    let page = options.page.clone().unwrap_or_else(|| folder.join("results.md"));
    results.write_page(&page).with_context(|| format!("cannot write {}", page.display()))?;
    eprintln!("The same figures are in {} and {}", json.display(), page.display());
    ensure!(finished, "interrupted: the figures cover only the finished runs");
    ensure!(results.is_faultless(), "a run failed or mishandled messages: see above");
    Ok(())
}

async fn run_all(options: &Options, results: &mut Results) {
    let mut peers = options.peers();
    let deadline = Instant::now() + Duration::from_secs(60) * options.minutes;
    for round in 1..=options.runs {
        for trial in options.trials() {
            for &peer in peers.iter().filter(|&&peer| trial.applies_to(peer)) {
                if round > 1 && (trial.runs_once_on(peer) || Instant::now() > deadline) {
                    continue;
                }
                eprintln!("Run {round} of {}: {trial} on {peer}", options.runs);
                let outcome = peer.run(&trial, options).await;
                match &outcome {
                    Ok(outcome) => eprintln!("  {outcome}"),
                    Err(error) => eprintln!("  failed: {error:#}"),
                }
                results.record(&trial.to_string(), peer, outcome);
            }
        }
        // No peer always runs in the wake of the same other one.
        peers.reverse();
    }
}
