//! laterq's RocketMQ port beside RocketMQ itself. Both sync a send before they confirm it.

use std::process::Command;

use anyhow::Result;
use laterq_services::{Launch, free_port, rocketmq};

use crate::figures::Figures;
use crate::{Comparison, Options, load};

pub const COMPARISON: Comparison = Comparison {
    name: "rocketmq",
    contenders: &["laterq", "RocketMQ timers", "RocketMQ level"],
    run,
};

const SETTINGS: &str = include_str!("../../src/peers/rocketmq/broker.conf");

fn run(contender: &str, options: &Options) -> Result<Figures> {
    let program = load::compile("rocketmq", &["org.apache.rocketmq:rocketmq-client:5.3.3"])?;
    let (address, broker) = if contender == "laterq" {
        let address = format!("127.0.0.1:{}", free_port());
        let laterq = options.start_laterq(&format!("rocketmq_listen = '{address}'"))?;
        (address, laterq.into_daemon())
    } else {
        let seconds = (options.delay_ms + options.spread_ms).div_ceil(1000);
        let level = format!("messageDelayLevel={seconds}s\nenableScheduleAsyncDeliver=true\n");
        rocketmq::with_name_server(Command::new("java"), &format!("{SETTINGS}{level}"))?
    };
    let (logs, mut java) = (Launch::new("client")?, load::java(&program, "RocketLoad"));
    java.arg(address).arg(logs.folder()).arg(contender.ends_with("level").to_string());
    load::count_cpu(&mut java, &[("broker", broker.pid())]);
    load::measure(java, options)
}
