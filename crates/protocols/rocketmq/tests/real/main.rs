//! The scenarios of `tests/java/compare` on a real RocketMQ. It shows that `expected.txt` is what an
//! application sees there. Its broker is slow to start, so it runs only when it is named:
//!
//!     cargo test -p laterq-rocketmq --test real

#[path = "../rocketmq/compare.rs"]
mod compare;

use std::fs;
use std::net::TcpListener;

use laterq_services::{Launch, accepts, free_port, tools};

const OPENED_PACKAGES: [&str; 5] =
    ["java.lang", "java.nio", "java.util", "jdk.internal.ref", "sun.nio.ch"];

#[test]
fn applications_see_what_is_expected_on_rocketmq() {
    // The broker also listens two ports below its own.
    let is_free_below = |port: &u16| TcpListener::bind(("127.0.0.1", port - 2)).is_ok();
    let broker = std::iter::repeat_with(free_port).find(is_free_below).unwrap();
    let (launch, names) = (Launch::new("rocketmq").unwrap(), free_port());
    let (folder, address) = (launch.folder(), format!("127.0.0.1:{names}"));
    let settings = include_str!("broker.conf");
    fs::create_dir_all(folder.join("META-INF/service")).unwrap();
    for (file, text) in [
        ("namesrv.conf", format!("bindAddress=127.0.0.1\nlistenPort={names}\n")),
        ("broker.conf", format!("{settings}listenPort={broker}\nnamesrvAddr={address}\n")),
        ("META-INF/service/org.apache.rocketmq.store.ha.HAService", "NoReplication".into()),
    ] {
        fs::write(folder.join(file), text).unwrap();
    }

    let program = compare::program("rocketmq-real", "real", &["broker:5.3.3", "namesrv:5.3.3"]);
    let mut java = tools::java();
    java.env_remove("NAMESRV_ADDR").env("ROCKETMQ_HOME", folder);
    java.arg("-Xmx2g").arg(format!("-Duser.home={}", folder.display()));
    java.args(OPENED_PACKAGES.map(|name| format!("--add-opens=java.base/{name}=ALL-UNNAMED")));
    java.args(["-cp", &format!(".:{}", program.class_path), "RealRocketMq"]);
    let _rocketmq = launch.start(java, move || accepts(broker)).unwrap();
    compare::run(&[("rocketmq", &address, &address)]);
}
