//! One seed's story: faults under load, then healing, a drain, and the check of the history.

use std::sync::Arc;

use laterq_core::*;
use laterq_testkit::history::{Ending, Event, GroupEnding, History, Outcome, Violations};
use laterq_testkit::{ManualClock, all_pages};
use parking_lot::Mutex;

use super::Totals;
use super::clients::{self, Clients, GROUPS, TICK_MS, TOPIC, YEAR_MS};
use super::disk::SimulatedDisk;
use super::process::{Process, Work};
use crate::Options;
use crate::queue::HORIZON_MS;

const START: Millis = 1_800_000_000_000;

pub(super) struct World {
    pub disk: SimulatedDisk,
    pub clients: Arc<Mutex<Clients>>,
    pub history: History,
    pub options: Options,
    pub clock: Arc<ManualClock>,
    groups: &'static [&'static str],
    retention_ms: i64,
    tenant_concurrency: Option<u32>,
}

impl World {
    /// Seeds this thread's random numbers, which the store draws from too.
    pub fn new(seed: u64) -> Self {
        fastrand::seed(seed);
        let clock = Arc::new(ManualClock::new(START));
        let history = History::new(clock.clone());
        let groups = [&GROUPS[..1], &GROUPS[1..], &GROUPS[..]][fastrand::usize(..3)];
        let mut options = Options::new("simulated");
        options.clock = clock.clone();
        options.memtable_bytes = [300, 1_000, 2_000, 4_000, 16_000][fastrand::usize(..5)];
        // With the least, only two leases fit in memory.
        options.memory_bytes = [8 << 10, 1 << 30][fastrand::usize(..2)];
        let clients = Arc::new(Mutex::new(Clients::new(history.clone(), groups)));
        let retention_ms = [0, 3 * TICK_MS, 100 * YEAR_MS][fastrand::usize(..3)];
        let tenant_concurrency = (clients.lock().has_lanes && fastrand::bool()).then_some(2);
        let disk = SimulatedDisk::default();
        Self { disk, clients, history, options, clock, groups, retention_ms, tenant_concurrency }
    }

    pub fn run(&self) -> Result<Totals, Violations> {
        // Each seed does without some kinds of fault, so that the others get further.
        let [fails_syncs, fills_disk, steps_back] = [(); 3].map(|()| fastrand::u8(..3) == 0);
        self.maybe_doom(12);
        let mut process = self.set_up();
        process.overlap_work();
        for _ in 0..[30, 50, 70, 200][fastrand::usize(..4)] {
            match fastrand::u8(..100) {
                0..45 => process.serve(),
                45..65 => process.work(Work::Log),
                65..75 => process.work(Work::Flush),
                75..80 => process.work(Work::Merge),
                80..88 => self.step_clock(fastrand::i64(0..4) * TICK_MS),
                88 => self.step_clock([TICK_MS, 30 * 86_400_000][fastrand::usize(..2)]),
                89 if steps_back => self.step_back(),
                90 if steps_back => {
                    process.serve();
                    self.step_back();
                    process = self.restart(process);
                }
                91 => process.rotate(),
                92 | 93 => _ = process.wait_for(process.store.upkeep()),
                94 if fastrand::bool() => self.clients.lock().abandon(1),
                94 => process = self.restart(process),
                95 | 96 => self.disk.state().dies_in = Some(fastrand::u32(..40)),
                97 if fails_syncs => self.disk.state().fails_sync_in = Some(fastrand::u32(..12)),
                98 | 99 if fills_disk => self.fill_or_free_disk(),
                _ => process.serve(),
            }
            if process.has_stopped() {
                self.check_refusals(&process);
                process = self.restart(process);
            }
        }
        let (totals, process) = self.finish(process)?;
        if !fills_disk && fastrand::u8(..4) == 0 {
            check_histories(&process);
        }
        Ok(totals)
    }

    /// Starts the store with its topic and groups, however often it dies on the way.
    pub fn set_up(&self) -> Arc<Process> {
        loop {
            let process = self.boot();
            let put = process.wait_for(self.declare(&*process.store));
            if !process.has_stopped() {
                put.unwrap();
                return process;
            }
            drop(process);
            self.revive();
        }
    }

