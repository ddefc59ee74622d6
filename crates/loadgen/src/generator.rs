//! The generator, and the state that the tasks of one run share.

use std::cell::RefCell;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use futures_util::future::try_join_all;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::ledger::Ledger;
use crate::{Bodies, Key, Measurement, Plan, QueryTime, Queue, Workload, unix_micros, workloads};

/// Each followed message takes 16 bytes here.
const MAX_FOLLOWED: u64 = 100_000_000;
const QUERIED_KEYS: u64 = 1000;

/// Runs a workload on topics of its own. Use it on a current-thread runtime.
pub struct Generator<'a, Q> {
    pub(crate) queue: &'a Q,
    pub(crate) plan: Plan,
    pub(crate) bodies: Bodies,
    server_cpu: Option<&'a dyn Fn() -> Result<Duration>>,
    pub(crate) rest: Option<&'a dyn Fn() -> Result<()>>,
    /// From just before its creation until it is deleted.
    topic: RefCell<Option<String>>,
}

impl<'a, Q: Queue> Generator<'a, Q> {
    pub fn new(queue: &'a Q, plan: Plan) -> Self {
        let bodies = Bodies::new(plan.body_bytes);
        Self { queue, plan, bodies, server_cpu: None, rest: None, topic: RefCell::default() }
    }

    /// Also measures CPU per message, with `read` giving the server's CPU time so far.
    pub fn with_server_cpu(self, read: &'a dyn Fn() -> Result<Duration>) -> Self {
        Self { server_cpu: Some(read), ..self }
    }

    /// After the fill of `checkout`, calls `rest` to wait for the server's background work.
    pub fn with_rest(self, rest: &'a dyn Fn() -> Result<()>) -> Self {
        Self { rest: Some(rest), ..self }
    }

    /// Runs the plan. Its topic stays until [`clean_up`](Self::clean_up), also after an error.
    pub async fn run(&self) -> Result<Measurement> {
        let Plan { workload, messages, connections, batch, .. } = self.plan;
        ensure!(
            messages > 0 && connections > 0 && batch > 0,
            "messages, connections and batch must each be at least 1"
        );
        ensure!(
            messages <= MAX_FOLLOWED || !matches!(workload, Workload::Burst | Workload::Orders),
            "{workload} takes at most {MAX_FOLLOWED} messages"
        );
        workloads::run(self).await.with_context(|| format!("the {workload} workload failed"))
    }

    /// The topic of the last run.
    pub fn topic(&self) -> Result<String> {
        self.topic.borrow().clone().context("no workload has run")
    }

    /// Times look-ups in the topic that `backlog` has filled, and cancels some of its messages.
    pub async fn time_queries(&self) -> Result<Vec<QueryTime>> {
        self.queue.time_queries(&self.topic()?, &self.queried_keys(0)).await
    }

    /// Times the cancels of as many other messages, if the backlog has any.
    pub async fn time_more_cancels(&self) -> Result<Option<QueryTime>> {
        let keys = self.queried_keys(1);
        if keys.is_empty() {
            return Ok(None);
        }
        let mut connection = self.queue.connect(&self.topic()?).await?;
        QueryTime::of_cancels(&mut connection, &keys).await.map(Some)
    }

    /// Deletes the generator's topic.
    pub async fn clean_up(&self) -> Result<()> {
        let Ok(topic) = self.topic() else { return Ok(()) };
        let deleted = self.queue.delete(&topic).await;
        deleted.with_context(|| format!("the topic {topic} could not be deleted"))?;
        self.topic.take();
        Ok(())
    }

