//! The clients for Java, Python and Node.

use std::path::{Path, PathBuf};
use std::process::Command;

use laterq_services::{Certificates, Launch, tools};
use serde_json::json;

use super::{calls, scenarios};
use crate::compare::seen;
use crate::java::two_nodes;
use crate::node::{ADMIN, Node};
use crate::other_clients::from_pypi;
use crate::side_by_side;

const PYTHON_CLIENT: &str = "rocketmq-python-client==5.1.2";
const NODE_CLIENT: &str = "rocketmq-client-nodejs@1.0.8";

#[test]
#[ignore = "needs a JVM, the binary, Redis and PostgreSQL"]
fn java_applications_see_what_they_see_on_rocketmq() {
    // It has no certificate, and its clients use TLS as they do by default.
    let embedded = &Node::with_tokens("");
    let redis = &two_nodes("REDIS_CLUSTER_URL", "prefix");
    let postgres = &two_nodes("POSTGRES_URL", "schema");
    let nodes = [embedded, &redis[0], &postgres[0]];
    for node in nodes {
        node.http("PUT topics/dead/groups/dead", json!({"max_attempts": 2}));
    }
    let brokers = [
        ["embedded", &embedded.address, &embedded.address, ADMIN],
        ["redis", &redis[0].address, &redis[1].address, ""],
        ["postgres", &postgres[0].address, &postgres[1].address, ""],
    ];
    // Both wait out 30 s of real time.
    side_by_side!(scenarios::run(&brokers), calls::a_silent_consumer_loses_its_leases(&redis[0]));
    for node in nodes {
        assert_eq!(node.get("topics/delay")["scheduled"], 0);
        for name in ["fields", "invisible", "fifo", "slow"] {
            node.await_counts(name, name, [0; 4]);
            let group = node.get(&format!("topics/{name}/groups/{name}"));
            assert_eq!(group["ordered"], name == "fifo");
        }
    }
}

#[test]
#[ignore = "needs Python and the binary"]
fn the_python_client_sends_and_consumes_beside_tls() {
    let Certificates { ca, cert, key, .. } = &Certificates::new().unwrap();
    let node = Node::with_tokens(&format!("tls_cert = {cert:?}\ntls_key = {key:?}"));
    let (home, mut python) = (Launch::new("grpc-python").unwrap(), Command::new("python3"));
    python.arg(source("python/grpc_shop.py")).args([&node.address, ADMIN]);
    python.env("PYTHONPATH", from_pypi("rocketmq-python", PYTHON_CLIENT));
    python.env("HOME", home.folder()).env("GRPC_DEFAULT_SSL_ROOTS_FILE_PATH", ca);
    let wanted = [
        "recalled True",
        "UnsupportedException 50500, laterq does not serve priority messages over gRPC",
        "UnsupportedException 50500, laterq does not serve lite topics",
        "('checked', None, False) ('delayed', None, False) ('plain', 'paid', 'A-1', False)",
        "step 0 A 1",
        "step 1 A 1",
        "step 1 A 2",
        "step 2 A 1",
    ];
    assert_eq!(seen(&tools::output(without_proxy(&mut python)).unwrap()), wanted);
}

#[test]
#[ignore = "needs Node and the binary"]
fn the_node_client_sends_and_consumes() {
    let packages = tools::once("rocketmq-node", NODE_CLIENT, |folder| {
        let install = ["install", "--ignore-scripts", "--no-audit", NODE_CLIENT, "--prefix"];
        tools::output(tools::npm()?.args(install).arg(folder)).map(drop)
    });
    let (node, home) = (Node::with_tokens(""), Launch::new("grpc-node").unwrap());
    let mut npm = tools::npm().unwrap();
    npm.args(["exec", "--offline", "--call", "node shop.cjs"]).current_dir(source("node"));
    npm.env("NODE_PATH", packages.unwrap().join("node_modules")).env("HOME", home.folder());
    npm.env("ADDRESS", &node.address).env("SECRET", ADMIN);
    let wanted =
        ["checked[] delayed[] plain[A-1]", "stop 0 A 1", "stop 1 A 1", "stop 1 A 2", "stop 2 A 1"];
    assert_eq!(seen(&tools::output(without_proxy(&mut npm)).unwrap()), wanted);
    node.await_counts("parcels", "node", [0; 4]);
}

fn source(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests").join(path)
}

/// gRPC would send even loopback calls to the machine's HTTP proxy.
fn without_proxy(command: &mut Command) -> &mut Command {
    command.env_remove("grpc_proxy").env_remove("https_proxy").env_remove("http_proxy")
}
