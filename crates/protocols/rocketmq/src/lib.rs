//! RocketMQ's two protocols on laterq: name server, broker and gRPC proxy on one port.
//!
//! RocketMQ consumers share out queues and commit offsets; laterq leases single messages. Here every
//! consumer is told that it is alone in its group, so it takes all queues and never rebalances, and
//! any of its pulls leases from the same laterq group. Offsets only number those leases.
//! Consumers that keep their own offsets, such as broadcasting ones, read the timeline instead.

mod access;
mod answer;
mod connection;
mod consume;
mod dead_topics;
mod delivery;
mod envelope;
#[cfg(test)]
mod fuzz;
mod grpc;
mod identity;
mod incoming;
mod listen;
mod log;
mod look_up;
mod manage;
mod names;
mod orderly;
mod outgoing;
mod port;
mod produce;
mod queues;
mod refusal;
mod replies;
mod routes;
mod session;
mod shared;
mod status;
mod sweep;
mod tail;
mod tls;
mod transactions;
mod unserved;
mod wire;

pub use port::Port;
