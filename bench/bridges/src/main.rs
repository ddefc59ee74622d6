//! Runs each bridge beside what it replaces, in turns, with the broker's Java client at both ends.

mod figures;
mod kafka;
mod load;
mod rabbitmq;
mod rocketmq;

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Result, ensure};
use clap::Parser;
use laterq_services::{Laterq, tools};

use crate::figures::Figures;

const COMPARISONS: &[Comparison] = &[kafka::COMPARISON, rabbitmq::COMPARISON, rocketmq::COMPARISON];

pub struct Comparison {
    pub name: &'static str,
    /// laterq first.
    pub contenders: &'static [&'static str],
    /// Runs one of them once, on servers of its own.
    pub run: fn(contender: &str, &Options) -> Result<Figures>,
}

/// Compares the bridges with what they replace
#[derive(Clone, Parser)]
pub struct Options {
    /// Such as rabbitmq [default: all]
    comparisons: Vec<String>,
    /// In each run, after a tenth as many to warm up
    #[arg(long, default_value_t = 200_000)]
    pub messages: u32,
    #[arg(long, default_value_t = 256, value_parser = clap::value_parser!(u32).range(16..))]
    pub body_bytes: u32,
    #[arg(long, default_value_t = 1_000)]
    pub delay_ms: u32,
    /// Each delay is longer by a random part of this
    #[arg(long, default_value_t = 0)]
    pub spread_ms: u32,
    /// Of each contender
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u32).range(1..))]
    runs: u32,
    /// The binary to run [default: build it, fully optimised]
    #[arg(long)]
    laterq: Option<PathBuf>,
}

impl Options {
    /// On the embedded store, with this configuration file.
    pub fn start_laterq(&self, config: &str) -> Result<Laterq> {
        let binary = self.laterq.clone().unwrap_or_else(|| tools::target().join("dist/laterq"));
        Laterq::with_command(Command::new(binary.canonicalize()?), config, &[])
    }
}

fn main() -> Result<()> {
    let options = Options::parse();
    for name in &options.comparisons {
        ensure!(COMPARISONS.iter().any(|it| it.name == name), "no comparison is called {name}");
    }
    if options.laterq.is_none() {
        let mut cargo = Command::new(env!("CARGO"));
        cargo.args(["build", "--profile", "dist", "--locked", "--package", "laterq"]);
        tools::run(cargo.current_dir(tools::root()))?;
    }
    let is_wanted = |it: &&Comparison| {
        options.comparisons.is_empty() || options.comparisons.iter().any(|name| name == it.name)
    };
    let mut is_faultless = true;
    for comparison in COMPARISONS.iter().filter(is_wanted) {
        let runs = take_turns(comparison, &options)?;
        println!("{}", figures::table(comparison, &runs));
        is_faultless &= runs[0].iter().all(Figures::is_faultless);
    }
    ensure!(is_faultless, "laterq lost messages or delivered them early: see above");
    Ok(())
}

/// The runs of each contender.
fn take_turns(comparison: &Comparison, options: &Options) -> Result<Vec<Vec<Figures>>> {
    let mut runs = vec![Vec::new(); comparison.contenders.len()];
    let mut turns: Vec<_> = comparison.contenders.iter().enumerate().collect();
    for round in 1..=options.runs {
        for &(index, contender) in &turns {
            let figures = (comparison.run)(contender, options)?;
            eprintln!("Run {round} of {}, {contender}: {figures:?}", options.runs);
            runs[index].push(figures);
        }
        // No contender always runs in the wake of the same other one.
        turns.reverse();
    }
    Ok(runs)
}
