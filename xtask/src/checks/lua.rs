use std::process::Command;

use anyhow::Result;
use laterq_services::tools::{debian, run, sources};

/// What Redis gives its scripts.
const GLOBALS: [&str; 6] = ["redis", "KEYS", "ARGV", "struct", "cmsgpack", "cjson"];

pub fn lint() -> Result<()> {
    debian(&["lua-check"])?;
    let mut luacheck = Command::new("luacheck");
    luacheck.args(sources("*.lua")?).args(["--quiet", "--std=lua51", "--max-line-length=100"]);
    run(luacheck.arg("--read-globals").args(GLOBALS))
}
