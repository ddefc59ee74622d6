//! Kafka 4 from Maven Central, as one process that is both broker and controller.

use std::fs;
use std::process::Command;

use anyhow::Result;

use crate::up::Service;
use crate::{Certificates, Daemon, Launch, accepts, free_port, tools};

pub const CLIENT: &str = "org.apache.kafka:kafka-clients:4.4.0";
/// For a program on Spring Kafka with Netty's timing wheel.
pub const WHEEL_RELAY_ARTIFACTS: [&str; 6] = [
    CLIENT,
    "org.slf4j:slf4j-api:2.0.20",
    "org.slf4j:slf4j-nop:2.0.20",
    "org.springframework.kafka:spring-kafka:4.2.0",
    "tools.jackson.core:jackson-databind:3.3.0",
    "io.netty:netty-common:4.2.21.Final",
];
/// The login of a [`Kafka::secured`] server.
pub const USER: &str = "laterq";
pub const PASSWORD: &str = "open@sesame";

pub(crate) const SERVICE: Service = Service {
    name: "kafka",
    variable: "KAFKA_URL",
    start: || Kafka::start().map(|kafka| (kafka.url(), vec![kafka.daemon])),
};

const SERVER: [&str; 3] = [
    "org.apache.kafka:kafka_2.13:4.4.0",
    "org.slf4j:slf4j-api:2.0.20",
    "org.slf4j:slf4j-simple:2.0.20",
];
const CLUSTER_ID: &str = "bGF0ZXJxLXRlc3RzLTAwMQ";

/// It creates a topic on first use, with three partitions.
pub struct Kafka {
    pub daemon: Daemon,
    port: u16,
}

/// The listeners of a [`Kafka::secured`] server, beside its plain one.
pub struct SecuredPorts {
    /// PLAIN, SCRAM-SHA-256 and SCRAM-SHA-512, over TLS.
    pub login: u16,
    /// TLS with a client certificate.
    pub certificate: u16,
}

impl Kafka {
    pub fn start() -> Result<Self> {
        Self::with_java(tools::java())
    }

    /// For a benchmark, whose `java` is set for speed rather than a quick start.
    pub fn with_java(java: Command) -> Result<Self> {
        Self::launch(Launch::new("kafka")?, java, &[], "")
    }

    /// Like many a cluster in production, it creates no topic by itself.
    pub fn secured(certificates: &Certificates) -> Result<(Self, SecuredPorts)> {
        let launch = Launch::new("kafka")?;
        let identity = [fs::read(&certificates.key)?, fs::read(&certificates.cert)?].concat();
        fs::write(launch.folder().join("identity.pem"), identity)?;
        fs::copy(&certificates.ca, launch.folder().join("ca.pem"))?;
        let jaas = |mechanism: &str, module: &str, options: &str| {
            format!(
                "listener.name.sasl_ssl.{mechanism}.sasl.jaas.config=\
                 org.apache.kafka.common.security.{module} required {options};\n"
            )
        };
        let settings = [
            "auto.create.topics.enable=false\n\
             ssl.keystore.type=PEM\nssl.keystore.location=identity.pem\n\
             ssl.truststore.type=PEM\nssl.truststore.location=ca.pem\n\
             listener.name.ssl.ssl.client.auth=required\n\
             sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512\n",
            &jaas("plain", "plain.PlainLoginModule", &format!("user_{USER}=\"{PASSWORD}\"")),
            &jaas("scram-sha-256", "scram.ScramLoginModule", ""),
            &jaas("scram-sha-512", "scram.ScramLoginModule", ""),
        ];
        let ports = SecuredPorts { login: free_port(), certificate: free_port() };
        let listeners = [("SASL_SSL", ports.login), ("SSL", ports.certificate)];
        Ok((Self::launch(launch, tools::java(), &listeners, &settings.concat())?, ports))
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    /// For a client's `bootstrap.servers`.
    pub fn address(&self) -> String {
        format!("127.0.0.1:{}", self.port)
    }

    pub fn url(&self) -> String {
        format!("kafka://{}", self.address())
    }

    pub fn launch(
        launch: Launch,
        mut java: Command,
        more_listeners: &[(&str, u16)],
        more_settings: &str,
    ) -> Result<Self> {
        let class_path = tools::maven("kafka", &SERVER)?;
        let port = free_port();
        let listeners = [&[("PLAINTEXT", port)], more_listeners].concat();
        fs::write(launch.folder().join("kafka.properties"), settings(&listeners) + more_settings)?;

        let mut format = tools::java();
        format.args(["-cp", &class_path, "kafka.tools.StorageTool", "format"]);
        format.args(["--cluster-id", CLUSTER_ID, "--config", "kafka.properties"]);
        for bits in [256, 512] {
            format.arg(format!("--add-scram=SCRAM-SHA-{bits}=[name={USER},password={PASSWORD}]"));
        }
        tools::output(format.current_dir(launch.folder()))?;

        java.args(["-Xmx1g", "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-cp", &class_path]);
        java.args(["kafka.Kafka", "kafka.properties"]);
        Ok(Self { daemon: launch.start(java, move || accepts(port))?, port })
    }
}

/// A killed broker can register again only once its session has ended, so that is short.
fn settings(listeners: &[(&str, u16)]) -> String {
    let listeners = listeners.iter().map(|(name, port)| format!("{name}://127.0.0.1:{port}"));
    let (listeners, controller) = (listeners.collect::<Vec<_>>().join(","), free_port());
    format!(
        "node.id=1\n\
         process.roles=broker,controller\n\
         listeners={listeners},CONTROLLER://127.0.0.1:{controller}\n\
         advertised.listeners={listeners}\n\
         controller.listener.names=CONTROLLER\n\
         listener.security.protocol.map=\
         CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,SSL:SSL,SASL_SSL:SASL_SSL\n\
         controller.quorum.voters=1@127.0.0.1:{controller}\n\
         log.dirs=data\n\
         log.cleaner.dedupe.buffer.size=2097152\n\
         num.partitions=3\n\
         offsets.topic.replication.factor=1\n\
         offsets.topic.num.partitions=1\n\
         transaction.state.log.replication.factor=1\n\
         transaction.state.log.min.isr=1\n\
         transaction.state.log.num.partitions=1\n\
         group.initial.rebalance.delay.ms=0\n\
         broker.heartbeat.interval.ms=500\n\
         broker.session.timeout.ms=4000\n\
         initial.broker.registration.timeout.ms=300000\n"
    )
}
