//! Shows that what the Java programs are expected to see is what they see on a real RocketMQ. That
//! changes only with those programs, so it runs only when it is named:
//!
//!     cargo xtask test real-rocketmq

#[path = "../rocketmq/compare.rs"]
mod compare;

use laterq_services::{rocketmq, tools};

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
