//! The PostgreSQL store against real servers.

mod app;
mod applications;
mod blocking;
mod conformance;
mod contention;
mod crowds;
mod faults;
mod format;
mod gathering;
mod history;
mod lanes;
mod moves;
mod nodes;
mod overtaking;
mod restores;
mod schema;
mod servers;
mod sessions;
mod standbys;
mod steps;
mod support;
mod syncs;
mod tls;
mod transfer;
