//! Tests that every laterq store must pass, and the plain model they are checked against.
//!
//! - [`conformance_suite!`] makes a test of each rule of `Store`, for a store behind a [`Fixture`].
//! - [`check_against_model`] runs random operations on a store and on the [`ModelStore`], and
//!   compares their replies.
//! - [`history`] checks a log of concurrent calls that were made under faults.

mod clock;
mod conformance;
pub mod history;
mod model;
mod property;
mod support;
mod wakes;

pub use clock::ManualClock;
#[doc(hidden)]
pub use conformance::listed as cases;
pub use conformance::{Fixture, ModelFixture};
pub use model::{ModelData, ModelStore};
pub use property::{Retention, Subject, check_against_model};
pub use support::{all_pages, seed_variable};
