//! `recv`: a consumer that acks only what it has printed, or what its command has handled.

use std::cell::Cell;
use std::io::IsTerminal;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use anyhow::Result;
use clap::Args;
use laterq_client::{Client, Delivery, Error, Group, Nack, Receive, Settled};
use tokio::time::sleep;

use super::exec;
use crate::arguments::{GroupName, duration_ms};
use crate::exit::{Exit, describe};
use crate::output::text::{self, counted, or_dash};
use crate::output::{self, Output, note};
use crate::signals::Signals;

const BATCH: u64 = 100;
const LONGEST_POLL: Duration = Duration::from_secs(20);
/// With `--wait`, how long a server that has answered before may fail, as during a restart.
const PATIENCE: Duration = Duration::from_secs(60);
const SECOND: Duration = Duration::from_secs(1);
const SHORTEST_PAUSE: Duration = Duration::from_millis(500);

#[derive(Args)]
pub struct RecvArgs {
    #[command(flatten)]
    name: GroupName,
    /// Stop after this many messages; without it, go on until interrupted
    #[arg(long, short = 'n', value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    count: Option<u64>,
    /// Stop once nothing has come for this long; 0s takes only what is due already
    #[arg(long, value_name = "DURATION", value_parser = duration_ms)]
    wait: Option<i64>,
    /// Run this shell command for each message, with the body on stdin; its failure is a nack
    ///
    /// It gets the variables LATERQ_TOPIC, LATERQ_GROUP, LATERQ_ID, LATERQ_KEY, LATERQ_TAG,
    /// LATERQ_ORDER_KEY, LATERQ_TENANT, LATERQ_PRIORITY, LATERQ_ATTEMPT, LATERQ_DUE_AT and
    /// LATERQ_HEADERS (a JSON object).
    #[arg(long, value_name = "CMD", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    exec: Option<String>,
}

impl RecvArgs {
    pub async fn run(self, client: &Client, out: Output) -> Result<()> {
        // A server that was never there is reported at once; only later is it waited for.
        client.alive().await?;
        let wait = self.wait.map(|millis| Duration::from_millis(millis.max(0).unsigned_abs()));
        let consumer = Consumer { group: self.name.on(client), signals: Signals::catch()?, wait };
        let mut handled = 0;
        while self.count != Some(handled) {
            let left = self.count.map_or(BATCH, |count| count - handled);
            let max = if self.exec.is_some() { 1 } else { left.min(BATCH) };
            let batch = tokio::select! {
                biased;
                () = consumer.signals.reach(1) => return Ok(()),
                batch = consumer.receive(max as usize, handled == 0) => batch?,
            };
            handled += batch.len() as u64;
            match (&self.exec, batch.first()) {
                (_, None) => return self.verdict_after_waiting(handled),
                (Some(script), Some(delivery)) => {
                    consumer.execute(script, &self.name.group, delivery).await?;
                }
                (None, Some(_)) => consumer.print(batch, out).await?,
            }
        }
        Ok(())
    }

    fn verdict_after_waiting(&self, handled: u64) -> Result<()> {
        let Some(count) = self.count else { return Ok(()) };
        let wanted = counted(count, "message");
        Err(Exit::WaitedInVain.because(format!("--wait ran out after {handled} of {wanted}")))
    }
}

struct Consumer {
    group: Group,
    signals: Signals,
    wait: Option<Duration>,
}

impl Consumer {
    /// Empty only once `wait` has passed.
    async fn receive(&self, max: usize, is_first: bool) -> Result<Vec<Delivery>> {
        let started = Instant::now();
        let left = || self.wait.map_or(LONGEST_POLL, |wait| wait.saturating_sub(started.elapsed()));
        // The first request does not wait, so that only a refusal of the arguments ends the command.
        let is_first = Cell::new(is_first);
        let may_pass = |error: &Error| !(is_first.replace(false) && error.is_refusal());
        loop {
            let wait = || if is_first.get() { Duration::ZERO } else { left().min(LONGEST_POLL) };
            let poll = || self.group.receive(Receive::new().max(max).wait(wait()));
            let batch = self.persist(may_pass, poll).await?;
            is_first.set(false);
            if !batch.is_empty() || left().is_zero() {
                return Ok(batch);
            }
        }
    }

    async fn print(&self, batch: Vec<Delivery>, out: Output) -> Result<()> {
        let receipts: Vec<_> = batch.iter().map(|delivery| delivery.receipt.clone()).collect();
        let printed = Arc::new(AtomicUsize::new(0));
        let counter = Arc::clone(&printed);
        let printing = tokio::task::spawn_blocking(move || {
            batch.iter().try_for_each(|delivery| {
                print_delivery(delivery, out)?;
                counter.fetch_add(1, Ordering::Release);
                anyhow::Ok(())
            })
        });
        let stuck_at_stop = async {
            self.signals.reach(1).await;
            sleep(SECOND).await;
        };
        // What is on its way out cannot be taken back, so printing goes on past a timeout.
        let keeping = async {
            self.keep_leases(&receipts).await;
            std::future::pending().await
        };
        let outcome = tokio::select! {
            outcome = printing => outcome?,
            () = stuck_at_stop => Ok(()),
            never = keeping => never,
        };
        let (printed, unprinted) = receipts.split_at(printed.load(Ordering::Acquire));
        if !printed.is_empty() {
            self.settle(|| self.group.ack(printed)).await?;
        }
        if !unprinted.is_empty() {
            self.hand_back(unprinted).await?;
        }
        outcome
    }

