//! The scenarios of `tests/java/compare` on a real RocketMQ. It shows that `expected.txt` is what an
//! application sees there. That changes only with the scenarios, so it runs only when it is named:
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
}
