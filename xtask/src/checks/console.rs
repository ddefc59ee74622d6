use std::fs;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use laterq_services::tools::{debian, output, root, run};
use laterq_services::up::shared_url;

use super::node::npm_in;
use super::rust::binary;

/// Biome, the type check of the JavaScript, and that the committed bundle is that of the sources.
pub fn lint() -> Result<()> {
    run(npm_in(&folder())?.args(["run", "lint"]))?;
    let bundle =
        || ["js", "css"].map(|it| fs::read(folder().join(format!("bundle/console.{it}"))).ok());
    let before = bundle();
    output(npm_in(&folder())?.args(["run", "build"]))?;
    ensure!(bundle() == before, "console/bundle was out of date, and has been rebuilt; commit it");
    Ok(())
}

/// The console in headless Chromium.
pub fn test() -> Result<()> {
    if std::env::var_os("CHROMIUM").is_none() {
        debian(&["chromium"])?;
    }
    let mut tests = npm_in(&folder())?;
    tests.arg("test").env("LATERQ_BINARY", binary()?);
    super::with_services(&["redis", "postgres"], || {
        tests.env("CONSOLE_POSTGRES_URL", shared_url("POSTGRES_URL")?);
        run(tests.env("CONSOLE_REDIS_URL", shared_url("REDIS_URL")?))
    })
}

fn folder() -> PathBuf {
    root().join("console")
}
