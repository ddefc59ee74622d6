//! Shows that what the Java programs are expected to see is what they see on a real RocketMQ. That
//! changes only with those programs, so it runs only when it is named:
//!
//!     cargo xtask test real-rocketmq

#[path = "../rocketmq/compare.rs"]
mod compare;
#[path = "../rocketmq/grpc/scenarios.rs"]
mod grpc_scenarios;

use laterq_services::{Launch, accepts, free_port, rocketmq, tools};

const SETTINGS: &str = "\
enablePropertyFilter=true
recallMessageEnable=true
transactionCheckInterval=2000
transactionCheckMax=200
mappedFileSizeCommitLog=67108864
diskMaxUsedSpaceRatio=95
";

#[test]
fn applications_see_what_is_expected_on_rocketmq() {
    let (address, _rocketmq) = rocketmq::with_name_server(tools::java(), SETTINGS).unwrap();
    compare::run(&[("rocketmq", &address, &address)]);
    compare::run_spring(&address, "unchecked");
}

#[test]
fn grpc_applications_see_what_is_expected_on_rocketmq() {
    let (names, _rocketmq) = rocketmq::with_name_server(tools::java(), SETTINGS).unwrap();
    let (launch, port, mut java) = (Launch::new("proxy").unwrap(), free_port(), tools::java());
    let (folder, address) = (launch.folder(), format!("127.0.0.1:{port}"));
    let settings = serde_json::json!({
        "namesrvAddr": names, "grpcServerPort": port, "rocketMQClusterName": "DefaultCluster",
    });
    std::fs::create_dir(folder.join("conf")).unwrap();
    std::fs::write(folder.join("conf/rmq-proxy.json"), settings.to_string()).unwrap();
    java.env("RMQ_PROXY_HOME", folder).arg(format!("-Duser.home={}", folder.display()));
    let proxy = compare::program("rocketmq-proxy", "proxy", &["proxy:5.3.3", "tools:5.3.3"]);
    java.args(["-cp", &proxy.class_path, "RealProxy"]);
    let _proxy = launch.start(java, move || accepts(port)).unwrap();
    grpc_scenarios::run(&[["rocketmq", &address, &address, ""]]);
}
