//! The PostgreSQL store against real servers.

mod conformance;
mod support;
