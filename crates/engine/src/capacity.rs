//! How much work the server holds at once.

use std::time::Duration;

/// Past one of these, a request is refused as `Overloaded`, or a connection is closed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Capacity {
    /// Of all connections and all work in flight together, with the copies that it makes.
    pub work_bytes: usize,
    pub connections: usize,
    pub waiting_polls: usize,
    /// Of all requests that are being read or carried out.
    pub request_bytes: usize,
    /// Of all replies that their clients have not yet taken.
    pub reply_bytes: usize,
    /// For a handshake, a request's head, and each MiB of a request or a reply.
    pub client_timeout: Duration,
    /// Between the requests of a connection.
    pub idle_timeout: Duration,
}

impl Default for Capacity {
    fn default() -> Self {
        Self {
            work_bytes: 1 << 30,
            connections: 12_000,
            waiting_polls: 11_000,
            request_bytes: 96 << 20,
            reply_bytes: 128 << 20,
            client_timeout: Duration::from_secs(30),
            idle_timeout: Duration::from_secs(300),
        }
    }
}
