//! The store against real servers.

mod bounds;
mod checkpoints;
mod conformance;
mod durability;
mod faults;
mod format;
mod lanes;
mod losses;
mod nodes;
mod outages;
mod retention;
mod servers;
mod stalls;
mod strays;
mod support;
mod transfer;
