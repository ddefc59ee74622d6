//! What AMQP has no question for, found out by publishes that reach no queue.

use std::time::Duration;

use futures_util::StreamExt;
use lapin::options::{BasicPublishOptions, ConfirmSelectOptions};
use lapin::types::AMQPValue;
use lapin::{BasicProperties, Confirmation, Connection, Event};
use laterq_core::excerpt;
use laterq_relay::Outage;
use tokio::time::timeout;

use crate::connection::Dialer;
use crate::convention::STAMP;
use crate::envelope::Headers;

/// A broker that is short of memory or disk reads no publish, and then most needs its intake read.
const ANSWER_LIMIT: Duration = Duration::from_secs(10);
/// Only the broker can make a queue whose name begins so.
const NO_QUEUE: &str = "amq.laterq.none";

/// Refuses a target that no client can publish to, and says whether the broker stamps each message
/// with its own time.
pub(crate) async fn probe(dialer: &Dialer, targets: &[String]) -> Result<bool, Outage> {
    let connection = dialer.connect("probe").await?;
    let probing = async {
        for target in targets {
            if is_internal(&connection, target).await {
                return Err(Outage(format!(
                    "target: the exchange {} is internal, so no client can publish to it; declare \
                     a fanout exchange, bind the internal one to it, and name that as the target",
                    excerpt(target)
                )));
            }
        }
        Ok(overwrites_stamp(&connection).await.unwrap_or(false))
    };
    timeout(ANSWER_LIMIT, probing).await.unwrap_or(Ok(false))
}

/// A batch that is sent while the broker blocks publishers could arrive once for each attempt.
pub(crate) async fn check_unblocked(connection: &Connection, target: &str) -> Result<(), Outage> {
    let blocked = |_| Outage::new("RabbitMQ takes no publish; it may be short of memory or disk");
    let asking = async {
        // The broker stops reading after a publish, also after one that it refuses.
        _ = try_publish(connection, target).await;
        connection.create_channel().await
    };
    timeout(ANSWER_LIMIT, asking).await.map(drop).map_err(blocked)
}

/// The broker checks a publish at once, and routes it only at a commit.
async fn try_publish(connection: &Connection, exchange: &str) -> lapin::Result<()> {
    let channel = connection.create_channel().await?;
    channel.tx_select().await?;
    let (options, properties) = Default::default();
    channel.basic_publish(exchange.into(), "".into(), options, &[], properties).await?;
    channel.tx_rollback().await
}

async fn is_internal(connection: &Connection, exchange: &str) -> bool {
    let mut events = connection.events_listener().boxed();
    if try_publish(connection, exchange).await.is_ok() {
        return false;
    }
    // If the broker closes the channel between two calls, only the connection hears why.
    while let Some(event) = events.next().await {
        if let Event::Error(error) = event {
            return error.to_string().contains("cannot publish to internal");
        }
    }
    false
}

async fn overwrites_stamp(connection: &Connection) -> lapin::Result<bool> {
    let channel = connection.create_channel().await?;
    channel.confirm_select(ConfirmSelectOptions::default()).await?;
    let own = AMQPValue::LongLongInt(1);
    let headers = Headers::from([(STAMP.into(), own.clone())]);
    let properties = BasicProperties::default().with_headers(headers.into());
    let options = BasicPublishOptions { mandatory: true, immediate: false };
    let sent = channel.basic_publish("".into(), NO_QUEUE.into(), options, &[], properties);
    let Confirmation::Ack(Some(returned)) = sent.await?.await? else { return Ok(false) };
    let headers = returned.properties.headers().as_ref();
    Ok(headers.and_then(|headers| headers.inner().get(STAMP)).is_some_and(|stamp| *stamp != own))
}
