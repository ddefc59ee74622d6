use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;
use laterq_services::tools::{debian, output, run, target};

use crate::cargo::cargo;

const BUILD_PACKAGES: &[&str] = &["build-essential", "libssl-dev", "pkg-config"];

pub fn lint() -> Result<()> {
    for (subcommand, component) in [("fmt", "rustfmt"), ("clippy", "clippy")] {
        if output(cargo(subcommand).arg("--version")).is_err() {
            run(Command::new("rustup").args(["component", "add", component]))?;
        }
    }
    debian(BUILD_PACKAGES)?;
    run(&mut cargo("fmt --all --check"))?;
    run(&mut cargo(
        "clippy --workspace --all-targets --features laterq-wheel/bench --locked -- -D warnings",
    ))
}

pub fn test() -> Result<()> {
    let binary = binary()?;
    // Without a choice of targets, this covers the doc tests too.
    let mut tests = cargo("test --workspace --locked --no-fail-fast -- --include-ignored");
    tests.env("ORDER_REPLAY_LATERQ", binary);
    super::with_services(&[], || run(&mut tests))
}

/// That a real RocketMQ does what the tests of the RocketMQ port expect of it.
pub fn real_rocketmq() -> Result<()> {
    run(&mut cargo("test --package laterq-rocketmq --locked --test real"))
}

/// The `laterq` that checks run against: `LATERQ_BINARY`, or else a fresh debug build.
pub fn binary() -> Result<PathBuf> {
    if let Some(named) = std::env::var_os("LATERQ_BINARY") {
        return Ok(named.into());
    }
    debian(BUILD_PACKAGES)?;
    // Built with the tests, its dependencies have the same features and are compiled once.
    run(&mut cargo("test --workspace --locked --no-run --quiet"))?;
    Ok(target().join("debug/laterq"))
}
