//! The loops between the reference store and connections that each test answers for. What needs a
//! real broker is in the conformance suite.

mod forward;
mod intake;
mod order;
mod rig;
mod settings;
mod silence;
mod sink;
