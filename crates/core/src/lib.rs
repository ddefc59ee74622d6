//! The laterq model, the rules that all stores share, and the [`Store`] trait.
//!
//! Nothing here does I/O, reads a clock or draws a random number: those arrive as arguments.

mod checkpoint;
mod clock;
mod code;
mod content;
mod delivery;
mod error;
mod expected;
mod group;
mod health;
mod history;
pub mod journal;
mod lane;
mod limits;
mod message;
mod page;
mod rate;
mod schedule;
mod selection;
mod store;
mod temporary;
mod time;
mod topic;
mod transfer;

pub use checkpoint::*;
pub use clock::*;
pub use code::*;
pub use content::*;
pub use delivery::*;
pub use error::*;
pub use expected::*;
pub use group::*;
pub use health::*;
pub use history::*;
pub use lane::*;
pub use limits::*;
pub use message::*;
pub use page::*;
pub use rate::*;
pub use schedule::*;
pub use selection::*;
pub use store::*;
pub use temporary::*;
pub use time::*;
pub use topic::*;
pub use transfer::*;
