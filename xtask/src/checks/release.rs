use std::process::Command;

use anyhow::Result;
use laterq_services::tools::{conda, debian, root, run, sources};

/// The licences and repeated versions of the Rust dependencies, and the release workflow.
pub fn lint() -> Result<()> {
    let programs = conda("release-lint", &["cargo-deny=0.19", "actionlint=1.7"])?.join("bin");
    let mut deny = Command::new(programs.join("cargo-deny"));
    run(deny.args(["--locked", "check", "licenses", "bans"]).current_dir(root()))?;
    // actionlint runs it on the workflow's scripts.
    debian(&["shellcheck"])?;
    run(Command::new(programs.join("actionlint")).args(sources(".github/workflows/*")?))
}
