//! Runs the scenarios of `tests/java/grpc`, and compares what they see with `expected.txt`.

use laterq_services::{Launch, tools};

use crate::compare::{check, program};

/// Each broker has a label, an address for producers and one for consumers, and a secret or none.
pub fn run(brokers: &[[&str; 4]]) {
    let (home, mut java) = (Launch::new("grpc").unwrap(), tools::java());
    java.arg(format!("-Duser.home={}", home.folder().display())).arg("-Drocketmq.log.level=WARN");
    java.args(["-cp", &program("rocketmq-grpc", "grpc", &["client-java:5.2.0"]).class_path]);
    java.arg("Scenarios").args(brokers.iter().map(|broker| broker.join(",")));
    let labels = brokers.iter().map(|broker| broker[0]);
    check(&tools::output(&mut java).unwrap(), labels, include_str!("../../java/grpc/expected.txt"));
}
