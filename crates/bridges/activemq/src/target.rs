//! Due messages, sent to their queues and topics.

use std::sync::Arc;

use async_trait::async_trait;
use laterq_relay::{Outage, Outcome, Outgoing, Target, header};
use parking_lot::Mutex;

use crate::connection::Connection;
use crate::convention::{CRON, is_scheduling};
use crate::message::{self, Outbound};
use crate::options::{Setup, destination};
use crate::publisher::{Broken, publish};

/// The id of the message at which the last connection failed. If the next one fails there too, the
/// message is to blame, and must not hold up the others.
pub type Suspect = Arc<Mutex<String>>;

pub struct Destinations {
    setup: Arc<Setup>,
    connection: Connection,
    suspect: Suspect,
}

impl Destinations {
    pub async fn open(setup: Arc<Setup>, suspect: Suspect) -> Result<Self, Outage> {
        Ok(Self { connection: Connection::open(&setup).await?, setup, suspect })
    }

    fn prepare(&self, outgoing: &Outgoing) -> Result<Outbound, String> {
        let Setup { intake, max_frame_bytes, .. } = &*self.setup;
        let mut headers: Vec<_> = outgoing.text_headers().collect();
        let mut destination = destination(&outgoing.target)?;
        if !intake.is_empty() && headers.iter().any(|&(name, _)| name == CRON) {
            // A cron tick with a delay or repeats. The intake turns it into those deliveries.
            headers.retain(|&(name, _)| name != CRON);
            headers.push((header::TARGET, &outgoing.target));
            headers.push((header::DEDUP_ID, &outgoing.message.id));
            destination.clone_from(intake);
        } else {
            headers.retain(|(name, _)| !is_scheduling(name));
        }
        let owned = |(name, value): (&str, &str)| (name.to_owned(), value.to_owned());
        let mut headers: Vec<_> = headers.into_iter().map(owned).collect();
        headers.extend(outgoing.own_headers().map(|(name, value)| owned((name, value))));
        let body = outgoing.message.content.body.clone();
        message::check(&headers, &body, *max_frame_bytes)?;
        Ok(Outbound { destination, headers, body })
    }

    fn blame(&self, outgoing: &mut Outgoing, Outage(cause): &Outage) {
        let id = &outgoing.message.id;
        if std::mem::replace(&mut *self.suspect.lock(), id.clone()) == *id {
            outgoing.outcome = Some(Outcome::retry(cause));
        }
    }
}

#[async_trait]
impl Target for Destinations {
    async fn send(&mut self, batch: &mut [Outgoing]) -> Result<(), Outage> {
        let (mut messages, mut senders) = (Vec::new(), Vec::new());
        for outgoing in batch {
            match self.prepare(outgoing) {
                Ok(outbound) => {
                    messages.push(outbound);
                    senders.push(outgoing);
                }
                Err(error) => outgoing.outcome = Some(Outcome::Reject { error }),
            }
        }
        let mut answers = Vec::with_capacity(messages.len());
        let published = publish(&mut self.connection, &messages, &mut answers).await;
        for (outgoing, answer) in senders.iter_mut().zip(answers) {
            outgoing.outcome = Some(answer.map_or_else(Outcome::retry, |()| Outcome::Delivered));
        }
        published.map_err(|Broken { outage, at }| {
            if let Some(index) = at {
                self.blame(senders[index], &outage);
            }
            outage
        })
    }

    async fn lost(&mut self) -> Outage {
        self.connection.lost().await
    }
}