    pub async fn declare(&self, store: &dyn Store) -> Result<()> {
        store.put_topic(TOPIC, self.topic_settings()).await?;
        for group in self.groups {
            store.put_group(TOPIC, group, group_settings(group, self.tenant_concurrency)).await?;
        }
        Ok(())
    }

    /// Ends the faults, and judges the store.
    pub fn finish(&self, mut process: Arc<Process>) -> Result<(Totals, Arc<Process>), Violations> {
        if fastrand::u8(..4) == 0 {
            process = self.restart(process);
        }
        let mut disk = self.disk.state();
        (disk.dies_in, disk.fails_sync_in, disk.capacity, disk.meanwhile) = Default::default();
        drop(disk);
        Ok((self.judge(&process)?, process))
    }

    /// Demands that the store serves, drains, and has kept its promises.
    pub fn judge(&self, process: &Process) -> Result<Totals, Violations> {
        process.work_all();
        process.finish_calls();
        let messages = vec![self.clients.lock().message(self.now())];
        let published = process.call(Event::Publish { messages, outcome: Outcome::Unknown });
        let is_healed = matches!(published, Event::Publish { outcome: Outcome::Succeeded(_), .. });
        assert!(is_healed, "the healed store does not publish: {published:?}");

        self.step_clock(START + 2 * YEAR_MS - self.now());
        self.groups.iter().for_each(|group| _ = drain(process, group));
        let summary =
            self.history.check(&process.wait_for(self.ending(&*process.store)).unwrap())?;
        let mut totals = self.disk.state().totals.clone();
        totals.add("seeds", 1);
        totals.add("calls that succeeded", summary.succeeded_calls);
        totals.add("calls that failed", summary.failed_calls);
        totals.add("calls with an unknown outcome", summary.unknown_calls);
        totals.add("messages", summary.messages);
        totals.add("deliveries", summary.deliveries);
        Ok(totals)
    }

    pub fn now(&self) -> Millis {
        self.clock.now().millis()
    }

    /// Kills the process, if it has not died, and starts the next.
    pub fn restart(&self, process: Arc<Process>) -> Arc<Process> {
        self.clients.lock().abandon(usize::MAX);
        let started = self.history.start();
        drop(process);
        self.pass_horizon();
        self.revive();
        let process = self.boot();
        self.history.record(started, Event::Restart);
        process.overlap_work();
        process
    }

    fn boot(&self) -> Arc<Process> {
        loop {
            let started = Process::start(&self.disk, &self.options, &self.clients);
            let mut disk = self.disk.state();
            match started {
                _ if disk.is_dead => disk.totals.add("deaths in a recovery", 1),
                Ok(process) if !disk.has_failed_sync => return process,
                Ok(_) => panic!("recovery went on after a failed sync"),
                Err(_) if disk.has_failed_sync => {}
                Err(fault) if fault.is_disk_full() => disk.capacity = None,
                Err(fault) => panic!("recovery failed: {fault}"),
            }
            drop(disk);
            self.revive();
        }
    }

    /// What comes between two processes.
    fn revive(&self) {
        let mut disk = self.disk.state();
        (disk.is_dead, disk.has_failed_sync, disk.dies_in, disk.meanwhile) = Default::default();
        if fastrand::u8(..3) == 0 {
            disk.totals.add("kills with the page cache kept", 1);
        } else {
            disk.totals.add("power losses", 1);
            disk.lose_power();
        }
        drop(disk);
        self.maybe_doom(8);
    }

    fn maybe_doom(&self, within_changes: u32) {
        if fastrand::u8(..4) == 0 {
            self.disk.state().dies_in = Some(fastrand::u32(..within_changes));
        }
    }

    /// After a failed sync, the store confirms nothing more and says that it is unwell.
    fn check_refusals(&self, process: &Process) {
        let mut disk = self.disk.state();
        if disk.is_dead {
            return;
        }
        (disk.dies_in, disk.meanwhile) = (None, None);
        drop(disk);
        let messages = vec![self.clients.lock().message(self.now())];
        let published = process.call(Event::Publish { messages, outcome: Outcome::Unknown });
        assert!(!matches!(published, Event::Publish { outcome: Outcome::Succeeded(_), .. }));
        assert!(process.wait_for(process.store.health()).is_err(), "healthy after a failed sync");
    }

