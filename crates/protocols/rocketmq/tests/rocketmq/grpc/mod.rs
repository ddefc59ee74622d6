//! The gRPC protocol.

mod calls;
mod clients;
mod raw;
mod scenarios;
