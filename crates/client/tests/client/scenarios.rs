use std::process::Command;

use laterq_services::{Laterq, tools};

#[test]
#[ignore = "needs Python, the laterq binary and the example scenario-driver"]
fn the_shared_scenarios_pass() {
    let mut runner = Command::new("python3");
    runner.arg("-B").arg(tools::root().join("clients/scenarios/run.py"));
    runner.arg(tools::target().join("debug/examples/scenario-driver"));
    tools::output(runner.env("LATERQ_BINARY", Laterq::binary().unwrap())).unwrap();
}