    fn fill_or_free_disk(&self) {
        let mut disk = self.disk.state();
        let room = [0, 100, 3_000, 300_000][fastrand::usize(..4)];
        disk.capacity = disk.capacity.is_none().then(|| disk.used() + room);
    }

    fn step_back(&self) {
        self.pass_horizon();
        self.disk.state().totals.add("clock steps back", 1);
        let to_start = START - self.now();
        self.step_clock([-TICK_MS, -5 * TICK_MS, to_start][fastrand::usize(..3)]);
    }

    /// After a crash the store takes all up to its horizon for too late, and the checker goes by the
    /// clock. A real start waits for the same reason.
    fn pass_horizon(&self) {
        self.step_clock(HORIZON_MS);
    }

    fn topic_settings(&self) -> TopicSettings {
        TopicSettings {
            retention_ms: self.retention_ms,
            dedup_window_ms: 100 * YEAR_MS,
            transfer: None,
        }
    }

    pub fn step_clock(&self, by_ms: i64) {
        self.clock.advance(by_ms);
        self.history.note_clock();
    }

    async fn ending(&self, store: &dyn Store) -> Result<Ending> {
        let info = store.topic(TOPIC).await?;
        let filter = MessageFilter { state: Some(MessageState::Scheduled), ..Default::default() };
        let listed =
            all_pages(100, async |page| store.messages(TOPIC, &filter, page).await).await?;
        let scheduled_messages = listed.into_iter().map(|listed| listed.message).collect();
        let mut groups = Vec::new();
        for GroupInfo { name, settings, counts, .. } in info.groups {
            let all = DeadFilter::default();
            let dead =
                all_pages(100, async |page| store.dead_letters(TOPIC, &name, &all, page).await);
            let dead_letters = dead.await?.into_iter().map(|letter| letter.message).collect();
            let GroupSettings { ordered, tenant_concurrency, .. } = settings;
            groups.push(GroupEnding { name, ordered, tenant_concurrency, counts, dead_letters });
        }
        assert_eq!(groups.len(), self.groups.len(), "a group is gone");
        Ok(Ending { scheduled: info.scheduled, scheduled_messages, groups, looked_up: Vec::new() })
    }
}

/// Receives and acks until nothing is ready, and counts the messages. Every call must succeed.
pub(super) fn drain(process: &Process, group: &str) -> usize {
    let mut drained = 0;
    loop {
        let received = process.call(clients::receive(group));
        let Event::Receive { outcome: Outcome::Succeeded(deliveries), .. } = received else {
            panic!("a receive failed during a drain");
        };
        if deliveries.is_empty() {
            return drained;
        }
        drained += deliveries.len();
        assert!(drained < 100_000, "the drain never ends");
        let receipts = deliveries.into_iter().map(|delivery| delivery.receipt).collect();
        let acked = process.call(clients::settle(group, receipts, Settlement::Ack));
        let is_confirmed = matches!(acked, Event::Settle { outcome: Outcome::Succeeded(_), .. });
        assert!(is_confirmed, "an ack failed during a drain");
    }
}

/// After a drain, each group's last event tells how it has ended with a message.
fn check_histories(process: &Process) {
    let due = MessageFilter { state: Some(MessageState::Due), ..Default::default() };
    let listed = all_pages(100, async |page| process.store.messages(TOPIC, &due, page).await);
    for Listed { message, .. } in process.wait_for(listed).unwrap() {
        let traced = process.wait_for(process.store.message(TOPIC, &message.id)).unwrap();
        for GroupTrace { name, state, outcome, .. } in &traced.groups {
            let last = traced.events.iter().rfind(|event| event.group.as_ref() == Some(name));
            let ending = match state {
                DeliveryState::Dead => (None, Some(EventKind::Dead)),
                _ => (Some(laterq_core::Outcome::Acked), Some(EventKind::Acked)),
            };
            assert_eq!((*outcome, last.map(|event| event.kind)), ending, "{traced:?}");
        }
    }
}

fn group_settings(group: &str, tenant_concurrency: Option<u32>) -> GroupSettings {
    GroupSettings {
        lease_ms: 5 * TICK_MS,
        max_attempts: 4,
        backoff_ms: vec![0, 2 * TICK_MS],
        ordered: group == "ordered",
        tenant_concurrency,
        ..Default::default()
    }
}
