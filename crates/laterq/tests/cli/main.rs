//! The `laterq` binary, as a user runs it, against servers that these tests start.
#![cfg(unix)]

mod access;
mod admin;
mod apply;
mod backup;
mod check;
mod demo;
mod import;
mod import_columns;
mod import_xlsx;
mod links;
mod messages;
mod moves;
mod nodes;
mod proxy;
mod recv;
mod serve;
mod support;
mod tenants;
mod transfer;
mod tutorial;
