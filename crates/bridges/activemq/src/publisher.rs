//! Sending messages in transactions, each of which costs the broker one sync.

use std::time::Duration;

use bytes::BytesMut;
use laterq_relay::Outage;
use tokio::time::timeout;

use crate::connection::{Connection, unexpected};
use crate::message::Outbound;
use crate::stomp::{Command, Frame};

/// A transaction counts towards its destination's memory limit until it ends, and one that passed
/// the limit could never end.
const TRANSACTION_BYTES: usize = 256 << 10;
/// A broker holds back its answer while the destination is full.
const ANSWER_LIMIT: Duration = Duration::from_secs(20);
/// One is open at a time.
const TRANSACTION: &str = "laterq";
const COMMIT_RECEIPT: &str = "commit";

/// `Err` is the broker's complaint.
pub type Answer = Result<(), String>;

/// The connection has failed.
pub struct Broken {
    pub outage: Outage,
    /// The message that the broker had not answered, which may be the cause.
    pub at: Option<usize>,
}

/// Adds an answer for each message, in order, until the connection fails.
pub async fn publish(
    connection: &mut Connection,
    messages: &[Outbound],
    answers: &mut Vec<Answer>,
) -> Result<(), Broken> {
    while answers.len() < messages.len() {
        let first = answers.len();
        let mut open = begin(connection, &messages[first..]);
        // A send may wait for room, and a commit would overtake it.
        if let Err(outage) = in_time(answers_to_sends(connection, &mut open)).await {
            let at = open.iter().position(Option::is_none).map(|index| first + index);
            return Err(Broken { outage, at });
        }
        connection.command("COMMIT", &[("transaction", TRANSACTION), ("receipt", COMMIT_RECEIPT)]);
        let committed = in_time(connection.expect(Command::Receipt)).await;
        committed.map_err(|outage| Broken { outage, at: None })?;
        answers.extend(open.into_iter().flatten());
    }
    Ok(())
}

/// Sends as many as fit a transaction, and gives a slot for the answer to each.
fn begin(connection: &Connection, messages: &[Outbound]) -> Vec<Option<Answer>> {
    connection.command("BEGIN", &[("transaction", TRANSACTION)]);
    let (mut frames, mut open) = (BytesMut::new(), Vec::new());
    for outbound in messages {
        if !open.is_empty() && frames.len() + outbound.size() > TRANSACTION_BYTES {
            break;
        }
        let receipt = open.len().to_string();
        outbound.write(
            &mut frames,
            [("transaction", TRANSACTION), ("receipt", &receipt)],
            connection.spelling,
        );
        open.push(None);
    }
    connection.write(frames);
    open
}

async fn answers_to_sends(
    connection: &mut Connection,
    open: &mut [Option<Answer>],
) -> Result<(), Outage> {
    for _ in 0..open.len() {
        let frame = connection.next().await?;
        let slot =
            frame.header("receipt-id").and_then(|id| open.get_mut(id.parse::<usize>().ok()?));
        *slot.filter(|slot| slot.is_none()).ok_or_else(|| unexpected(&frame))? =
            Some(answer(&frame));
    }
    Ok(())
}

fn answer(frame: &Frame) -> Answer {
    if frame.command == Command::Receipt { Ok(()) } else { Err(frame.complaint()) }
}

async fn in_time<T>(answering: impl Future<Output = Result<T, Outage>>) -> Result<T, Outage> {
    let late =
        |_| Err(Outage::new("the broker does not confirm; its store or a queue may be full"));
    timeout(ANSWER_LIMIT, answering).await.unwrap_or_else(late)
}
