//! The routes of laterq's HTTP API: each reads its JSON, calls the engine and writes the reply.
//!
//! It knows no socket, so the HTTP port and the in-process broker both answer through it. A
//! [`Route`] is declared once, and the [`Router`], the role check and OpenAPI come from that.

mod archive;
mod batch_entries;
mod call;
mod edit;
mod handlers;
mod json;
mod openapi;
pub mod reply;
mod route;
mod router;
mod trace;
mod transfer_items;

pub use archive::Archive;
pub use call::Call;
pub use edit::condition;
pub use handlers::messages::draft;
pub use openapi::OPENAPI;
pub use route::{Need, Route};
pub use router::Router;
pub use trace::Trace;
