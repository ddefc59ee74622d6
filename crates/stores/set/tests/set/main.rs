//! Nodes in one process, on a real journal.

mod conformance;
mod joining;
mod links;
mod losses;
mod support;
