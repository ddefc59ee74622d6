//! The workloads, each as a sequence of phases. `checkout` has a module of its own.

use std::ops::Range;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use futures_util::future::try_join;

use crate::generator::{Mark, Run};
use crate::produce::PHASE_LIMIT;
use crate::{Generator, Latency, Measurement, Queue, Workload, checkout};

/// `publish`, `single` and `lateness` stop publishing after this long.
const TIME_LIMIT: Duration = Duration::from_secs(30);
const PUBLISH_DELAYS_MS: Range<i64> = 600_000..30 * 86_400_000;
const LATENESS_DELAYS_MS: Range<i64> = 1000..5001;
const LATENESS_INTERVAL: Duration = Duration::from_micros(500);
const PILOT_MESSAGES: u64 = 50_000;
const FIRST_MESSAGES: u64 = 1_000_000;
const DELAY_ATTEMPTS: u32 = 6;

pub async fn run<Q: Queue>(generator: &Generator<'_, Q>) -> Result<Measurement> {
    match generator.plan.workload {
        Workload::Publish | Workload::Single => publish(generator).await,
        Workload::Burst => with_ample_delay(generator, burst).await,
        Workload::Orders => with_ample_delay(generator, orders).await,
        Workload::Checkout => checkout::run(generator).await,
        Workload::Lateness => lateness(generator).await,
        Workload::Backlog => backlog(generator).await,
    }
}

async fn publish<Q: Queue>(generator: &Generator<'_, Q>) -> Result<Measurement> {
    let run = generator.start(0).await?;
    let mut connections = run.connect_all().await?;
    let start = run.mark()?;
    let due_ms = |now_ms| now_ms + fastrand::i64(PUBLISH_DELAYS_MS);
    let deadline = start.at + TIME_LIMIT;
    let published = run.publish(&mut connections, 0..run.plan.messages, deadline, due_ms).await?;
    let end = run.mark()?;
    run.sweep(&mut connections[0]).await?;
    run.measure(published, end.at - start.at, [start, end]).await
}

async fn backlog<Q: Queue>(generator: &Generator<'_, Q>) -> Result<Measurement> {
    let run = generator.start(0).await?;
    let mut connections = run.connect_all().await?;
    let start = run.mark()?;
    let messages = run.plan.messages;
    let mut fill = async |part: Range<u64>| {
        let (count, started) = (part.end - part.start, Instant::now());
        run.fill(&mut connections, part).await?;
        anyhow::Ok(count as f64 / started.elapsed().as_secs_f64())
    };
    let (mut first_per_second, mut last_per_second) = (None, None);
    if messages >= 2 * FIRST_MESSAGES {
        let last_tenth = messages - messages / 10;
        first_per_second = Some(fill(0..FIRST_MESSAGES).await?);
        fill(FIRST_MESSAGES..last_tenth).await?;
        last_per_second = Some(fill(last_tenth..messages).await?);
    } else {
        fill(0..messages).await?;
    }
    let end = run.mark()?;
    run.sweep(&mut connections[0]).await?;
    let measured = run.measure(messages, end.at - start.at, [start, end]).await?;
    Ok(Measurement { first_per_second, last_per_second, ..measured })
}

/// Timed from the due time to the last ack. `None` if publishing lasted until the due time.
async fn burst<Q: Queue>(run: &Run<'_, Q>, delay_ms: i64) -> Result<Option<Measurement>> {
    let messages = run.plan.messages;
    let mut connections = run.connect_all().await?;
    let due_ms = run.now_ms() + delay_ms;
    let due = run.instant_of(due_ms);
    let published = run.publish(&mut connections, 0..messages, due, |_| due_ms).await?;
    if published < messages || Instant::now() >= due {
        return Ok(None);
    }
    let at_due_time = async {
        tokio::time::sleep_until(due.into()).await;
        Ok(Mark { at: due, ..run.mark()? })
    };
    let (start, end) = try_join(at_due_time, run.drain(&mut connections)).await?;
    run.sweep(&mut connections[0]).await?;
    run.measure(messages, end.at - start.at, [start, end]).await.map(Some)
}

