//! The real laterq binary, as a server and as a command.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::ops::{Deref, DerefMut};
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use anyhow::{Result, ensure};

use crate::{Daemon, Launch, free_port, tools};

/// `laterq serve` on a port that it keeps across restarts. Its data is `laterq-data` in its folder.
pub struct Laterq {
    daemon: Daemon,
    port: u16,
}

impl Laterq {
    /// `args` follow `serve`.
    pub fn start(args: &[&str]) -> Result<Self> {
        Self::with_config("", args)
    }

    /// `config` is the text of its TOML file.
    pub fn with_config(config: &str, args: &[&str]) -> Result<Self> {
        Self::with_command(Self::command()?, config, args)
    }

    /// For a [`command`](Self::command) whose environment the caller has added to.
    pub fn with_command(command: Command, config: &str, args: &[&str]) -> Result<Self> {
        Self::on_port(free_port(), command, config, args)
    }

    /// For a caller who must know the [port](free_port) beforehand.
    pub fn on_port(port: u16, mut command: Command, config: &str, args: &[&str]) -> Result<Self> {
        let launch = Launch::new("node")?;
        std::fs::write(launch.folder().join("laterq.toml"), config)?;
        let listen = format!("127.0.0.1:{port}");
        command.args(["serve", "--config", "laterq.toml", "--listen", &listen]).args(args);
        Ok(Self { daemon: launch.start(command, move || is_alive(port).unwrap_or(false))?, port })
    }

    /// `LATERQ_BINARY`, or else the debug build.
    pub fn binary() -> Result<PathBuf> {
        let named = std::env::var_os("LATERQ_BINARY").map(PathBuf::from);
        let binary = named.unwrap_or_else(|| tools::target().join("debug/laterq"));
        ensure!(binary.exists(), "{} is missing; run `cargo build`", binary.display());
        Ok(binary)
    }

    /// The binary, without the caller's `LATERQ_` variables.
    pub fn command() -> Result<Command> {
        let mut command = Command::new(Self::binary()?);
        for (name, _) in std::env::vars_os() {
            if name.to_string_lossy().starts_with("LATERQ_") {
                command.env_remove(name);
            }
        }
        Ok(command)
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }

    /// Replaces its TOML file, for its next start.
    pub fn set_config(&self, config: &str) -> Result<()> {
        Ok(std::fs::write(self.folder().join("laterq.toml"), config)?)
    }

    pub fn data(&self) -> PathBuf {
        self.folder().join("laterq-data")
    }

    pub fn into_daemon(self) -> Daemon {
        self.daemon
    }
}

impl Deref for Laterq {
    type Target = Daemon;

    fn deref(&self) -> &Daemon {
        &self.daemon
    }
}

impl DerefMut for Laterq {
    fn deref_mut(&mut self) -> &mut Daemon {
        &mut self.daemon
    }
}

/// The port opens before the store does, so only an answer counts.
fn is_alive(port: u16) -> std::io::Result<bool> {
    let mut stream = TcpStream::connect((Ipv4Addr::LOCALHOST, port))?;
    stream.set_read_timeout(Some(Duration::from_secs(1)))?;
    stream.write_all(b"GET /healthz HTTP/1.1\r\nhost: 127.0.0.1\r\nconnection: close\r\n\r\n")?;
    Ok(stream.read(&mut [0])? > 0)
}
