//! The HTTP port of laterq. It reads requests within the bounds, and gives them to their routes.
//!
//! It sits directly on hyper: a request costs one pass to parse and one buffer to answer.

mod access;
mod body;
mod connection;
mod exchange;
mod listen;
mod outgoing;
mod pace;
mod pages;
mod port;
mod read_buffer;

pub use access::Access;
pub use listen::SPARE_CONNECTIONS;
pub use port::{Port, Sharer};
