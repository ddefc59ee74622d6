use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;
use laterq_services::tools::{debian, output, root, run};

use super::rust::binary;

/// Biome, and the type check of the JavaScript.
pub fn lint() -> Result<()> {
    run(npm()?.args(["run", "lint"]))
}

/// The console in headless Chromium.
pub fn test() -> Result<()> {
    if std::env::var_os("CHROMIUM").is_none() {
        debian(&["chromium"])?;
    }
    run(npm()?.arg("test").env("LATERQ_BINARY", binary()?))
}

/// Installs the packages first, unless they are those of the lock file.
fn npm() -> Result<Command> {
    let in_folder = || {
        let mut npm = Command::new("npm");
        npm.current_dir(folder());
        npm
    };
    if output(in_folder().arg("--version")).is_err() {
        debian(&["npm"])?;
    }
    let lock = fs::read(folder().join("package-lock.json"))?;
    let stamp = folder().join("node_modules/.installed");
    if fs::read(&stamp).ok().as_ref() != Some(&lock) {
        output(in_folder().arg("ci"))?;
        fs::write(stamp, lock)?;
    }
    Ok(in_folder())
}

fn folder() -> PathBuf {
    root().join("crates/doors/console")
}
