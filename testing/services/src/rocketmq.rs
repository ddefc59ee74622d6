//! RocketMQ 5 from Maven Central. `java` sets the JVM's options, and `settings` are the broker's.

use std::fs;
use std::net::TcpListener;
use std::process::Command;

use anyhow::Result;

use crate::{Daemon, JavaProgram, Launch, accepts, free_port, tools};

pub const BROKER: &str = "org.apache.rocketmq:rocketmq-broker:5.3.3";
const NAME_SERVER: &str = "org.apache.rocketmq:rocketmq-namesrv:5.3.3";
const OPENED_PACKAGES: [&str; 5] =
    ["java.lang", "java.nio", "java.util", "jdk.internal.ref", "sun.nio.ch"];
/// Without the last line, a pause of the disk refuses sends.
const SETTINGS: &str = "\
brokerName=real
brokerIP1=127.0.0.1
brokerIP2=127.0.0.1
bindAddress=127.0.0.1
fetchNamesrvAddrByAddressServer=false
brokerFastFailureEnable=false
";

pub fn program() -> Result<JavaProgram> {
    let sources = tools::root().join("testing/services/src/rocketmq");
    tools::java_program("rocketmq", &sources, &[BROKER, NAME_SERVER])
}

/// For a client that knows its address. Gives its port.
pub fn broker(java: Command, settings: &str) -> Result<(u16, Daemon)> {
    let main = ["org.apache.rocketmq.broker.BrokerStartup", "-c", "broker.conf"];
    start(Launch::new("rocketmq")?, java, settings, &main)
}

/// A broker and a name server in one process. Gives the name server's address.
pub fn with_name_server(java: Command, settings: &str) -> Result<(String, Daemon)> {
    let (launch, port) = (Launch::new("rocketmq")?, free_port());
    let (own, address) = (launch.folder().join("namesrv.conf"), format!("127.0.0.1:{port}"));
    fs::write(own, format!("bindAddress=127.0.0.1\nlistenPort={port}\n"))?;
    let (_, daemon) =
        start(launch, java, &format!("namesrvAddr={address}\n{settings}"), &["Both"])?;
    Ok((address, daemon))
}

fn start(
    launch: Launch,
    mut java: Command,
    settings: &str,
    main: &[&str],
) -> Result<(u16, Daemon)> {
    // The broker also listens two ports below its own.
    let port = loop {
        let port = free_port();
        if TcpListener::bind(("127.0.0.1", port - 2)).is_ok() {
            break port;
        }
    };
    let (folder, services) = (launch.folder(), launch.folder().join("META-INF/service"));
    fs::write(folder.join("broker.conf"), format!("{SETTINGS}listenPort={port}\n{settings}"))?;
    fs::create_dir_all(&services)?;
    fs::write(services.join("org.apache.rocketmq.store.ha.HAService"), "NoReplication")?;

    java.env_remove("NAMESRV_ADDR").env("ROCKETMQ_HOME", folder);
    // Its data and its logs go under the home folder.
    java.arg("-Xmx4g").arg(format!("-Duser.home={}", folder.display()));
    java.args(OPENED_PACKAGES.map(|name| format!("--add-opens=java.base/{name}=ALL-UNNAMED")));
    java.args(["-cp", &format!(".:{}", program()?.class_path)]).args(main);
    Ok((port, launch.start(java, move || accepts(port))?))
}
