//! The second pass: one batch at a time, so that order is kept and a failure is at one line.

use anyhow::Result;
use laterq_client::{Client, Error, Message, PublishOutcome, Published, Topic};
use serde::Serialize;

use super::check::Checked;
use super::repeat::RowIds;
use super::spool::Spool;
use crate::exit::Exit;
use crate::output::text::{counted, number};
use crate::output::{self, Output, Progress, note};
use crate::signals::Signals;

pub async fn send_all(
    client: &Client,
    topic: &str,
    Checked { mut spool, count, due_at_once, ids }: Checked,
    batch_size: usize,
    again: bool,
    out: Output,
) -> Result<()> {
    let mut tally = Tally { total: count, ..Tally::default() };
    let result =
        tally.send(&client.topic(topic), &mut spool, batch_size, (!again).then_some(ids)).await;
    let printed = out.report(&tally, |tally| match result {
        Ok(()) => output::line(&tally.success(topic, due_at_once)),
        Err(_) => Ok(()),
    });
    if tally.repeated > 0 {
        note(&format!(
            "This import has run before: it did not store {} a second time. To do so, add --again.",
            counted(tally.repeated, "message")
        ));
    }
    if result.is_err() {
        tally.explain_stop(again);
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
    /// The duplicates that an earlier run of this import sent.
    #[serde(skip)]
    repeated: u64,
    /// The first line that is not confirmed.
    next_line: Option<u64>,
    /// The lines from `next_line` to this one may have been stored.
    unknown_until_line: Option<u64>,
}

impl Tally {
    async fn send(
        &mut self,
        topic: &Topic,
        spool: &mut Spool,
        batch_size: usize,
        mut ids: Option<RowIds>,
    ) -> Result<()> {
        let signals = Signals::catch()?;
        let bar = output::progress("Sending", Progress::Messages(self.total));
        let interrupted = || Exit::Interrupted.because("interrupted");
        while let Some(mut batch) = spool.next_batch(batch_size)? {
            self.next_line = Some(batch.first_line);
            if signals.any() {
                return Err(interrupted());
            }
            let identify = |message| ids.as_mut().is_some_and(|ids| ids.identify(message));
            let has_our_id: Vec<_> = batch.messages.iter_mut().map(identify).collect();
            let messages: Vec<_> = batch.messages.into_iter().map(Message::from).collect();
            self.unknown_until_line = Some(batch.last_line);
            let answer = tokio::select! {
                answer = topic.send_batch(&messages) => answer,
                () = signals.reach(2) => return Err(interrupted()),
            };
            if answer.as_ref().err().is_none_or(stored_nothing) {
                self.unknown_until_line = None;
            }
            answer?.iter().zip(has_our_id).for_each(|(it, has_our_id)| self.count(it, has_our_id));
            self.next_line = Some(batch.last_line + 1);
            bar.set_position(self.imported);
        }
        self.next_line = None;
        Ok(())
    }

    fn count(&mut self, published: &Published, has_our_id: bool) {
        self.imported += 1;
        match published.outcome {
            PublishOutcome::Kept => self.kept += 1,
            PublishOutcome::Replaced => self.replaced += 1,
            PublishOutcome::Duplicate => {
                self.duplicate += 1;
                self.repeated += u64::from(has_our_id);
            }
            _ => self.created += 1,
        }
    }

    fn success(&self, topic: &str, due_at_once: u64) -> String {
        let new = self.imported - self.duplicate;
        let mut sentence = format!("Imported {} into {topic}", counted(new, "message"));
        let remarks = [
            // The count is of the whole file, and says nothing of a part.
            (if self.duplicate == 0 { due_at_once } else { 0 }, "due at once"),
            (self.replaced, "replaced"),
            (self.kept, "kept as they were"),
            (self.duplicate, "already sent"),
        ];
        for (count, remark) in remarks.into_iter().filter(|(count, _)| *count > 0) {
            sentence += &format!(", {} {remark}", number(count));
        }
        sentence
    }

    fn explain_stop(&self, again: bool) {
        let Some(next) = self.next_line else { return };
        let (imported, total) = (number(self.imported), counted(self.total, "message"));
        note(&format!("Stopped after {imported} of {total}: those before line {next} are stored."));
        match self.unknown_until_line {
            Some(last) if !again => note(&format!(
                "Lines {next} to {last} may or may not be stored, and later ones are not. \
                 --from-line {next} goes on, and within the topic's dedup window repeats none."
            )),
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
