//! The RocketMQ remoting protocol on laterq: name server and broker on one port.
//!
//! RocketMQ consumers share out queues and commit offsets; laterq leases single messages. Here every
//! consumer is told that it is alone in its group, so it takes all queues and never rebalances, and
//! any of its pulls leases from the same laterq group. Offsets only number those leases.

mod access;
mod answer;
mod connection;
mod consume;
mod envelope;
#[cfg(test)]
mod fuzz;
mod incoming;
mod listen;
mod log;
mod manage;
mod names;
mod outgoing;
mod port;
mod produce;
mod refusal;
mod routes;
mod session;
mod status;
mod unserved;
mod wire;

pub use port::Port;
