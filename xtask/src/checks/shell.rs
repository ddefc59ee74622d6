use std::process::Command;

use anyhow::Result;
use laterq_services::tools::{debian, root, run, sources};

pub fn lint() -> Result<()> {
    debian(&["shellcheck"])?;
    run(Command::new("shellcheck").arg(root().join(".ci/run")).args(sources("*.sh")?))
}
