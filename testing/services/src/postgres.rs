//! Debian's PostgreSQL, and PgBouncer in front of it.

use std::fs;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use crate::up::Service;
use crate::{Certificates, Daemon, Launch, accepts, free_port, tools};

pub(crate) const SERVICE: Service = Service {
    name: "postgres",
    variable: "POSTGRES_URL",
    start: || {
        let settings = ["max_connections=300", "shared_buffers=512MB", "max_wal_size=4GB"];
        let server = Postgres::unsynced(&settings)?;
        Ok((server.url(), vec![server.daemon]))
    },
};

/// A server with one superuser, `laterq`. It syncs every commit unless its settings say otherwise.
pub struct Postgres {
    daemon: Daemon,
    port: u16,
    password: String,
    syncs: Syncs,
    /// After the daemon, which has to end first.
    small_disk: Option<Mount>,
}

#[derive(Clone, Copy, PartialEq)]
enum Syncs {
    Real,
    Skipped,
}

impl Postgres {
    /// `settings` are lines of `postgresql.conf`, such as `fsync=off`.
    pub fn start(settings: &[&str]) -> Result<Self> {
        Self::launch(Launch::new("postgres")?, Syncs::Real, settings)
    }

    /// A server whose syncs return at once, though it reports `fsync=on`. A busy disk can hold a sync
    /// up for longer than a set's term. Only a power cut would show the difference, and no kill does.
    pub fn unsynced(settings: &[&str]) -> Result<Self> {
        tools::debian(&["libeatmydata1"])?;
        Self::launch(Launch::new("postgres")?, Syncs::Skipped, settings)
    }

    /// A server that takes TLS connections only, with a client certificate if `wants_client` is set.
    pub fn with_tls(certificates: &Certificates, wants_client: bool) -> Result<Self> {
        let launch = Launch::new("postgres")?;
        let files =
            [("ca", &certificates.ca), ("cert", &certificates.cert), ("key", &certificates.key)];
        let mut settings = vec!["ssl=on".to_owned(), "hba_file=hba.conf".to_owned()];
        for (name, source) in files {
            let copy = launch.folder().join(format!("{name}.pem"));
            fs::copy(source, &copy)?;
            settings.push(format!("ssl_{name}_file={}", copy.display()));
        }
        let client = if wants_client { "clientcert=verify-ca" } else { "" };
        let rule = format!("hostssl all all 127.0.0.1/32 md5 {client}\n");
        fs::write(launch.folder().join("hba.conf"), rule)?;
        Self::launch(launch, Syncs::Real, &settings.iter().map(String::as_str).collect::<Vec<_>>())
    }

    /// A primary, and the standby that each of its commits waits for.
    pub fn with_synchronous_standby() -> Result<(Self, Self)> {
        let primary = Self::start(&[])?;
        primary.add_synchronous_standby(&[]).map(|standby| (primary, standby))
    }

