//! The store against real servers.

mod bounds;
mod conformance;
mod faults;
mod format;
mod nodes;
mod outages;
mod servers;
mod support;
mod transfer;
