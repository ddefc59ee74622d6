//! The second pass: one batch at a time, so that order is kept and a failure has one place.

use anyhow::Result;
use laterq_client::{Client, Error, Message, PublishOutcome, Published, Topic};
use serde::Serialize;

use super::check::Checked;
use super::spool::Spool;
use crate::exit::Exit;
use crate::output::text::{counted, number};
use crate::output::{self, Output, Progress, note};
use crate::signals::Signals;

pub async fn send_all(
    client: &Client,
    topic: &str,
    Checked { mut spool, count, due_at_once }: Checked,
    batch_size: usize,
    out: Output,
) -> Result<()> {
    let mut tally = Tally { total: count, ..Tally::default() };
    let result = tally.send(&client.topic(topic), &mut spool, batch_size).await;
    let printed = out.report(&tally, |tally| match result {
        Ok(()) => output::line(&tally.success(topic, due_at_once)),
        Err(_) => Ok(()),
    });
    if result.is_err() {
        tally.explain_stop();
    }
    result.and(printed)
}

#[derive(Default, Serialize)]
struct Tally {
    total: u64,
    /// Confirmed by the server, with any of the four outcomes.
    imported: u64,
    created: u64,
    kept: u64,
    replaced: u64,
    duplicate: u64,
    /// The first line that is not confirmed.
    next_line: Option<u64>,
    /// The lines from `next_line` to this one may have been stored.
    unknown_until_line: Option<u64>,
}

impl Tally {
    async fn send(&mut self, topic: &Topic, spool: &mut Spool, batch_size: usize) -> Result<()> {
        let signals = Signals::catch()?;
        let bar = output::progress("Sending", Progress::Messages(self.total));
        let interrupted = || Exit::Interrupted.because("interrupted");
        while let Some(batch) = spool.next_batch(batch_size)? {
            self.next_line = Some(batch.first_line);
            if signals.any() {
                return Err(interrupted());
            }
            let messages: Vec<_> = batch.messages.into_iter().map(Message::from).collect();
            self.unknown_until_line = Some(batch.last_line);
            let answer = tokio::select! {
                answer = topic.send_batch(&messages) => answer,
                () = signals.reach(2) => return Err(interrupted()),
            };
            if answer.as_ref().err().is_none_or(stored_nothing) {
                self.unknown_until_line = None;
            }
            answer?.iter().for_each(|published| self.count(published));
            self.next_line = Some(batch.last_line + 1);
            bar.set_position(self.imported);
        }
        self.next_line = None;
        Ok(())
    }

    fn count(&mut self, published: &Published) {
        self.imported += 1;
        match published.outcome {
            PublishOutcome::Kept => self.kept += 1,
            PublishOutcome::Replaced => self.replaced += 1,
            PublishOutcome::Duplicate => self.duplicate += 1,
            _ => self.created += 1,
        }
    }

    fn success(&self, topic: &str, due_at_once: u64) -> String {
        let mut sentence = format!("Imported {} into {topic}", counted(self.imported, "message"));
        let remarks = [
            (due_at_once, "due at once"),
            (self.replaced, "replaced"),
            (self.kept, "kept as they were"),
            (self.duplicate, "already sent"),
        ];
        for (count, remark) in remarks.into_iter().filter(|(count, _)| *count > 0) {
            sentence += &format!(", {} {remark}", number(count));
        }
        sentence
    }

    fn explain_stop(&self) {
        let Some(next) = self.next_line else { return };
        let (imported, total) = (number(self.imported), counted(self.total, "message"));
        note(&format!("Stopped after {imported} of {total}: those before line {next} are stored."));
        match self.unknown_until_line {
            Some(last) => note(&format!(
                "Lines {next} to {last} may or may not be stored, and later ones are not. \
                 --from-line {next} goes on, and may repeat those unless they have a dedup_id."
            )),
            None => note(&format!("The rest are not. To go on, add --from-line {next}.")),
        }
    }
}

/// A request is validated whole; after a 5xx or a lost answer, any part may have been applied.
fn stored_nothing(error: &Error) -> bool {
    matches!(error, Error::Unreachable { .. } | Error::Tls { .. })
        || matches!(error.status(), Some(300..500))
}
