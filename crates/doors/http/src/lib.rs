//! The HTTP API of laterq.
//!
//! It sits directly on hyper: a request costs one `match` to route, one pass to parse and one
//! buffer to answer.

mod access;
mod archive;
mod body;
mod call;
mod json;
mod listen;
mod openapi;
mod reply;
mod routes;

pub use access::Access;
pub use listen::serve;
