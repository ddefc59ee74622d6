//! The async Rust client for laterq, the delayed message broker.
//!
//! ```
//! use laterq_client::{Client, Content, Message, Receive, Selection};
//!
//! # #[tokio::main]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let folder = tempfile::tempdir()?;
//! # let mut config = laterq_server::Config::default();
//! # (config.listen, config.data) = ("127.0.0.1:0".parse()?, folder.path().into());
//! # config.test_clock = true;
//! # let server = laterq_server::Server::start(config).await?;
//! # let url = server.url();
//! let client = Client::new(url)?;
//! let orders = client.topic("orders");
//! orders.send(Message::text("close A-1001").key("A-1001").delay("30m")).await?;
//! orders.send(Message::text("close A-1002").key("A-1002").delay("30m")).await?;
//!
//! // A-1002 is paid in time.
//! orders.cancel(Selection::key("A-1002")).await?;
//!
//! // On a server started with --test-clock, half an hour takes no time.
//! client.advance_clock("30m").await?;
//! let closer = orders.group("closer");
//! let due = closer.receive(Receive::new().max(100)).await?;
//! assert_eq!(due.len(), 1);
//! assert_eq!(due[0].text()?, "close A-1001");
//! closer.ack([&due[0].receipt]).await?;
//! # let _ = server.shutdown().await;
//! # Ok(())
//! # }
//! ```

#![warn(missing_docs)]

mod backup;
mod batches;
mod builder;
mod client;
mod condition;
mod content;
mod error;
mod gather;
mod group;
mod handler;
mod message;
mod nodes;
mod outbox;
mod pages;
mod polling;
mod reply;
mod requests;
mod retry;
mod settings;
mod time;
mod tls;
mod topic;
mod transfer;
mod transport;
mod worker;

pub use backup::Backup;
pub use client::{Client, ClientBuilder};
pub use condition::Condition;
pub use content::Content;
pub use error::{Error, Result};
pub use group::Group;
pub use handler::HandlerError;
pub use laterq_api::{
    Bucket, CancelReport, Change, ChangeOutcome, CronDialect, DataLoss, DeadCount, DeadLetter,
    DeadReason, DeadSummary, Delivery, DeliveryState, ErrorCode, Event, EventKind,
    Group as GroupInfo, GroupTrace, IfExists, Message as StoredMessage, MessageState, Missed,
    Moving, Node, NodeList, Outcome, Overlap, Preview, Problem, PublishOutcome, Published,
    Readiness, RescheduleReport, RotatedSecret, Schedule as ScheduleInfo, SettingChange, Settled,
    Tenant, Time, Topic as TopicInfo, Webhook as WebhookInfo,
};
pub use message::Message;
pub use pages::Pages;
pub use polling::WorkerHealth;
pub use requests::{
    DeadFilter, DeadSelection, Due, MessageFilter, Nack, Receive, Selection, Where,
};
pub use settings::{GroupSettings, Schedule, TopicSettings, Webhook};
pub use time::{Moment, Position, Span};
pub use topic::Topic;
#[doc(hidden)]
pub use transfer::Transfer;
#[doc(hidden)]
pub use transport::{Answer, InProcess, Reply};
pub use worker::Worker;

#[cfg(doctest)]
#[doc = include_str!("../../../docs/guides/rust-client.md")]
struct Manual;
