//! A laterq process with a test clock, on a free port and a temporary data folder.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result};
use laterq_client::Client;
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};

use crate::timeline::MARGIN_MS;

/// A start that took longer could change the result, so it ends the replay instead.
const START_LIMIT: Duration = Duration::from_millis(MARGIN_MS as u64 / 2);

/// Dropping it ends the process and removes its data.
pub struct Server {
    pub client: Client,
    process: Child,
    program: PathBuf,
    folder: TempDir,
}

impl Server {
    pub async fn start(program: &Path) -> Result<Self> {
        let folder = TempDir::with_prefix("laterq-replay-")?;
        let (process, client) = spawn(program, folder.path()).await?;
        Ok(Self { client, process, program: program.to_owned(), folder })
    }

    /// With SIGKILL.
    pub async fn kill(&mut self) -> Result<()> {
        self.process.kill().await.context("cannot kill the server")
    }

    pub async fn restart(&mut self) -> Result<()> {
        (self.process, self.client) = spawn(&self.program, self.folder.path()).await?;
        Ok(())
    }
}

async fn spawn(program: &Path, folder: &Path) -> Result<(Child, Client)> {
    let log = folder.join("server.log");
    let mut process = Command::new(program)
        .args(["serve", "--test-clock", "--listen", "127.0.0.1:0", "--data"])
        .arg(folder.join("data"))
        // Settings from the caller's environment could point it at real data.
        .env_clear()
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(File::create(&log)?)
        .kill_on_drop(true)
        .spawn()
        .with_context(|| {
            format!("cannot run {}: name the binary with --laterq", program.display())
        })?;
    let mut stdout = BufReader::new(process.stdout.as_mut().context("no pipe from the server")?);
    let mut line = String::new();
    tokio::time::timeout(START_LIMIT, stdout.read_line(&mut line))
        .await
        .with_context(|| format!("the server did not start within {START_LIMIT:?}"))??;
    let url = line.trim().strip_prefix("laterq listening on ").with_context(|| {
        format!("the server did not start:\n{}", fs::read_to_string(&log).unwrap_or_default())
    })?;
    Ok((process, Client::new(url)?))
}
