//! The exchanges and queues of an intake. One that exists is used as it is, so that an operator can
//! declare it with other arguments.

use lapin::options::{ExchangeDeclareOptions, QueueBindOptions, QueueDeclareOptions};
use lapin::types::FieldTable;
use lapin::{Connection, ExchangeKind, Result};

use crate::envelope::text;
use crate::options::{Intake, Mode};
use crate::publisher::is_not_found;

pub(crate) async fn declare(connection: &Connection, intake: &Intake) -> Result<()> {
    let mut arguments = FieldTable::default();
    arguments.insert("x-queue-type".into(), text("quorum"));
    let mut dead_arguments = arguments.clone();
    // Looking at a dead letter returns it to its queue, and the 21st return would drop it.
    dead_arguments.insert("x-delivery-limit".into(), i32::MAX.into());
    declare_pair(connection, &intake.dead_letter, dead_arguments).await?;
    if let Mode::WaitQueue { .. } = intake.mode {
        return Ok(());
    }
    // So that what the broker itself gives up on, expired or often redelivered, is kept too.
    arguments.insert("x-dead-letter-exchange".into(), text(&intake.dead_letter));
    arguments.insert("x-dead-letter-strategy".into(), text("at-least-once"));
    arguments.insert("x-overflow".into(), text("reject-publish"));
    declare_pair(connection, &intake.queue, arguments).await
}

/// A fanout exchange and a queue of the same name behind it.
async fn declare_pair(connection: &Connection, name: &str, arguments: FieldTable) -> Result<()> {
    let none = FieldTable::default;
    let mut channel = connection.create_channel().await?;
    for passive in [true, false] {
        let options = QueueDeclareOptions { passive, ..QueueDeclareOptions::durable() };
        match channel.queue_declare(name.into(), options, arguments.clone()).await {
            Err(error) if is_not_found(&error) => channel = connection.create_channel().await?,
            Err(error) => return Err(error),
            Ok(_) => break,
        }
    }
    for passive in [true, false] {
        let options = ExchangeDeclareOptions { passive, durable: true, ..Default::default() };
        match channel.exchange_declare(name.into(), ExchangeKind::Fanout, options, none()).await {
            Err(error) if is_not_found(&error) => channel = connection.create_channel().await?,
            Err(error) => return Err(error),
            Ok(()) => break,
        }
    }
    // A fanout exchange ignores the key, and a topic exchange matches everything with it.
    channel
        .queue_bind(name.into(), name.into(), "#".into(), QueueBindOptions::default(), none())
        .await
}