/// Timed over publishing, cancelling and draining, without the wait for the last due time. The
/// server's CPU counts during that wait too. `None` if a cancel could have been too late.
async fn orders<Q: Queue>(run: &Run<'_, Q>, delay_ms: i64) -> Result<Option<Measurement>> {
    let messages = run.plan.messages;
    let paid: Vec<u64> = (0..messages).filter(|index| index % 5 != 0).collect();
    let mut connections = run.connect_all().await?;
    let start = run.mark()?;
    let first_due = run.instant_of(run.now_ms() + delay_ms);
    let due_ms = |now_ms| now_ms + delay_ms;
    let published = run.publish(&mut connections, 0..messages, first_due, due_ms).await?;
    if published < messages || !run.cancel(&mut connections, &paid).await? {
        return Ok(None);
    }
    let producing = start.at.elapsed();
    // Shows early deliveries. Past the first due time it would do some of the timed work.
    if Instant::now() + Duration::from_millis(100) < first_due {
        run.sweep(&mut connections[0]).await?;
    }
    let last_due = run.instant_of(run.ledger.borrow().last_due_ms);
    tokio::time::sleep_until(last_due.into()).await;
    let draining = Instant::now();
    let end = run.drain(&mut connections).await?;
    run.sweep(&mut connections[0]).await?;
    run.measure(messages, producing + (end.at - draining), [start, end]).await.map(Some)
}

async fn lateness<Q: Queue>(generator: &Generator<'_, Q>) -> Result<Measurement> {
    let most = (TIME_LIMIT.as_micros() / LATENESS_INTERVAL.as_micros()) as u64;
    let messages = generator.plan.messages.min(most);
    let run = generator.start(messages).await?;
    let mut producers = run.connect_all().await?;
    run.fill(&mut producers, 0..run.plan.backlog).await?;
    let mut consumers = [run.connect().await?, run.connect().await?];
    let start = run.mark()?;
    let publish = run.publish_steadily(&mut producers, LATENESS_INTERVAL, LATENESS_DELAYS_MS);
    let ((), samples_us) = try_join(publish, run.drain_punctually(&mut consumers)).await?;
    let end = run.mark()?;
    run.sweep(&mut consumers[0]).await?;
    let measured = run.measure(messages, end.at - start.at, [start, end]).await?;
    Ok(Measurement { per_second: None, lateness: Latency::of(samples_us), ..measured })
}

/// Runs a workload whose producers must finish before anything falls due. The delay is first
/// guessed from a short pilot; a run for which it proves too short is thrown away.
async fn with_ample_delay<Q: Queue>(
    generator: &Generator<'_, Q>,
    workload: impl AsyncFn(&Run<'_, Q>, i64) -> Result<Option<Measurement>>,
) -> Result<Measurement> {
    let messages = generator.plan.messages;
    let pilot_messages = messages.min(PILOT_MESSAGES);
    let pilot = generator.start(0).await?;
    let mut connections = pilot.connect_all().await?;
    let started = Instant::now();
    pilot.fill(&mut connections, 0..pilot_messages).await?;
    let publishing = started.elapsed().mul_f64(messages as f64 / pilot_messages as f64);
    drop(connections);

    let ample = publishing * 2 + Duration::from_secs(1);
    let delays = (0..DELAY_ATTEMPTS).map(|attempt| ample * (1 << attempt));
    for delay in delays.take_while(|&delay| delay <= PHASE_LIMIT) {
        let run = generator.start(messages).await?;
        if let Some(measurement) = workload(&run, delay.as_millis() as i64).await? {
            return Ok(measurement);
        }
        eprintln!("a delay of {delay:.1?} was too short for the producers; doubling it");
    }
    bail!("the server is too slow for {messages} messages: ask for fewer")
}
