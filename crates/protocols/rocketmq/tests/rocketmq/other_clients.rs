//! The Spring Boot starter, and the Go and C++ clients. Each program prints what its listeners get.

use std::path::{Path, PathBuf};
use std::process::Command;

use laterq_services::{Launch, tools};

use crate::compare::{self, seen};
use crate::node::{ADMIN, Node, until};

/// On PyPI, with the C++ library in it.
const CPP_CLIENT: &str = "rocketmq==0.4.4";

#[test]
#[ignore = "needs a JVM and the binary"]
fn a_spring_boot_application_needs_only_the_address() {
    let node = Node::with_tokens("");
    compare::run_spring(&node.address, ADMIN);
    assert_eq!(node.get("topics/orders/groups/closer")["tags"][0], "timeout");
}

#[test]
#[ignore = "needs Go and the binary"]
fn the_go_client_sends_consumes_and_retries() {
    let (node, launch) = (Node::with_tokens(""), Launch::new("gopher").unwrap());
    let binary = launch.folder().join("gopher");
    assert_eq!(tools::output(go_tool("gofmt").args(["-l", "."])).unwrap(), "");
    tools::output(go_tool("go").args(["build", "-buildvcs=false", "-o"]).arg(&binary)).unwrap();
    tools::output(go_tool("go").arg("vet")).unwrap();

    let mut command = Command::new(binary);
    command.args([&node.address, ADMIN]).env("HOME", launch.folder());
    let gopher = launch.spawn(command, || true).unwrap();
    let mut lines =
        until(|| Some(seen(&gopher.log())).filter(|it| it.len() == 6).ok_or("six".into()));
    lines.sort();
    let wanted = [
        "compressed 10000 0",
        "delayed 7 0",
        "first 5 0",
        "retried 7 0",
        "retried 7 1",
        "second 6 0",
    ];
    assert_eq!(lines, wanted);
    node.await_counts("gophers", "burrow", [0; 4]);
}

#[test]
#[ignore = "needs Python and the binary"]
fn the_cpp_client_sends_and_consumes_under_python() {
    let (node, launch) = (Node::with_tokens("delay_levels = ['1s']"), Launch::new("cpp").unwrap());
    let mut command = Command::new("python3");
    command.arg(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/python/shop.py"));
    command.args([&node.address, ADMIN]).env("HOME", launch.folder());
    command.env("PYTHONPATH", from_pypi("rocketmq-cpp", CPP_CLIENT));
    let shop = launch.spawn(command, || true).unwrap();

    let lines =
        until(|| Some(seen(&shop.log())).filter(|it| it.len() == 12).ok_or(node.server.log()));
    let (mut orders, steps): (Vec<_>, Vec<_>) =
        lines.iter().partition(|line| line.starts_with("order"));
    orders.sort();
    let wanted = [
        "compressed 10000 0",
        "delayed 7 0",
        "first 5 0",
        "oneway 6 0",
        "retried 7 0",
        "retried 7 1",
        "second 6 0",
    ];
    assert_eq!(orders, wanted.map(|it| format!("order {it}")).each_ref());
    assert_eq!(steps, [0, 1, 2, 3, 4].map(|step| format!("step {step}")).each_ref());
    for topic in ["orders", "retries", "steps"] {
        node.await_counts(topic, &format!("{topic}-group"), [0; 4]);
    }
}

/// Each gets a folder of its own, since RocketMQ's two packages have the same import name.
pub fn from_pypi(name: &str, package: &str) -> PathBuf {
    let installed = tools::once(name, package, |folder| {
        if tools::output(Command::new("python3").args(["-m", "pip", "--version"])).is_err() {
            tools::debian(&["python3-pip"])?;
        }
        let mut pip = Command::new("python3");
        pip.args(["-m", "pip", "install", "--only-binary=:all:", package, "--target"]);
        tools::output(pip.arg(folder)).map(drop)
    });
    installed.unwrap()
}

/// To be run on `tests/go`.
fn go_tool(name: &str) -> Command {
    let mut command = tools::go(name).unwrap();
    command.current_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/go"));
    command
}