    /// Starts over on a new topic, following `followed` messages one by one.
    pub(crate) async fn start(&self, followed: u64) -> Result<Run<'_, Q>> {
        self.clean_up().await?;
        let clock_offset_us = self.queue.clock_offset_us().await?;
        let topic = format!("bench-{}-{:016x}", self.plan.workload, fastrand::u64(..));
        self.topic.replace(Some(topic.clone()));
        self.queue.create(&topic).await?;
        let ledger = RefCell::new(Ledger::new(&self.bodies, followed));
        Ok(Run { generator: self, plan: &self.plan, topic, ledger, clock_offset_us })
    }

    /// Works on the topic of another generator's run, with an open-ended ledger.
    pub(crate) fn join(&self, other: &Run<'_, Q>) -> Run<'_, Q> {
        let (topic, clock_offset_us) = (other.topic.clone(), other.clock_offset_us);
        let ledger = RefCell::new(Ledger::open_ended(&self.bodies));
        Run { generator: self, plan: &self.plan, topic, ledger, clock_offset_us }
    }

    /// Spread over the whole backlog, in random order. `first` is 0 or 1, and the two share no key.
    fn queried_keys(&self, first: u64) -> Vec<Key> {
        let step = self.plan.messages.div_ceil(QUERIED_KEYS).max(2) as usize;
        let mut keys: Vec<_> = (first..self.plan.messages).step_by(step).map(Key::of).collect();
        fastrand::Rng::with_seed(1).shuffle(&mut keys);
        keys
    }
}

/// One topic, and the account of its messages.
pub(crate) struct Run<'a, Q> {
    pub generator: &'a Generator<'a, Q>,
    pub plan: &'a Plan,
    pub topic: String,
    pub ledger: RefCell<Ledger<'a>>,
    clock_offset_us: i64,
}

/// A moment, on the clock and in the server's CPU time.
#[derive(Clone, Copy)]
pub(crate) struct Mark {
    pub at: Instant,
    pub server_cpu: Option<Duration>,
}

impl<Q: Queue> Run<'_, Q> {
    /// The server's time.
    pub fn now_us(&self) -> i64 {
        unix_micros() + self.clock_offset_us
    }

    pub fn now_ms(&self) -> i64 {
        self.now_us() / 1000
    }

    /// When the server's clock shows `at_ms`, or now if it has already.
    pub fn instant_of(&self, at_ms: i64) -> Instant {
        let ahead_us = (at_ms * 1000 - self.now_us()).max(0);
        Instant::now() + Duration::from_micros(ahead_us as u64)
    }

    pub fn mark(&self) -> Result<Mark> {
        let server_cpu = self.generator.server_cpu.map(|read| read()).transpose()?;
        Ok(Mark { at: Instant::now(), server_cpu })
    }

    pub async fn connect(&self) -> Result<Q::Connection> {
        self.generator.queue.connect(&self.topic).await
    }

    pub async fn connect_all(&self) -> Result<Vec<Q::Connection>> {
        try_join_all((0..self.plan.connections).map(|_| self.connect())).await
    }

    /// A bar on stderr, if that is a terminal.
    pub fn progress(&self, activity: &'static str, total: u64) -> ProgressBar {
        let style = ProgressStyle::with_template("{msg:10} {wide_bar} {human_pos}/{human_len}")
            .unwrap_or_else(|_| ProgressStyle::default_bar());
        let bar = ProgressBar::new(total).with_style(style).with_message(activity);
        bar.with_finish(ProgressFinish::AndClear)
    }

    /// Closes the account. The run was `busy` with `messages` between two marks.
    pub async fn measure(
        &self,
        messages: u64,
        busy: Duration,
        [start, end]: [Mark; 2],
    ) -> Result<Measurement> {
        let scheduled = self.generator.queue.scheduled(&self.topic).await?;
        let ledger = self.ledger.borrow();
        let mut faults = ledger.faults;
        faults.lost += ledger.outstanding;
        let far_off = ledger.far_off.end - ledger.far_off.start;
        faults.add_miscount(far_off, scheduled + ledger.far_off_delivered);
        let Ledger { delivered, acked, .. } = *ledger;
        ensure!(acked >= delivered, "the server accepted only {acked} of {delivered} acks");
        let cpu =
            end.server_cpu.zip(start.server_cpu).map(|(end, start)| end.saturating_sub(start));
        Ok(Measurement {
            workload: self.plan.workload,
            messages,
            seconds: busy.as_secs_f64(),
            per_second: Some(messages as f64 / busy.as_secs_f64()),
            first_per_second: None,
            last_per_second: None,
            server_cpu_us_per_message: cpu.map(|cpu| cpu.as_secs_f64() * 1e6 / messages as f64),
            lateness: None,
            queries: Vec::new(),
            late_cancels: None,
            faults,
        })
    }
}
