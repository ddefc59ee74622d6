//! The loops that carry messages between laterq and other systems.
//!
//! A [`Bridge`] takes messages from another broker's [`Source`] into a topic, and sends them to its
//! [`Target`] when they are due. A [`Connector`] only converts and classifies: validation, order,
//! dedup, back-pressure and reconnecting are here, once. A [`Relay`] drives a group into a [`Sink`]
//! that takes one message per call, such as a webhook.
//!
//! Both deliver as ordinary consumers, so retries, dead letters, rate and order are the group's own.

mod address;
mod arrival;
mod attempts;
mod bridge;
mod bridges;
mod connector;
mod fingerprint;
mod forward;
pub mod header;
mod held;
mod intake;
mod outgoing;
mod reconnect;
mod relay;
mod run;
mod settings;
mod settling;
mod sink;
mod status;
mod time_limit;

pub use address::Address;
pub use arrival::{Arrival, Due, Recurring, Repeat};
pub use bridge::Bridge;
pub use bridges::Bridges;
pub use connector::{
    BATCH_MESSAGES, Connector, INTAKE_BYTES, Outage, Refusal, Source, Target, at_hand,
};
pub use fingerprint::fingerprint;
pub use outgoing::{Outgoing, by_target};
pub use relay::Relay;
pub use settings::BridgeSettings;
pub use sink::{Outcome, Sink};