    /// Starts a standby with these `settings`. From then on, each commit here waits for it.
    pub fn add_synchronous_standby(&self, settings: &[&str]) -> Result<Self> {
        let launch = Launch::new("standby")?;
        let mut copy = unprivileged(&program("pg_basebackup"), launch.folder())?;
        copy.args("-D data --checkpoint fast --no-sync --write-recovery-conf --dbname".split(' '));
        tools::output(copy.arg(self.url()))?;
        let standby = Self::serve(launch, self.password.clone(), self.syncs, settings)?;
        self.set("synchronous_standby_names = '*'")?;
        let sql = "DO $$ BEGIN WHILE NOT EXISTS (
                SELECT FROM pg_stat_replication WHERE sync_state = 'sync'
            ) LOOP PERFORM pg_sleep(0.02), pg_stat_clear_snapshot(); END LOOP; END $$";
        Self::sql(&self.url(), sql)?;
        Ok(standby)
    }

    /// Makes a standby a primary, which waits for no standby of its own.
    pub fn promote(&self) -> Result<()> {
        ensure!(Self::sql(&self.url(), "SELECT pg_promote()")? == "t", "it is still a standby");
        Ok(())
    }

    /// Changes a setting while it runs. Its sessions follow in a moment.
    pub fn set(&self, setting: &str) -> Result<()> {
        Self::sql(&self.url(), &format!("ALTER SYSTEM SET {setting}"))?;
        Self::sql(&self.url(), "SELECT pg_reload_conf()").map(drop)
    }

    /// Puts the tables that are created from here on onto a file system of this size.
    pub fn use_small_disk(&mut self, megabytes: u32) -> Result<()> {
        let folder = self.small_disk.insert(Mount::new(megabytes)?).0.path().to_owned();
        let owner = format!("--reference={}", self.daemon.folder().display());
        as_root(&["chown", &owner], &folder)?;
        let sql = format!("CREATE TABLESPACE small LOCATION '{}'", folder.display());
        Self::sql(&self.url(), &sql)?;
        Self::sql(&self.url(), "ALTER ROLE laterq SET default_tablespace = small").map(drop)
    }

    /// Runs SQL with `psql`, and gives the rows as lines.
    pub fn sql(url: &str, text: &str) -> Result<String> {
        let mut psql = Command::new(program("psql"));
        let rows = tools::output(psql.args(["-XqAt", "-v", "ON_ERROR_STOP=1", url, "-c", text]))?;
        Ok(rows.trim_end().to_owned())
    }

    pub fn dump(url: &str, file: &Path) -> Result<()> {
        let mut dump = Command::new(program("pg_dump"));
        tools::output(dump.args(["--format", "custom", "--dbname", url, "--file"]).arg(file))
            .map(drop)
    }

    /// Loads a file that [`dump`](Self::dump) has written.
    pub fn restore(url: &str, dump: &Path) -> Result<()> {
        let mut restore = Command::new(program("pg_restore"));
        restore.args(["--exit-on-error", "--no-owner", "--dbname", url]);
        tools::output(restore.arg(dump)).map(drop)
    }

    pub fn daemon(&self) -> &Daemon {
        &self.daemon
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    pub fn url(&self) -> String {
        self.url_through(self.port)
    }

    /// The URL for a proxy on `port` that leads to this server.
    pub fn url_through(&self, port: u16) -> String {
        format!("postgres://laterq:{}@127.0.0.1:{port}/postgres", self.password)
    }

    /// `kill -9` for the server and its backends, which a signal to its group does not reach.
    pub fn kill(&mut self) {
        let Some(pid) = self.daemon.pid() else { return };
        self.daemon.pause();
        let children = tools::output(Command::new("pgrep").args(["-P", &pid.to_string()]));
        let children = children.unwrap_or_default();
        _ = tools::output(Command::new("kill").arg("-9").args(children.split_whitespace()));
        self.daemon.kill();
    }

    /// Shuts it down cleanly.
    pub fn stop(&mut self) -> Result<()> {
        self.daemon.stop("INT").map(drop)
    }

    /// Kills it if it runs, and starts it on the same data and port.
    pub fn restart(&mut self) -> Result<()> {
        self.kill();
        // It refuses to start while a killed backend still holds the old shared memory.
        if (0..50).any(|_| self.daemon.restart().is_ok()) { Ok(()) } else { self.daemon.restart() }
    }

    /// Starts PgBouncer in transaction mode with `pool_size` server connections, and gives its URL.
    pub fn pgbouncer(&self, pool_size: usize) -> Result<(String, Daemon)> {
        tools::debian(&["pgbouncer"])?;
        let (launch, port) = (Launch::new("pgbouncer")?, free_port());
        let config = format!(
            "[databases]\n* = host=127.0.0.1 port={}\n[pgbouncer]\nlisten_addr = 127.0.0.1\n\
             listen_port = {port}\nunix_socket_dir =\nauth_type = md5\nauth_file = users.txt\n\
             pool_mode = transaction\ndefault_pool_size = {pool_size}\nserver_round_robin = 1\n\
             max_client_conn = 500\n",
            self.port
        );
        fs::write(launch.folder().join("pgbouncer.ini"), config)?;
        fs::write(
            launch.folder().join("users.txt"),
            format!("\"laterq\" \"{}\"\n", self.password),
        )?;
        let mut command = unprivileged(Path::new("/usr/sbin/pgbouncer"), launch.folder())?;
        command.arg("pgbouncer.ini");
        Ok((self.url_through(port), launch.start(command, move || accepts(port))?))
    }

    fn launch(launch: Launch, syncs: Syncs, settings: &[&str]) -> Result<Self> {
        tools::debian(&["postgresql-15", "procps"])?;
        let password = format!("{:032x}", fastrand::u128(..));
        fs::write(launch.folder().join("password"), &password)?;
        let words = "-D data -U laterq --pwfile password --auth md5 --no-sync -E UTF8 --locale C";
        tools::output(unprivileged(&program("initdb"), launch.folder())?.args(words.split(' ')))?;
        Self::serve(launch, password, syncs, settings)
    }

    fn serve(launch: Launch, password: String, syncs: Syncs, settings: &[&str]) -> Result<Self> {
        let port = free_port();
        let mut server = unprivileged(&program("postgres"), launch.folder())?;
        server.args(["-D", "data", "-h", "127.0.0.1", "-k", "", "-p", &port.to_string()]);
        if syncs == Syncs::Skipped {
            server.env("LD_PRELOAD", "libeatmydata.so");
        }
        // Unlike the default, this leaves nothing outside the folder after a kill.
        for setting in ["dynamic_shared_memory_type=mmap"].iter().chain(settings) {
            server.args(["-c", setting]);
        }
        let mut ask = Command::new(program("pg_isready"));
        ask.args(["-h", "127.0.0.1", "-U", "laterq", "-p", &port.to_string()]);
        let ask = std::sync::Mutex::new(ask);
        let is_ready = move || ask.lock().is_ok_and(|mut ask| tools::output(&mut ask).is_ok());
        Ok(Self {
            daemon: launch.start(server, is_ready)?,
            port,
            password,
            syncs,
            small_disk: None,
        })
    }
}

