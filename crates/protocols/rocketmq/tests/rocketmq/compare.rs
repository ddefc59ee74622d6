//! Runs the scenarios of `tests/java/compare`, and compares what they see with `expected.txt`.

use std::path::Path;

use laterq_services::{JavaProgram, Launch, tools};

const EXPECTED: &str = include_str!("../java/compare/expected.txt");

/// Compiles a folder of `tests/java` against `org.apache.rocketmq:rocketmq-ARTIFACT`.
pub fn program(name: &str, folder: &str, artifacts: &[&str]) -> JavaProgram {
    let sources = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/java").join(folder);
    let full: Vec<_> =
        artifacts.iter().map(|it| format!("org.apache.rocketmq:rocketmq-{it}")).collect();
    tools::java_program(name, &sources, &full.iter().map(String::as_str).collect::<Vec<_>>())
        .unwrap()
}

/// Each broker has a label, an address for producers and one for consumers. One JVM serves them all.
pub fn run(brokers: &[(&str, &str, &str)]) {
    let (home, mut java) = (Launch::new("compare").unwrap(), tools::java());
    java.arg(format!("-Duser.home={}", home.folder().display()));
    java.args([
        "-Dcom.rocketmq.remoting.client.closeSocketIfTimeout=false",
        "-Dcom.rocketmq.remoting.client.connect.timeout=30000",
        "-Drocketmq.client.rebalance.waitInterval=2000",
        "-Drocketmq.log.level=WARN",
    ]);
    java.args(["-cp", &program("rocketmq-compare", "compare", &["client:5.3.3"]).class_path]);
    java.arg("Compare").args(brokers.iter().map(|(label, a, b)| format!("{label},{a},{b}")));
    let printed = tools::output(&mut java).unwrap();
    let mut differences = String::new();
    for (label, ..) in brokers {
        let prefix = format!("{label}| ");
        let seen: Vec<_> = printed.lines().filter_map(|line| line.strip_prefix(&prefix)).collect();
        let lacking = EXPECTED.lines().filter(|line| !seen.contains(line)).map(|it| ("-", it));
        let other = seen.iter().filter(|&&line| !EXPECTED.lines().any(|it| it == line));
        for (sign, line) in lacking.chain(other.map(|&it| ("+", it))) {
            differences += &format!("{label} {sign} {line}\n");
        }
    }
    assert!(differences.is_empty(), "- was expected, and + was seen:\n{differences}");
}
