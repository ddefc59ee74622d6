//! Publishing with confirms, and finding out what became of each message.

use std::collections::HashSet;

use futures_util::future::maybe_done;
use futures_util::stream::BoxStream;
use futures_util::{StreamExt, poll};
use lapin::message::BasicReturnMessage;
use lapin::options::{BasicPublishOptions, ConfirmSelectOptions};
use lapin::protocol::{AMQPErrorKind, AMQPSoftError};
use lapin::types::ShortString;
use lapin::{BasicProperties, Channel, Confirmation, Connection, ErrorKind, Event};
use laterq_core::excerpt;
use laterq_relay::{Outage, Outcome, header};

use crate::connection::Dialer;
use crate::envelope::{Envelope, append_properties, as_text};
use crate::probes;
use crate::valve::Valve;

const PERSISTENT: u8 = 2;
/// What a frame holds beside the properties.
const HEADER_FRAME_BYTES: usize = 20;

pub(crate) struct Publisher {
    connection: Connection,
    channel: Channel,
    events: BoxStream<'static, Event>,
    username: String,
    /// A broker that blocks publishers would never read a goodbye.
    _valve: Valve,
}

/// A message that is ready to be published.
pub(crate) struct Outbound<'a> {
    /// Finds the message again if it is returned. A return fails all with the same one, or none.
    id: Option<String>,
    routing_key: ShortString,
    properties: BasicProperties,
    body: &'a [u8],
    pub outcome: Option<Outcome>,
}

impl Publisher {
    /// `exchange` is one that it may publish to.
    pub async fn open(dialer: &Dialer, purpose: &str, exchange: &str) -> Result<Self, Outage> {
        let valve = Valve::unlimited();
        let connection = dialer.connect_through(purpose, valve.sockets()).await?;
        probes::check_unblocked(&connection, exchange).await?;
        let events = connection.events_listener().boxed();
        let channel = confirming_channel(&connection).await?;
        Ok(Self {
            connection,
            channel,
            events,
            username: dialer.username().to_owned(),
            _valve: valve,
        })
    }