    /// A first signal lets the command finish, and a second kills it.
    async fn execute(&self, script: &str, group: &str, delivery: &Delivery) -> Result<()> {
        let receipts = std::slice::from_ref(&delivery.receipt);
        let outcome = tokio::select! {
            outcome = exec::run(script, group, delivery) => Some(outcome),
            () = self.signals.reach(2) => None,
            () = self.keep_leases(receipts) => {
                let Delivery { id, attempt, .. } = delivery;
                note(&format!("Killed the command for {id}, attempt {attempt}: it is past the group's timeout"));
                return Ok(());
            }
        };
        match outcome {
            None => self.hand_back(receipts).await?,
            Some(Ok(())) => self.settle(|| self.group.ack(receipts)).await?,
            Some(Err(cause)) => {
                let error = format!("the command failed ({cause})");
                note(&format!("Nacked {}, attempt {}: {error}", delivery.id, delivery.attempt));
                self.settle(|| self.group.nack(receipts, Nack::new().error(&error))).await?;
            }
        }
        Ok(())
    }

    /// Extends the leases for as long as it is polled. Quick work costs no request.
    ///
    /// It returns only once the attempts are known to be past their group's `timeout`.
    async fn keep_leases(&self, receipts: &[String]) {
        let started = Instant::now();
        sleep(Duration::from_millis(100)).await;
        let info = self.group.info().await.ok();
        let span =
            |text: &String| Some(Duration::from_millis(duration_ms(text).ok()?.unsigned_abs()));
        let lease = info.as_ref().and_then(|info| span(&info.lease)).unwrap_or(30 * SECOND);
        let timeout = info.and_then(|info| span(&info.timeout?));
        // A failure shows when the delivery is settled.
        loop {
            let pause = match self.group.extend(receipts, lease).await {
                Ok(Settled { done: 0, .. }) => break,
                Ok(_) => lease.min(timeout.unwrap_or(lease)) / 3,
                Err(error) => error.retry_after().max(SHORTEST_PAUSE.min(lease / 3)),
            };
            sleep(pause).await;
        }
        // A restart or a move of the topic ends extensions too, and earlier.
        sleep(timeout.map_or(Duration::MAX, |it| it.saturating_sub(started.elapsed()))).await;
    }

    /// A snooze, unlike a nack or an ended lease, spends no attempt.
    async fn hand_back(&self, receipts: &[String]) -> Result<()> {
        self.group.snooze(receipts, Duration::ZERO).await?;
        Ok(())
    }

    async fn settle<F>(&self, call: impl Fn() -> F) -> Result<()>
    where
        F: Future<Output = laterq_client::Result<Settled>>,
    {
        match self.persist(Error::may_pass, call).await {
            Ok(Settled { stale, .. }) if stale.is_empty() => {}
            Ok(Settled { stale, .. }) => {
                let stale = counted(stale.len() as u64, "message");
                note(&format!("The lease on {stale} was lost before the end; expect a repeat."));
            }
            // The leases went with the group, and the next receive waits for it.
            Err(error) if error.is_not_found() => note(&describe(&error)),
            Err(error) => return Err(error.into()),
        }
        Ok(())
    }

    async fn persist<T, F>(
        &self,
        may_pass: impl Fn(&Error) -> bool,
        call: impl Fn() -> F,
    ) -> laterq_client::Result<T>
    where
        F: Future<Output = laterq_client::Result<T>>,
    {
        let (mut failing_since, mut told) = (None, String::new());
        loop {
            let error = match call().await {
                Err(error) if may_pass(&error) && !self.signals.any() => error,
                result => return result,
            };
            let failing_for = failing_since.get_or_insert_with(Instant::now).elapsed();
            if self.wait.is_some() && failing_for + error.retry_after() > PATIENCE {
                return Err(error);
            }
            if told != describe(&error) {
                told = describe(&error);
                note(&format!("{told}; trying again"));
            }
            tokio::select! {
                () = sleep(error.retry_after().max(SHORTEST_PAUSE)) => {}
                () = self.signals.reach(1) => {}
            }
        }
    }
}

fn print_delivery(delivery: &Delivery, out: Output) -> Result<()> {
    out.report(delivery, |Delivery { due_at, key, tag, body, body_base64, .. }| {
        let body = text::body(body.as_deref(), body_base64.as_deref());
        if !std::io::stdout().is_terminal() {
            return output::line(&body);
        }
        let (key, tag) = (or_dash(key.as_ref()), or_dash(tag.as_ref()));
        output::line(&format!("{due_at}  {key}  {tag}  {body}"))
    })
}
