//! The exchanges and queues of an intake. One that exists is used as it is, so that an operator can
//! declare it with other arguments.

use lapin::options::{ExchangeDeclareOptions, QueueBindOptions, QueueDeclareOptions};
use lapin::types::FieldTable;
use lapin::{Channel, Connection, ExchangeKind, Queue, Result};

use crate::envelope::text;
use crate::options::{Intake, Mode, check_name};
use crate::publisher::is_not_found;

/// Gives the queues to read, the intake's own last.
pub(crate) async fn declare(connection: &Connection, intake: &Intake) -> Result<Vec<String>> {
    let mut arguments = FieldTable::default();
    arguments.insert("x-queue-type".into(), text("quorum"));
    let mut dead_arguments = arguments.clone();
    // Looking at a dead letter returns it to its queue, and the 21st return would drop it.
    dead_arguments.insert("x-delivery-limit".into(), i32::MAX.into());
    declare_pair(connection, &intake.dead_letter, dead_arguments).await?;
    if let Mode::WaitQueue { .. } = intake.mode {
        return Ok(vec![intake.queue.clone()]);
    }
    arguments.insert("x-dead-letter-strategy".into(), text("at-least-once"));
    arguments.insert("x-overflow".into(), text("reject-publish"));
    let dead_lettering_to = |exchange: &str| {
        let mut arguments = arguments.clone();
        arguments.insert("x-dead-letter-exchange".into(), text(exchange));
        arguments
    };
    // What the broker gives up on in the intake, expired or often redelivered, moves to a second
    // queue that the bridge reads too. An intake that was declared otherwise has none.
    let (expired, mut queues) = (format!("{}.laterq-expired", intake.queue), Vec::new());
    if check_name(&expired).is_ok()
        && (!exists(connection, &intake.queue).await? || exists(connection, &expired).await?)
    {
        declare_pair(connection, &expired, dead_lettering_to(&intake.dead_letter)).await?;
        queues.push(expired);
    } else {
        tracing::warn!(
            queue = intake.queue,
            "a message that expires in this intake is not delivered; delete the queue while it is \
             empty, and the bridge declares one that keeps them"
        );
    }
    let arguments = dead_lettering_to(queues.first().unwrap_or(&intake.dead_letter));
    declare_pair(connection, &intake.queue, arguments).await?;
    queues.push(intake.queue.clone());
    Ok(queues)
}

/// The broker closes the channel if there is no such queue.
pub(crate) async fn find_queue(channel: &Channel, name: &str) -> Result<Queue> {
    let options = QueueDeclareOptions { passive: true, ..QueueDeclareOptions::durable() };
    channel.queue_declare(name.into(), options, FieldTable::default()).await
}

/// One that the login may not see does not.
async fn exists(connection: &Connection, queue: &str) -> Result<bool> {
    match find_queue(&connection.create_channel().await?, queue).await {
        Err(error) if error.is_amqp_soft_error() => Ok(false),
        found => found.map(|_| true),
    }
}

/// A fanout exchange and a queue of the same name behind it.
async fn declare_pair(connection: &Connection, name: &str, arguments: FieldTable) -> Result<()> {
    let none = FieldTable::default;
    let is_new = !exists(connection, name).await?;
    let mut channel = connection.create_channel().await?;
    if is_new {
        channel.queue_declare(name.into(), QueueDeclareOptions::durable(), arguments).await?;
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
