//! The intake queue.
//!
//! Its reader connects under a client id, which the broker gives to nobody else until it has put
//! back that connection's unacknowledged messages.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::BytesMut;
use laterq_relay::{
    Arrival, BATCH_MESSAGES, INTAKE_BYTES, Outage, Refusal, Source, at_hand, header,
};
use tokio::time::sleep;

use crate::connection::{Connection, unexpected};
use crate::convention;
use crate::message::{self, Outbound};
use crate::options::Setup;
use crate::publisher::publish;
use crate::stomp::{self, Command, Frame};

const MAX_REASON_CHARACTERS: usize = 1_000;
const ROOM_FOR_REASON: usize = 5_000;
const IDLE_WAIT: Duration = Duration::from_secs(1);

pub struct Intake {
    setup: Arc<Setup>,
    connection: Connection,
    batch: Vec<Frame>,
    /// The indexes in the batch of refusals that the dead-letter queue does not hold in full.
    to_nack: HashSet<usize>,
    is_first_batch: bool,
    /// For dead letters, whose receipts would wait behind the messages on the other one.
    side_connection: Connection,
}

impl Intake {
    pub async fn open(setup: Arc<Setup>) -> Result<Self, Outage> {
        let side_connection = Connection::open(&setup).await?;
        let client_id = format!("laterq{}", setup.intake);
        let connection = Connection::open_as(&setup, Some(&client_id)).await?;
        let prefetch = (2 * BATCH_MESSAGES).to_string();
        for (id, selector) in message::selectors() {
            let subscription = [
                ("id", id),
                ("destination", &setup.intake),
                ("selector", &selector),
                ("ack", "client-individual"),
                ("activemq.prefetchSize", &prefetch),
                ("receipt", id),
            ];
            connection.command("SUBSCRIBE", &subscription);
        }
        let (batch, to_nack) = Default::default();
        let mut intake =
            Self { setup, connection, batch, to_nack, is_first_batch: true, side_connection };
        intake.connection.expect(Command::Receipt).await?;
        Ok(intake)
    }
}

#[async_trait]
impl Source for Intake {
    async fn fetch(&mut self) -> Result<Vec<Result<Arrival, String>>, Outage> {
        let first = tokio::select! {
            first = next_message(&mut self.connection) => first?,
            outage = self.side_connection.lost() => return Err(outage),
            () = sleep(IDLE_WAIT) => return Ok(Vec::new()),
        };
        let (mut bytes, is_first) = (size(&first), std::mem::take(&mut self.is_first_batch));
        self.batch = vec![first];
        while self.batch.len() < BATCH_MESSAGES && bytes < INTAKE_BYTES {
            let next = at_hand(next_message(&mut self.connection), is_first).await;
            let Some(frame) = next.transpose()? else { break };
            bytes += size(&frame);
            self.batch.push(frame);
        }
        Ok(self.batch.iter().map(|frame| convention::read(frame, &self.setup)).collect())
    }

    async fn refuse(&mut self, refusals: &[Refusal]) -> Result<(), Outage> {
        let copies = refusals.iter().map(|it| copy(&self.batch[it.index], &it.reason, &self.setup));
        let (messages, are_whole): (Vec<_>, Vec<_>) = copies.unzip();
        let mut answers = Vec::new();
        publish(&mut self.side_connection, &messages, &mut answers)
            .await
            .map_err(|it| it.outage)?;
        let kept =
            answers.iter().zip(are_whole).map(|(answer, is_whole)| is_whole && answer.is_ok());
        let unkept = refusals.iter().zip(kept).filter(|(_, kept)| !kept);
        self.to_nack.extend(unkept.map(|(refusal, _)| refusal.index));
        Ok(())
    }

    /// A NACK has the broker move the original to its own dead-letter queue.
    async fn acknowledge(&mut self) -> Result<(), Outage> {
        let mut frames = BytesMut::new();
        for (index, frame) in self.batch.drain(..).enumerate() {
            let id = frame.header("ack").ok_or_else(|| Outage::new("a message has no `ack`"))?;
            let command = if self.to_nack.remove(&index) { "NACK" } else { "ACK" };
            stomp::write(&mut frames, command, [("id", id)], &[]);
        }
        self.connection.write(frames);
        Ok(())
    }

    async fn close(&mut self) {
        self.connection.command("DISCONNECT", &[("receipt", "bye")]);
        while self.connection.next().await.is_ok_and(|it| it.header("receipt-id") != Some("bye")) {}
    }
}

/// The second subscription's receipt comes among the messages. Cancel-safe.
async fn next_message(connection: &mut Connection) -> Result<Frame, Outage> {
    loop {
        match connection.next().await? {
            frame if frame.command == Command::Message => return Ok(frame),
            frame if frame.command == Command::Receipt => {}
            frame => return Err(unexpected(&frame)),
        }
    }
}

/// As much of a refused message as can be sent, and whether that is all of it.
fn copy(frame: &Frame, reason: &str, setup: &Setup) -> (Outbound, bool) {
    let (mut headers, mut body) = (message::headers(frame), message::body(frame));
    headers.retain(|(name, _)| name != header::ERROR);
    let count = headers.len();
    headers.retain(|(name, value)| message::check_header(name, value).is_ok());
    let mut is_whole = headers.len() == count
        && !frame.cut
        && !message::is_empty_text(frame)
        && message::check_shown(frame).is_ok();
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
    (Outbound { destination: setup.dead_letter.clone(), headers, body }, is_whole)
}

fn size(frame: &Frame) -> usize {
    let headers = frame.headers.iter().map(|(name, value)| name.len() + value.len());
    frame.body.len() + headers.sum::<usize>()
}
