use std::process::Command;

use anyhow::Result;
use laterq_services::tools::{debian, run, sources};

/// What Redis gives its scripts, and `rust`, whose names become literals before a script is sent.
const GLOBALS: [&str; 7] = ["redis", "KEYS", "ARGV", "struct", "cmsgpack", "cjson", "rust"];

pub fn lint() -> Result<()> {
    debian(&["lua-check"])?;
    let mut luacheck = Command::new("luacheck");
    luacheck.args(sources("*.lua")?).args(["--quiet", "--std=lua51", "--max-line-length=100"]);
    run(luacheck.arg("--read-globals").args(GLOBALS))
}
