use std::ffi::OsStr;
use std::process::Command;

use anyhow::{Result, ensure};
use laterq_services::tools::{conda, debian, go, output, root, run};

use super::rust::binary;

/// gofmt, go vet and staticcheck, each on the tests too.
pub fn lint() -> Result<()> {
    let unformatted = output(in_module("gofmt")?.args(["-l", "."]))?;
    ensure!(unformatted.is_empty(), "gofmt would change these files:\n{unformatted}");
    run(in_module("go")?.args(["vet", "./..."]))?;
    let staticcheck = conda("staticcheck", &["staticcheck=2026.1"])?.join("bin/staticcheck");
    run(in_module(staticcheck)?.args(["-checks", "all", "./..."]))
}

/// The client with the shared scenarios, and its page in a module outside the checkout.
pub fn test() -> Result<()> {
    debian(&["python3"])?;
    // Go's cache of results does not know of the server or the scenarios.
    run(in_module("go")?.args(["test", "-count=1", "./..."]).env("LATERQ_BINARY", binary()?))
}

fn in_module(program: impl AsRef<OsStr>) -> Result<Command> {
    let mut command = go(program)?;
    command.current_dir(root().join("clients/go"));
    Ok(command)
}
