//! ActiveMQ Classic 6 from Maven Central. Its one port speaks both STOMP and OpenWire.

use std::process::Command;

use anyhow::Result;

use crate::up::Service;
use crate::{Certificates, Daemon, Launch, accepts, free_port, tools};

/// The broker, which brings the JMS client with it.
pub const ARTIFACTS: [&str; 4] = [
    "org.apache.activemq:activemq-broker:6.3.3",
    "org.apache.activemq:activemq-kahadb-store:6.3.3",
    "org.apache.activemq:activemq-stomp:6.3.3",
    "org.slf4j:slf4j-simple:2.0.20",
];
/// The login of an [`ActiveMq::secured`] server.
pub const USER: &str = "laterq";
pub const PASSWORD: &str = "open:sesame";

pub(crate) const SERVICE: Service = Service {
    name: "activemq",
    variable: "ACTIVEMQ_URL",
    start: || ActiveMq::start().map(|broker| (broker.url(), vec![broker.daemon])),
};

/// Its own scheduler is off, as it is by default.
pub struct ActiveMq {
    pub daemon: Daemon,
    port: u16,
}

impl ActiveMq {
    pub fn start() -> Result<Self> {
        Self::launch(Launch::new("activemq")?, &[])
    }

    /// Also gives a second port, for STOMP over TLS. Both ports ask for the login, which may not
    /// write to queues under `forbidden.`.
    pub fn secured(certificates: &Certificates) -> Result<(Self, u16)> {
        let (launch, tls_port) = (Launch::new("activemq")?, free_port());
        let mut export = Command::new("openssl");
        export.args(["pkcs12", "-export", "-out", "identity.p12", "-passout"]);
        export.arg(format!("pass:{PASSWORD}")).arg("-in").arg(&certificates.cert);
        tools::output(export.arg("-inkey").arg(&certificates.key).current_dir(launch.folder()))?;
        let broker = Self::launch(launch, &[&tls_port.to_string(), USER, PASSWORD])?;
        Ok((broker, tls_port))
    }

    pub fn url(&self) -> String {
        format!("stomp://127.0.0.1:{}", self.port)
    }

    fn launch(launch: Launch, security: &[&str]) -> Result<Self> {
        let sources = tools::root().join("testing/services/src/activemq");
        let mut java = tools::java_program("activemq", &sources, &ARTIFACTS)?.command("Broker");
        let port = free_port();
        java.arg(port.to_string()).args(security);
        Ok(Self { daemon: launch.start(java, move || accepts(port))?, port })
    }
}
