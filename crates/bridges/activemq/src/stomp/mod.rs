//! The client's side of STOMP 1.2, as ActiveMQ Classic speaks it. No I/O.

mod decoder;
mod frame;

pub use decoder::Decoder;
pub use frame::{Command, Frame, MAX_HEADERS, is_writable, write};
