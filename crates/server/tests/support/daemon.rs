//! The daemon as a process of its own, for what is in its log or its variables.
//!
//! That process is the test's own program, which runs the same test, and serves instead.

use std::path::Path;
use std::process::Stdio;

use clap::Parser;
use laterq_server::ServeArgs;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::process::{Child, Command};
use tokio::task::JoinHandle;
use tokio::time::timeout;

use super::PATIENCE;

/// When this holds flags, the test's program runs as the daemon.
const FLAGS: &str = "TEST_SERVE_FLAGS";

#[derive(Parser)]
struct Serve {
    #[command(flatten)]
    args: ServeArgs,
}

pub struct Daemon {
    pub url: String,
    child: Child,
    log: JoinHandle<String>,
}

impl Daemon {
    /// A test begins with this. In the daemon's process it does not return.
    pub async fn serve_if_asked() {
        if let Ok(flags) = std::env::var(FLAGS) {
            laterq_server::serve(Serve::parse_from(flags.split(' ')).args).await.unwrap();
            std::process::exit(0);
        }
    }

    /// `test` is a part of the name of the calling test, and of no other.
    pub fn command(test: &str, folder: &Path, flags: &str) -> Command {
        let mut command = Command::new(std::env::current_exe().unwrap());
        command
            .args([test, "--nocapture"])
            .current_dir(folder)
            .kill_on_drop(true)
            .env(FLAGS, flags);
        command
    }

    pub async fn start(command: &mut Command) -> Self {
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let mut stderr = child.stderr.take().unwrap();
        let log = tokio::spawn(async move {
            let mut log = String::new();
            stderr.read_to_string(&mut log).await.unwrap();
            log
        });
        let mut lines = BufReader::new(child.stdout.as_mut().unwrap()).lines();
        while let Some(line) = timeout(PATIENCE, lines.next_line()).await.unwrap().unwrap() {
            if let Some((_, url)) = line.split_once("laterq listening on ") {
                return Self { url: url.to_owned(), child, log };
            }
        }
        panic!("the daemon did not start: {}", log.await.unwrap());
    }

    /// Gives its log.
    pub async fn kill(mut self) -> String {
        self.child.kill().await.unwrap();
        self.log.await.unwrap()
    }
}