    /// `Err` says why it cannot be sent. The broker would close the connection over it.
    pub fn prepare<'a>(
        &self,
        mut envelope: Envelope,
        body: &'a [u8],
    ) -> Result<Outbound<'a>, String> {
        envelope.fit_login(&self.username);
        let (routing_key, mut properties) = envelope.into_parts();
        if properties.delivery_mode().is_none() {
            properties = properties.with_delivery_mode(PERSISTENT);
        }
        let most = self.connection.configuration().frame_max() as usize;
        match append_properties(Vec::new(), &properties) {
            _ if routing_key.as_str().contains('\0') => Err("the routing key holds a NUL".into()),
            None => Err("a property or a header's name holds a NUL".into()),
            Some(bytes) if bytes.len() + HEADER_FRAME_BYTES > most => {
                Err(format!("the headers are over the broker's frame_max of {most} bytes"))
            }
            Some(_) => Ok(Outbound {
                id: id_of(&properties),
                routing_key,
                properties,
                body,
                outcome: None,
            }),
        }
    }

    /// Gives each message its outcome, unless the connection fails first.
    pub async fn publish(
        &mut self,
        exchange: &str,
        messages: &mut [Outbound<'_>],
    ) -> Result<(), Outage> {
        let Some(refusal) = self.try_publish(exchange, messages).await? else { return Ok(()) };
        // The broker closes the channel without saying over which message.
        for outbound in messages.iter_mut().filter(|outbound| outbound.outcome.is_none()) {
            let own_refusal = match is_not_found(&refusal) {
                true => Some(refusal.clone()),
                false => self.try_publish(exchange, std::slice::from_mut(outbound)).await?,
            };
            if let Some(refusal) = own_refusal {
                outbound.outcome = Some(classify(&refusal));
            }
        }
        Ok(())
    }

    pub fn is_connected(&self) -> bool {
        self.connection.status().connected()
    }

    /// Cancel-safe.
    pub async fn lost(&mut self) -> Outage {
        while let Some(event) = self.events.next().await {
            if let Event::Error(error) = event
                && !error.is_amqp_soft_error()
            {
                return error.into();
            }
        }
        Outage::new("RabbitMQ closed the connection")
    }

    /// Gives the error with which the broker closed the channel, if it did.
    async fn try_publish(
        &mut self,
        exchange: &str,
        messages: &mut [Outbound<'_>],
    ) -> Result<Option<lapin::Error>, Outage> {
        if !self.channel.status().connected() {
            self.channel = confirming_channel(&self.connection).await?;
        }
        let answers = self.send_all(exchange, messages).await;
        match record(answers, exchange, messages) {
            Some(error) if !error.is_amqp_soft_error() => Err(error.into()),
            refusal => Ok(refusal),
        }
    }

    async fn send_all(
        &mut self,
        exchange: &str,
        messages: &[Outbound<'_>],
    ) -> Vec<lapin::Result<Confirmation>> {
        let options = BasicPublishOptions { mandatory: true, immediate: false };
        let mut sends = Vec::with_capacity(messages.len());
        for Outbound { routing_key, properties, body, .. } in messages {
            let (key, properties) = (routing_key.clone(), properties.clone());
            let publish =
                self.channel.basic_publish(exchange.into(), key, options, body, properties);
            let mut send = Box::pin(maybe_done(async { publish.await?.await }));
            // The first poll queues its frames. Waiting for each write would cost a thread switch.
            _ = poll!(&mut send);
            sends.push(send);
        }
        let mut answers = Vec::with_capacity(sends.len());
        for mut send in sends {
            send.as_mut().await;
            answers.extend(send.as_mut().take_output());
        }
        answers
    }
}

pub(crate) fn is_not_found(error: &lapin::Error) -> bool {
    soft_error(error) == Some(&AMQPSoftError::NOTFOUND)
}

/// Sets the outcomes that are certain, and gives the error that kept the others from being so.
fn record(
    answers: Vec<lapin::Result<Confirmation>>,
    exchange: &str,
    messages: &mut [Outbound<'_>],
) -> Option<lapin::Error> {
    // The client hands a return to whichever confirm comes next, so only its id tells whose it is.
    let returns = answers.iter().flatten().filter_map(returned);
    let returned: HashSet<_> = returns.map(|message| id_of(&message.properties)).collect();
    let errors = answers.iter().filter_map(|answer| answer.as_ref().err());
    // Those sent after the channel closed know only that it is closed.
    let error = errors.min_by_key(|error| !error.is_amqp_error()).cloned();
    // Then a return may be missing, and its message look delivered.
    let is_uncertain = error.is_some() && !returned.is_empty();
    for (outbound, answer) in messages.iter_mut().zip(answers) {
        outbound.outcome = match answer {
            _ if returned.contains(&outbound.id) => Some(Outcome::retry(format!(
                "unroutable: the exchange {} has no queue bound for the routing key {}",
                excerpt(exchange),
                excerpt(outbound.routing_key.as_str())
            ))),
            Ok(Confirmation::Ack(_)) if !is_uncertain => Some(Outcome::Delivered),
            Ok(Confirmation::Ack(_)) | Err(_) => None,
            Ok(_) => Some(Outcome::retry("RabbitMQ did not take it; a queue is full or away")),
        };
    }
    error
}

fn returned(confirmation: &Confirmation) -> Option<&BasicReturnMessage> {
    match confirmation {
        Confirmation::Ack(message) | Confirmation::Nack(message) => message.as_ref(),
        Confirmation::NotRequested => None,
    }
}

fn id_of(properties: &BasicProperties) -> Option<String> {
    as_text(properties.headers().as_ref()?.inner().get(header::ID)?)
}

/// A missing exchange or right can be fixed; a message that breaks a rule stays as it is.
fn classify(refusal: &lapin::Error) -> Outcome {
    let error = refusal.to_string();
    match soft_error(refusal) {
        Some(AMQPSoftError::PRECONDITIONFAILED) => Outcome::Reject { error },
        _ => Outcome::retry(error),
    }
}

fn soft_error(error: &lapin::Error) -> Option<&AMQPSoftError> {
    let ErrorKind::ProtocolError(error) = error.kind() else { return None };
    if let AMQPErrorKind::Soft(soft) = error.kind() { Some(soft) } else { None }
}

async fn confirming_channel(connection: &Connection) -> lapin::Result<Channel> {
    let channel = connection.create_channel().await?;
    channel.confirm_select(ConfirmSelectOptions::default()).await?;
    Ok(channel)
}
