//! The RabbitMQ bridge beside TTL with dead-lettering. Every queue is a quorum queue.

use anyhow::Result;
use laterq_services::rabbitmq::RabbitMq;

use crate::figures::Figures;
use crate::{Comparison, Options, load};

/// The last two are the broker's dead-letter strategies. The last is its default, and may lose
/// messages in a crash.
pub const COMPARISON: Comparison = Comparison {
    name: "rabbitmq",
    contenders: &["bridge", "TTL at-least-once", "TTL at-most-once"],
    run,
};

fn run(contender: &str, options: &Options) -> Result<Figures> {
    let program = load::compile("rabbitmq", &["com.rabbitmq:amqp-client:5.38.0"])?;
    let broker = RabbitMq::start("")?;
    let mut java = load::java(&program, "RabbitLoad");
    java.arg(broker.url());
    let laterq = match contender.strip_prefix("TTL ") {
        Some(strategy) => {
            java.arg(strategy);
            None
        }
        None => Some(options.start_laterq(&format!(
            "[[bridge]]\nkind = 'rabbitmq'\nurl = '{}'\ntopic = 'orders'\n\
             intake = 'orders.delay'\ntarget = 'orders'",
            broker.url()
        ))?),
    };
    let relay = laterq.as_ref().and_then(|laterq| laterq.pid());
    load::count_cpu(&mut java, &[("broker", broker.daemon.pid()), ("relay", relay)]);
    load::measure(java, options)
}
