//! Replicated sets of real processes.
#![cfg(unix)]

#[allow(dead_code, reason = "the tests of the commands use the rest")]
#[path = "../cli/support.rs"]
mod commands;
mod history;
mod serving;
mod settings;
mod support;
