//! Tests that every laterq store must pass, and the plain model they are checked against.
//!
//! - [`conformance_suite!`] makes a test of each rule in the contract, for a store behind a [`Fixture`].
//! - [`check_against_model`] runs random operations on a store and on the [`ModelStore`], and
//!   compares their replies.

mod clock;
mod conformance;
mod model;
mod property;
mod support;
mod wakes;

pub use clock::ManualClock;
pub use conformance::Fixture;
#[doc(hidden)]
pub use conformance::{listed as cases, run_case};
pub use model::{ModelData, ModelStore};
pub use property::{Retention, Subject, check_against_model};
