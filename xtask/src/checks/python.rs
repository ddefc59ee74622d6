use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use laterq_services::tools::{debian, once, output, root, run, sources, target};

use super::rust::binary;

const TYPED: [&str; 4] =
    ["clients/python/src", "clients/python/tests", "clients/scenarios", "examples/task-pipeline"];

pub fn lint() -> Result<()> {
    let files = sources("*.py")?;
    run(module("ruff")?.args(["format", "--check"]).args(&files))?;
    run(module("ruff")?.arg("check").args(&files))?;
    run(module("mypy")?.args(["--strict", "--cache-dir"]).arg(target().join("mypy")).args(TYPED))
}

/// The client with the shared scenarios, its wheel, the recipes and the task pipeline.
pub fn test() -> Result<()> {
    debian(&["openssl"])?;
    run(module("pytest")?.arg("clients/python").env("LATERQ_BINARY", binary()?))
}

fn module(name: &str) -> Result<Command> {
    let venv = venv("python", &root().join("clients/python/requirements-dev.txt"))?;
    let mut python = Command::new(venv.join("bin/python"));
    python.current_dir(root()).args(["-B", "-m", name]);
    Ok(python)
}

pub fn venv(name: &str, requirements: &Path) -> Result<PathBuf> {
    once(name, &std::fs::read_to_string(requirements)?, |venv| {
        if output(Command::new("python3").args(["-c", "import ensurepip"])).is_err() {
            debian(&["python3-venv"])?;
        }
        output(Command::new("python3").args(["-m", "venv"]).arg(venv))?;
        output(Command::new(venv.join("bin/pip")).args(["install", "-r"]).arg(requirements))
            .map(drop)
    })
}
