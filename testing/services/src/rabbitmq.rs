//! RabbitMQ 4, from conda-forge.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;

use crate::up::Service;
use crate::{Certificates, Daemon, Launch, accepts, free_port, tools};

pub const SERVICE: Service = Service {
    name: "rabbitmq",
    variable: "RABBITMQ_URL",
    start: || RabbitMq::start("").map(|server| (server.url(), vec![server.daemon])),
};

/// Waiting schedulers would otherwise spin, and the node would listen on every interface.
const ERLANG_FLAGS: &str =
    "+sbwt none +sbwtdcpu none +sbwtdio none -kernel inet_dist_use_interface {127,0,0,1}";

/// One node with one user, `guest`, whose password is `guest`.
pub struct RabbitMq {
    pub daemon: Daemon,
    pub port: u16,
}

impl RabbitMq {
    /// `settings` are lines of `rabbitmq.conf`.
    pub fn start(settings: &str) -> Result<Self> {
        let programs = tools::conda("rabbitmq", &["rabbitmq-server=4.2"])?.join("bin");
        let (launch, port) = (Launch::new("rabbitmq")?, free_port());
        let folder = launch.folder();
        let config =
            format!("listeners.tcp.1 = 127.0.0.1:{port}\nlog.console = true\n{settings}\n");
        fs::write(folder.join("rabbitmq.conf"), config)?;
        fs::write(folder.join("plugins"), "[].\n")?;

        // A port mapper of its own, in the same process group, dies with the node.
        let mut command = Command::new("sh");
        command.args(["-c", "epmd -address 127.0.0.1 & exec rabbitmq-server"]);
        let path = format!("{}:{}", programs.display(), std::env::var("PATH")?);
        command.env("PATH", path).env("HOME", folder).envs([
            ("ERL_EPMD_ADDRESS", "127.0.0.1".to_owned()),
            ("ERL_EPMD_PORT", free_port().to_string()),
            ("RABBITMQ_DIST_PORT", free_port().to_string()),
            ("RABBITMQ_NODENAME", format!("laterq{port}@localhost")),
            // The start script then gives way to the node, so that it is what a kill waits for.
            ("RUNNING_UNDER_SYSTEMD", "true".to_owned()),
            ("RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS", ERLANG_FLAGS.to_owned()),
        ]);
        command.envs([
            ("RABBITMQ_CONFIG_FILE", folder.join("rabbitmq.conf")),
            ("RABBITMQ_ENABLED_PLUGINS_FILE", folder.join("plugins")),
            ("RABBITMQ_MNESIA_BASE", folder.join("data")),
            ("RABBITMQ_LOG_BASE", folder.join("log")),
        ]);
        Ok(Self { daemon: launch.start(command, move || accepts(port))?, port })
    }

    /// Also gives the port on which it speaks TLS, and demands a client certificate.
    pub fn with_tls(certificates: &Certificates, settings: &str) -> Result<(Self, u16)> {
        let port = free_port();
        let [ca, cert, key] =
            [&certificates.ca, &certificates.cert, &certificates.key].map(|file| file.display());
        let server = Self::start(&format!(
            "listeners.ssl.1 = 127.0.0.1:{port}\n\
             ssl_options.cacertfile = {ca}\n\
             ssl_options.certfile = {cert}\n\
             ssl_options.keyfile = {key}\n\
             ssl_options.verify = verify_peer\n\
             ssl_options.fail_if_no_peer_cert = true\n\
             {settings}"
        ))?;
        Ok((server, port))
    }

    pub fn url(&self) -> String {
        format!("amqp://guest:guest@127.0.0.1:{}", self.port)
    }
}

/// RabbitMQ confirms a new quorum queue at once, but adds it to the file `names.dets` only when
/// declarations have paused. If it is killed in between, that queue comes back empty and without a
/// leader, and stays so.
pub fn has_saved_its_queues(broker: &Daemon) -> bool {
    let nodes = folders(&broker.folder().join("data"));
    nodes.iter().flat_map(|node| folders(&node.join("quorum"))).all(|queues| {
        let saved = fs::read(queues.join("names.dets")).unwrap_or_default();
        let saved = String::from_utf8_lossy(&saved);
        let mut names = folders(&queues).into_iter();
        names.all(|queue| saved.contains(&*queue.file_name().unwrap_or_default().to_string_lossy()))
    })
}

fn folders(parent: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(parent).into_iter().flatten().flatten();
    entries.map(|entry| entry.path()).filter(|path| path.is_dir()).collect()
}
