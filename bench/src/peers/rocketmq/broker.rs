//! One RocketMQ broker from Maven Central. The driver knows its address, so it needs no name server.

use std::fs;
use std::net::TcpListener;

use anyhow::Result;
use laterq_services::{Daemon, JavaProgram, Launch, accepts, free_port, tools};

use crate::peers::brokers;

pub const ARTIFACT: &str = "org.apache.rocketmq:rocketmq-broker:5.3.3";
const OPENED_PACKAGES: [&str; 5] =
    ["java.lang", "java.nio", "java.util", "jdk.internal.ref", "sun.nio.ch"];

pub fn program() -> Result<JavaProgram> {
    tools::java_program("rocketmq-broker", &brokers::folder_of("rocketmq"), &[ARTIFACT])
}

/// Gives its port.
pub fn launch() -> Result<(u16, Daemon)> {
    // The broker also listens two ports below its own.
    let port = loop {
        let port = free_port();
        if TcpListener::bind(("127.0.0.1", port - 2)).is_ok() {
            break port;
        }
    };
    let launch = Launch::new("rocketmq")?;
    let folder = launch.folder();
    fs::write(
        folder.join("broker.conf"),
        format!("{}listenPort={port}\n", include_str!("broker.conf")),
    )?;
    let services = folder.join("META-INF/service");
    fs::create_dir_all(&services)?;
    fs::write(services.join("org.apache.rocketmq.store.ha.HAService"), "NoReplication")?;

    let mut java = brokers::java();
    java.env_remove("NAMESRV_ADDR").env("ROCKETMQ_HOME", folder);
    // Its data and its logs go under the home folder.
    java.arg("-Xmx4g").arg(format!("-Duser.home={}", folder.display()));
    java.arg("-Drocketmq.serialize.type=ROCKETMQ");
    java.args(OPENED_PACKAGES.map(|name| format!("--add-opens=java.base/{name}=ALL-UNNAMED")));
    java.args(["-cp", &format!(".:{}", program()?.class_path)]);
    java.args(["org.apache.rocketmq.broker.BrokerStartup", "-c", "broker.conf"]);
    Ok((port, launch.start(java, move || accepts(port))?))
}
