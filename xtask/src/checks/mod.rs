//! What `cargo xtask test` runs. Each check installs the tools that it lacks.

mod console;
mod java;
mod lua;
mod python;
mod rust;
mod shell;

use std::time::Instant;

use anyhow::{Context, Result, ensure};

type Check = (&'static str, fn() -> Result<()>);

/// In the order in which they run: linters, then tests.
const CHECKS: &[Check] = &[
    ("rust-lint", rust::lint),
    ("shell-lint", shell::lint),
    ("lua-lint", lua::lint),
    ("java-lint", java::lint),
    ("python-lint", python::lint),
    ("console-lint", console::lint),
    ("rust", rust::test),
    ("console", console::test),
    ("python", python::test),
    ("java", java::test),
    ("order-service", java::order_service),
];

/// Runs the named checks, or all. A failure does not stop the later ones.
pub fn run(chosen: &[String]) -> Result<()> {
    let find = |name: &String| {
        let check = CHECKS.iter().find(|(known, _)| known == name);
        check.with_context(|| format!("no check is called `{name}`; there are {}", names()))
    };
    let checks = match chosen {
        [] => CHECKS.iter().collect(),
        _ => chosen.iter().map(find).collect::<Result<Vec<_>>>()?,
    };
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

pub fn names() -> String {
    CHECKS.iter().map(|(name, _)| *name).collect::<Vec<_>>().join(", ")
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
