//! Runs the programs that must see the same on RocketMQ and on laterq.

use std::path::Path;
use std::process::Command;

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

/// `java` for clients of the remoting protocol, which keep their files in `home`.
pub fn client_java(home: &Launch) -> Command {
    let mut java = tools::java();
    java.arg(format!("-Duser.home={}", home.folder().display()));
    // A lock that takes over a second on a busy machine must not cost the connection.
    java.arg("-Dcom.rocketmq.remoting.client.closeSocketIfTimeout=false");
    java.arg("-Dcom.rocketmq.remoting.client.connect.timeout=30000");
    java
}

/// Compares what the scenarios of `tests/java/compare` see with its `expected.txt`.
///
/// Each broker has a label, an address for producers and one for consumers. One JVM serves them all.
pub fn run(brokers: &[(&str, &str, &str)]) {
    let home = Launch::new("compare").unwrap();
    let mut java = client_java(&home);
    java.args(["-Drocketmq.client.rebalance.waitInterval=2000", "-Drocketmq.log.level=WARN"]);
    java.args(["-cp", &program("rocketmq-compare", "compare", &["client:5.3.3"]).class_path]);
    java.arg("Compare").args(brokers.iter().map(|(label, a, b)| format!("{label},{a},{b}")));
    check(&tools::output(&mut java).unwrap(), brokers.iter().map(|broker| broker.0), EXPECTED);
}

/// That the lines with each label are the `expected` ones, in any order.
pub fn check<'a>(printed: &str, labels: impl Iterator<Item = &'a str>, expected: &str) {
    let mut differences = String::new();
    for label in labels {
        let prefix = format!("{label}| ");
        let seen: Vec<_> = printed.lines().filter_map(|line| line.strip_prefix(&prefix)).collect();
        let lacking = expected.lines().filter(|line| !seen.contains(line)).map(|it| ("-", it));
        let other = seen.iter().filter(|&&line| !expected.lines().any(|it| it == line));
        for (sign, line) in lacking.chain(other.map(|&it| ("+", it))) {
            differences += &format!("{label} {sign} {line}\n");
        }
    }
    assert!(differences.is_empty(), "- was expected, and + was seen:\n{differences}");
}

/// The same for the Spring Boot application.
pub fn run_spring(address: &str, secret: &str) {
    let logs = Launch::new("spring").unwrap();
    let shop = program("rocketmq-spring", "spring", &["spring-boot-starter:2.3.6"]);
    let mut java = client_java(&logs);
    java.args(["-cp", &shop.class_path, "shop.Shop", "--rocketmq.producer.group=shop"]);
    java.arg(format!("--rocketmq.name-server={address}"));
    java.arg("--rocketmq.producer.send-message-timeout=60000");
    java.args(["--rocketmq.pull-consumer.group=picker", "--rocketmq.pull-consumer.topic=shelf"]);
    for side in ["producer", "consumer", "pull-consumer"] {
        java.arg(format!("--rocketmq.{side}.access-key=shop"));
        java.arg(format!("--rocketmq.{side}.secret-key={secret}"));
    }
    let printed = tools::output(&mut java).unwrap();
    let (mut orders, steps): (Vec<_>, Vec<_>) =
        seen(&printed).into_iter().partition(|line| line.starts_with("order"));
    orders.sort();
    let wanted =
        ["batch", "for all", "level", "millis", "of tea costs 3", "paid by COMMIT", "picked"];
    assert_eq!(orders, wanted.map(|it| format!("order {it}")), "{printed}");
    assert_eq!(steps, (0..20).map(|step| format!("step {step}")).collect::<Vec<_>>());
}

/// What a program says that its listeners got.
pub fn seen(printed: &str) -> Vec<String> {
    printed.lines().filter_map(|line| line.strip_prefix("seen: ")).map(str::to_owned).collect()
}
