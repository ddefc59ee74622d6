//! The intake queue.

use std::sync::Arc;

use async_trait::async_trait;
use bytes::BytesMut;
use futures_util::FutureExt;
use laterq_relay::{Arrival, BATCH_BYTES, BATCH_MESSAGES, Outage, Refusal, Source, header};

use crate::connection::Connection;
use crate::convention;
use crate::message::{self, Letter};
use crate::options::Setup;
use crate::publisher::publish;
use crate::stomp::{self, Command, Frame};

const MAX_REASON_CHARACTERS: usize = 1_000;
const ROOM_FOR_REASON: usize = 5_000;

pub struct Intake {
    setup: Arc<Setup>,
    connection: Connection,
    batch: Vec<Frame>,
    /// For dead letters, whose receipts would wait behind the messages on the other one.
    side_connection: Connection,
}

impl Intake {
    pub async fn open(setup: Arc<Setup>) -> Result<Self, Outage> {
        let side_connection = Connection::open(&setup).await?;
        let mut connection = Connection::open(&setup).await?;
        let prefetch = (2 * BATCH_MESSAGES).to_string();
        let subscription = [
            ("id", "intake"),
            ("destination", &setup.intake),
            ("ack", "client-individual"),
            ("activemq.prefetchSize", &prefetch),
            // One node reads and the others stand by, so that no cancel overtakes its message.
            ("activemq.exclusive", "true"),
            ("receipt", "subscribed"),
        ];
        connection.command("SUBSCRIBE", &subscription);
        connection.expect(Command::Receipt).await?;
        Ok(Self { setup, connection, batch: Vec::new(), side_connection })
    }

    /// Gives the places in the batch of those that the dead-letter queue does not hold in full.
    async fn put_dead_letters(&mut self, refusals: &[Refusal]) -> Result<Vec<usize>, Outage> {
        let copies = refusals.iter().map(|it| copy(&self.batch[it.index], &it.reason, &self.setup));
        let (letters, are_whole): (Vec<_>, Vec<_>) = copies.unzip();
        let mut answers = Vec::new();
        publish(&mut self.side_connection, &letters, &mut answers).await.map_err(|it| it.outage)?;
        let kept =
            answers.iter().zip(are_whole).map(|(answer, is_whole)| is_whole && answer.is_ok());
        Ok(refusals.iter().zip(kept).filter(|(_, kept)| !kept).map(|(it, _)| it.index).collect())
    }
}

#[async_trait]
impl Source for Intake {
    async fn fetch(&mut self) -> Result<Vec<Result<Arrival, String>>, Outage> {
        let first = tokio::select! {
            first = self.connection.expect(Command::Message) => first?,
            outage = self.side_connection.lost() => return Err(outage),
        };
        let mut bytes = size(&first);
        self.batch = vec![first];
        while self.batch.len() < BATCH_MESSAGES
            && bytes < BATCH_BYTES
            && let Some(frame) =
                self.connection.expect(Command::Message).now_or_never().transpose()?
        {
            bytes += size(&frame);
            self.batch.push(frame);
        }
        Ok(self.batch.iter().map(|frame| convention::read(frame, &self.setup)).collect())
    }

    /// A NACK has the broker move the original to its own dead-letter queue.
    async fn settle(&mut self, refusals: &[Refusal]) -> Result<(), Outage> {
        let to_nack = self.put_dead_letters(refusals).await?;
        let mut frames = BytesMut::new();
        for (index, frame) in self.batch.drain(..).enumerate() {
            let id = frame.header("ack").ok_or_else(|| Outage::new("a message has no `ack`"))?;
            let command = if to_nack.binary_search(&index).is_ok() { "NACK" } else { "ACK" };
            stomp::write(&mut frames, command, [("id", id)], &[]);
        }
        self.connection.write(frames);
        Ok(())
    }

    async fn close(&mut self) {
        self.connection.command("DISCONNECT", &[("receipt", "bye")]);
        while self.connection.next().await.is_ok_and(|frame| frame.command == Command::Message) {}
    }
}

/// As much of a refused message as can be sent, and whether that is all of it.
fn copy(frame: &Frame, reason: &str, setup: &Setup) -> (Letter, bool) {
    let (mut headers, mut body) = (message::headers(frame), message::body(frame));
    headers.retain(|(name, _)| name != header::ERROR);
    let count = headers.len();
    headers.retain(|(name, value)| message::check_header(name, value).is_ok());
    let mut is_whole = headers.len() == count
        && !frame.cut
        && !message::is_empty_text(frame)
        && message::hidden_header(frame).is_none();
    if message::check(&headers, &body, setup.max_frame_bytes.saturating_sub(ROOM_FOR_REASON))
        .is_err()
    {
        (headers, body, is_whole) = Default::default();
    }
    let mut reason: String = reason.chars().take(MAX_REASON_CHARACTERS).collect();
    if !is_whole {
        reason += ". The whole message went to the broker's own dead-letter queue";
    }
    headers.push((header::ERROR.into(), reason));
    (Letter { destination: setup.dead_letter.clone(), headers, body }, is_whole)
}

fn size(frame: &Frame) -> usize {
    let headers = frame.headers.iter().map(|(name, value)| name.len() + value.len());
    frame.body.len() + headers.sum::<usize>()
}
