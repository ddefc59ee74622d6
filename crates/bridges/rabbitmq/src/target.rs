//! Publishing due messages to exchanges.

use std::sync::Arc;

use async_trait::async_trait;
use lapin::BasicProperties;
use laterq_core::{BodyKind, Message, excerpt};
use laterq_relay::{Outage, Outcome, Outgoing, Target, by_target};

use crate::envelope::{Envelope, MARK};
use crate::options::{Plan, check_name};
use crate::publisher::Publisher;

pub(crate) struct ExchangeTarget {
    plan: Arc<Plan>,
    publisher: Publisher,
}

impl ExchangeTarget {
    pub async fn open(plan: Arc<Plan>) -> Result<Self, Outage> {
        Ok(Self { publisher: Publisher::open(&plan.dialer, "target", &plan.target).await?, plan })
    }

    fn envelope(&self, outgoing: &Outgoing) -> Result<Envelope, String> {
        let mut envelope = match outgoing.envelope(MARK) {
            Some(bytes) => Envelope::decode(bytes).ok_or("its AMQP properties cannot be read")?,
            None => plain_envelope(outgoing)?,
        };
        outgoing.own_headers().for_each(|(name, value)| envelope.set(name, value));
        if let Some(routing_key) = &self.plan.routing_key {
            envelope.routing_key = routing_key.as_str().into();
        }
        // The default exchange takes the routing key for the name of a queue.
        let queue = self.plan.intake.as_ref().map(|intake| intake.queue.as_str());
        if outgoing.target.is_empty() && queue == Some(envelope.routing_key.as_str()) {
            return Err("its routing key leads back to the intake; set `routing_key`".into());
        }
        Ok(envelope)
    }
}

#[async_trait]
impl Target for ExchangeTarget {
    /// One exchange at a time, since a missing one closes the channel for all.
    async fn send(&mut self, batch: &mut [Outgoing]) -> Result<(), Outage> {
        for (exchange, outgoings) in by_target(batch) {
            let (mut messages, mut outcomes) = (Vec::new(), Vec::new());
            for outgoing in outgoings {
                let envelope = self.envelope(outgoing);
                let Outgoing { message: Message { content, .. }, outcome, .. } = outgoing;
                match envelope.and_then(|it| self.publisher.prepare(it, &content.body.bytes)) {
                    Ok(outbound) => {
                        messages.push(outbound);
                        outcomes.push(outcome);
                    }
                    Err(error) => *outcome = Some(Outcome::Reject { error }),
                }
            }
            let published = self.publisher.publish(&exchange, &mut messages).await;
            for (outcome, outbound) in outcomes.into_iter().zip(messages) {
                *outcome = outbound.outcome;
            }
            published?;
        }
        Ok(())
    }

    async fn lost(&mut self) -> Outage {
        self.publisher.lost().await
    }
}

/// For a message that did not come from RabbitMQ. Its tag is its routing key.
fn plain_envelope(outgoing: &Outgoing) -> Result<Envelope, String> {
    let Message { id, content, .. } = &outgoing.message;
    let content_type = match content.body.kind {
        BodyKind::Text => "text/plain",
        BodyKind::Json => "application/json",
        BodyKind::Binary => "application/octet-stream",
    };
    let others = BasicProperties::default().with_content_type(content_type.into());
    let mut envelope = Envelope {
        routing_key: short("tag", content.tag.as_deref().unwrap_or_default())?.into(),
        others: others.with_message_id(short("id", id)?.into()),
        ..Envelope::default()
    };
    for (name, value) in outgoing.text_headers() {
        envelope.set(short("headers", name)?, value);
    }
    Ok(envelope)
}

fn short<'a>(field: &str, text: &'a str) -> Result<&'a str, String> {
    check_name(text).map(|()| text).map_err(|cause| format!("{field}: {} {cause}", excerpt(text)))
}
