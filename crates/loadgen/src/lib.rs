//! The benchmark workloads and the one generator that drives laterq and its peers through them.
//!
//! [`bench()`] runs workloads against a laterq server. To measure another system, implement
//! [`Queue`] for it and hand that to a [`Generator`].

mod checkout;
mod command;
mod consume;
mod generator;
mod laterq;
mod ledger;
mod measurement;
mod messages;
mod order;
mod plan;
mod produce;
mod queue;
mod report;
mod wire;
mod workloads;

pub use command::{BenchArgs, bench, bench_with_token};
pub use generator::Generator;
pub use laterq::{Http, Laterq, LaterqConnection};
pub use measurement::{Faults, Latency, Measurement, QueryTime};
pub use messages::{Bodies, Key};
pub use order::{ORDER_TAG, is_order_intact, order_headers};
pub use plan::{Plan, Workload};
pub use queue::{Connection, LEASE_MS, Outgoing, Queue, unix_micros};
pub use report::Report;
pub use wire::Wire;
