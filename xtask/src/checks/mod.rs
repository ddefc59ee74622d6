//! What `cargo xtask test` runs. Each check installs the tools that it lacks.

mod console;
mod go;
mod java;
mod lua;
mod node;
mod packaging;
mod python;
mod release;
mod rust;
mod shell;

use std::fs::{self, File};
use std::path::Path;
use std::process::{Child, Command};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use laterq_services::tools::target;

type Check = (&'static str, fn() -> Result<()>);

const COMPILING: &[Check] =
    &[("rust-build", || rust::binary().map(drop)), ("rust-lint", rust::lint)];
const LINTERS: &[Check] = &[
    ("shell-lint", shell::lint),
    ("lua-lint", lua::lint),
    ("java-lint", java::lint),
    ("python-lint", python::lint),
    ("go-lint", go::lint),
    ("node-lint", node::lint),
    ("console-lint", console::lint),
    ("packaging-lint", packaging::lint),
    ("release-lint", release::lint),
];
const RUST_TESTS: &[Check] = &[("rust", rust::test)];
const OTHER_TESTS: &[Check] = &[
    ("console", console::test),
    ("python", python::test),
    ("go", go::test),
    ("node", node::test),
    ("java", java::test),
    ("order-service", java::order_service),
];
/// They run only when they are named.
const ON_REQUEST: &[Check] = &[("real-rocketmq", rust::real_rocketmq)];

/// Runs the named checks, or all. A failure does not stop the later ones.
pub fn run(chosen: &[String]) -> Result<()> {
    if chosen.is_empty() {
        return run_all();
    }
    let find = |name: &String| {
        let check = all().find(|(known, _)| known == name);
        check.with_context(|| format!("no check is called `{name}`; there are {}", names()))
    };
    run_each(&chosen.iter().map(find).collect::<Result<Vec<_>>>()?)
}

pub fn names() -> String {
    all().map(|(name, _)| name).collect::<Vec<_>>().join(", ")
}

fn all() -> impl Iterator<Item = Check> {
    [COMPILING, LINTERS, RUST_TESTS, OTHER_TESTS, ON_REQUEST].concat().into_iter()
}

/// Two at a time, since installs and tests spend much of theirs waiting.
fn run_all() -> Result<()> {
    // The build replaces this program's file, after which the system no longer names it.
    let xtask = std::env::current_exe()?;
    let mut compiling = in_another_process(&xtask, COMPILING).spawn()?;
    let outcome = with_services(&[], || {
        let early = [run_each(LINTERS), finish(&mut compiling, COMPILING)];

        let (mut others, log) =
            (in_another_process(&xtask, OTHER_TESTS), target().join("other-tests.log"));
        let file = File::create(&log)?;
        others.env("LATERQ_BINARY", rust::binary()?).stdout(file.try_clone()?).stderr(file);
        let mut others = others.spawn()?;
        let late = [run_each(RUST_TESTS), finish(&mut others, OTHER_TESTS)];
        eprint!("{}", String::from_utf8_lossy(&fs::read(log)?));

        let failures = early.into_iter().chain(late).filter_map(Result::err);
        let failures: Vec<_> = failures.map(|error| error.to_string()).collect();
        ensure!(failures.is_empty(), failures.join("; "));
        Ok(())
    });
    compiling.wait()?;
    outcome
}

fn run_each(checks: &[Check]) -> Result<()> {
    let (mut report, mut failed) = (String::new(), Vec::new());
    for (name, check) in checks {
        eprintln!("==> {name}");
        let began = Instant::now();
        let outcome = check().inspect_err(|error| eprintln!("{name}: {error:#}"));
        let verdict = if outcome.is_ok() { "passed" } else { "FAILED" };
        report += &format!("{name:<16}{verdict}{:>6} s\n", began.elapsed().as_secs());
        failed.extend(outcome.err().map(|_| *name));
    }
    eprint!("\n{report}");
    ensure!(failed.is_empty(), "these checks failed: {}", failed.join(", "));
    Ok(())
}

fn in_another_process(xtask: &Path, checks: &[Check]) -> Command {
    let mut command = Command::new(xtask);
    command.arg("test").args(checks.iter().map(|(name, _)| name));
    command
}

fn finish(process: &mut Child, checks: &[Check]) -> Result<()> {
    let names: Vec<_> = checks.iter().map(|(name, _)| *name).collect();
    ensure!(process.wait()?.success(), "one of these checks failed: {}", names.join(", "));
    Ok(())
}

/// Runs `check` with the named shared servers up, or all, and stops those that it had to start.
fn with_services(names: &[&str], check: impl FnOnce() -> Result<()>) -> Result<()> {
    let names: Vec<_> = names.iter().map(|name| name.to_string()).collect();
    let started = laterq_services::up::up(&names)?;
    let outcome = check();
    if !started.is_empty() {
        laterq_services::up::down(&started)?;
    }
    outcome
}
