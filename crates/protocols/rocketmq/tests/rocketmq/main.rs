//! The real binary with RocketMQ's own clients, and with frames that they send only by accident.

mod compare;
mod consuming;
mod driver;
mod faults;
mod frames;
mod groups;
mod grpc;
mod history;
mod java;
mod leases;
mod node;
mod other_clients;
mod producing;
mod raw;
mod reading;
mod roles;
mod seeking;
mod transactions;

/// Runs scenarios that mostly wait, each on a thread that bears its name.
macro_rules! side_by_side {
    ($($scenario:expr),+ $(,)?) => {
        std::thread::scope(|scope| {
            $(std::thread::Builder::new()
                .name(stringify!($scenario).into())
                .spawn_scoped(scope, || $scenario)
                .unwrap();)+
        })
    };
}

use side_by_side;
