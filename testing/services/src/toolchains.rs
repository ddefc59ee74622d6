//! Go and Node. Those of Debian 12 are too old, so conda-forge's stand in for unsuitable ones.

use std::env;
use std::ffi::OsStr;
use std::ops::RangeBounds;
use std::process::Command;

use anyhow::Result;

use crate::tools::{conda, output};

/// A command such as `go` or `gofmt`, with Go on its `PATH`.
pub fn go(program: impl AsRef<OsStr>) -> Result<Command> {
    let mut command = Command::new(program);
    // The client needs the first, and the pinned staticcheck reads nothing after the last.
    if !has_version(&["go", "env", "GOVERSION"], "go1.", 24..=26) {
        add_to_path(&mut command, "go", "go-nocgo=1.26")?;
    }
    command.env("CGO_ENABLED", "0");
    Ok(command)
}

/// `npm`, with Node 20 or later on its `PATH`.
pub fn npm() -> Result<Command> {
    let mut command = Command::new("npm");
    if !has_version(&["node", "--version"], "v", 20..)
        || !has_version(&["npm", "--version"], "", 9..)
    {
        add_to_path(&mut command, "node", "nodejs=24")?;
    }
    Ok(command)
}

/// Whether the command prints `prefix` and then one of these numbers.
fn has_version(words: &[&str], prefix: &str, wanted: impl RangeBounds<u32>) -> bool {
    let printed = output(Command::new(words[0]).args(&words[1..])).unwrap_or_default();
    let number = printed.strip_prefix(prefix).and_then(|rest| rest.split('.').next()?.parse().ok());
    number.is_some_and(|number| wanted.contains(&number))
}

fn add_to_path(command: &mut Command, name: &str, package: &str) -> Result<()> {
    let (folder, path) =
        (conda(name, &[package])?.join("bin"), env::var_os("PATH").unwrap_or_default());
    command.env("PATH", env::join_paths([folder].into_iter().chain(env::split_paths(&path)))?);
    Ok(())
}
