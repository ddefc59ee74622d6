//! The embedded store: a write-ahead log with group commit, and behind it files in due order.
//!
//! From the bottom up: `disk` reaches files; `log` and `tree` keep rows in them, `tables` joins the
//! two, and `files` says which files count; `queue` gives the rows their meaning; `shared` puts all
//! that behind one lock, for `background` to flush and merge and for `store` to offer as a
//! [`laterq_core::Store`]. `member` runs that as a node of a replicated set.
//! `docs/internals/storage.md` describes the design and the format.

mod admission;
mod background;
mod clock;
mod codec;
mod cpu_cache;
mod disk;
mod fault;
mod files;
#[cfg(test)]
mod fuzz;
mod log;
mod member;
mod memory;
mod open;
mod options;
mod packing;
mod queue;
mod repair;
mod shared;
mod signal;
#[cfg(test)]
mod simulation;
mod steps;
mod store;
mod tables;
mod tree;

pub use fault::OpenError;
pub use member::{FolderCopy, Member, Standing, leave, leave_without_journal};
pub use open::EmbeddedStore;
pub use options::Options;
pub use repair::{Checked, Salvaged, check, salvage};
