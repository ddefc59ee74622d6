//! The `laterq` binary, as a user runs it, against servers that these tests start.
#![cfg(unix)]

mod access;
mod admin;
mod backup;
mod check;
mod demo;
mod import;
mod import_columns;
mod import_xlsx;
mod links;
mod messages;
mod proxy;
mod recv;
mod serve;
mod support;
mod transfer;
mod tutorial;
