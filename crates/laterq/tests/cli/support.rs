use std::io::{BufRead, BufReader, Write};
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Stdio};

use serde_json::Value;
use tempfile::TempDir;

/// A server process on a test clock that reads 2027-01-01, and its data.
pub struct Broker {
    pub url: String,
    pub process: Process,
    pub folder: TempDir,
}

/// Killed when dropped, so that a failed test leaves nothing running.
pub struct Process {
    child: Child,
    stdout: BufReader<ChildStdout>,
}

#[derive(Debug)]
pub struct Finished {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

/// The binary, untouched by the caller's own `LATERQ_` variables.
pub fn laterq(args: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_laterq"));
    let names = std::env::vars_os().map(|(name, _)| name);
    for name in names.filter(|name| name.as_encoded_bytes().starts_with(b"LATERQ_")) {
        command.env_remove(name);
    }
    command.args(args);
    command
}

pub fn serve_command(data: &Path, listen: &str) -> Command {
    let mut command = laterq(&["serve", "--listen", listen, "--test-clock", "--log-level", "warn"]);
    command.arg("--data").arg(data);
    command
}

pub fn finish(command: &mut Command, stdin: &[u8]) -> Finished {
    let piped = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = piped.spawn().unwrap();
    // A command that refuses its input may stop reading it.
    let _ = child.stdin.take().unwrap().write_all(stdin);
    let output = child.wait_with_output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Finished {
        code: output.status.code(),
        stdout: text(output.stdout),
        stderr: text(output.stderr),
    }
}

/// Refuses writes as a pipe without a reader does. A real pipe's reader could live on for a moment
/// in a process that another test is starting.
pub fn closed_pipe() -> Stdio {
    let (socket, _) = std::os::unix::net::UnixStream::pair().unwrap();
    socket.shutdown(std::net::Shutdown::Write).unwrap();
    std::os::fd::OwnedFd::from(socket).into()
}

/// One field of each object in a JSON array.
pub fn column(items: &Value, field: &str) -> Value {
    items.as_array().unwrap().iter().map(|item| item[field].clone()).collect()
}

impl Broker {
    pub fn start() -> Self {
        Self::start_with(&[])
    }

    pub fn start_with(flags: &[&str]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let mut command = serve_command(&folder.path().join("data"), "127.0.0.1:0");
        let mut process = Process::start(command.args(flags));
        let broker = Self { url: process.url(), process, folder };
        broker.ok("clock set 2027-01-01T00:00:00Z");
        broker
    }

    /// Starts a new process on the same data, once the last has ended.
    pub fn start_again(&mut self) {
        self.start_on("data");
    }

    /// Replaces the process with one on the data in `folder`.
    pub fn start_on(&mut self, folder: &str) {
        self.process = Process::start(&mut serve_command(&self.path(folder), "127.0.0.1:0"));
        self.url = self.process.url();
    }

    /// The place that commands know as `name`.
    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// A client command: the `words`, split at spaces, and then `whole` arguments.
    pub fn command(&self, words: &str, whole: &[&str]) -> Command {
        let mut command = laterq(&["--url", &self.url]);
        command.args(words.split_whitespace()).args(whole).current_dir(self.folder.path());
        command
    }

    pub fn run(&self, words: &str) -> Finished {
        self.run_with(words, &[])
    }

    pub fn run_with(&self, words: &str, whole: &[&str]) -> Finished {
        finish(&mut self.command(words, whole), b"")
    }

    pub fn pipe(&self, stdin: impl AsRef<[u8]>, words: &str) -> Finished {
        finish(&mut self.command(words, &[]), stdin.as_ref())
    }

    #[track_caller]
    pub fn ok(&self, words: &str) -> String {
        self.run(words).ok()
    }

    #[track_caller]
    pub fn json(&self, words: &str) -> Value {
        serde_json::from_str(&self.run_with(words, &["--json"]).ok()).unwrap()
    }
}

impl Process {
    pub fn start(command: &mut Command) -> Self {
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        Self { stdout: BufReader::new(child.stdout.take().unwrap()), child }
    }

    pub fn next_line(&mut self) -> String {
        let mut line = String::new();
        assert_ne!(self.stdout.read_line(&mut line).unwrap(), 0, "the process ended");
        line.trim_end().to_owned()
    }

    pub fn url(&mut self) -> String {
        self.next_line().strip_prefix("laterq listening on ").unwrap().to_owned()
    }

    pub fn signal(&self, name: &str) {
        let script = format!("kill -{name} {}", self.child.id());
        assert!(Command::new("sh").args(["-c", &script]).status().unwrap().success());
    }

    /// As `kill -9` does. The process must not have ended by itself.
    pub fn kill(&mut self) {
        self.child.kill().unwrap();
        assert_eq!(self.child.wait().unwrap().signal(), Some(9));
    }

    pub fn wait(&mut self) -> Option<i32> {
        self.child.wait().unwrap().code()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

impl Finished {
    #[track_caller]
    pub fn ok(self) -> String {
        assert_eq!(self.code, Some(0), "{self:#?}");
        self.stdout
    }

    #[track_caller]
    pub fn fails(self, code: i32, saying: &str) -> Self {
        assert!(self.code == Some(code) && self.stderr.contains(saying), "{saying:?}: {self:#?}");
        self
    }
}