fn program(name: &str) -> PathBuf {
    Path::new("/usr/lib/postgresql/15/bin").join(name)
}

struct Mount(TempDir);

impl Mount {
    fn new(megabytes: u32) -> Result<Self> {
        let (folder, size) = (TempDir::with_prefix("laterq-disk-")?, format!("size={megabytes}m"));
        as_root(&["mount", "-t", "tmpfs", "-o", &size, "tmpfs"], folder.path())?;
        Ok(Self(folder))
    }
}

impl Drop for Mount {
    fn drop(&mut self) {
        _ = as_root(&["umount", "--lazy"], self.0.path());
    }
}

fn as_root(words: &[&str], path: &Path) -> Result<String> {
    tools::output(tools::as_root().args(words).arg(path))
}

/// Both servers refuse to run as root, so root hands the folder to Debian's `postgres` user.
fn unprivileged(program: &Path, folder: &Path) -> Result<Command> {
    let mut command = Command::new(program);
    command.current_dir(folder);
    tools::output(Command::new("chmod").args(["-R", "go="]).arg(folder))?;
    if tools::is_root() {
        let id = |kind| -> Result<u32> {
            let text = tools::output(Command::new("id").args([kind, "postgres"]))?;
            text.trim().parse().context("the user `postgres` has no numeric id")
        };
        tools::output(Command::new("chown").args(["-R", "postgres:"]).arg(folder))?;
        command.uid(id("-u")?).gid(id("-g")?);
    }
    Ok(command)
}
