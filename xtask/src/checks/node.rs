use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use laterq_services::tools::{debian, npm, output, root, run};

use super::rust::binary;

/// Biome and tsc, each on the tests too. Biome also checks the RocketMQ port's test program.
pub fn lint() -> Result<()> {
    run(npm_in(&folder())?.args(["run", "lint"]))?;
    let mut biome = npm_in(&folder())?;
    biome.args(["exec", "--", "biome", "ci", "--error-on-warnings", "--config-path=."]);
    run(biome.arg(root().join("crates/protocols/rocketmq/tests/node")))
}

/// The client with the shared scenarios, and its page in a project outside the checkout.
pub fn test() -> Result<()> {
    debian(&["openssl", "python3"])?;
    run(npm_in(&folder())?.arg("test").env("LATERQ_BINARY", binary()?))
}

/// Installs the folder's packages first, unless they are those of its lock file.
pub fn npm_in(folder: &Path) -> Result<Command> {
    let lock = fs::read(folder.join("package-lock.json"))?;
    let stamp = folder.join("node_modules/.installed");
    if fs::read(&stamp).ok().as_ref() != Some(&lock) {
        output(npm()?.current_dir(folder).arg("ci"))?;
        fs::write(stamp, lock)?;
    }
    let mut npm = npm()?;
    npm.current_dir(folder);
    Ok(npm)
}

fn folder() -> PathBuf {
    root().join("clients/node")
}
