//! The engine's life: starting, following the store's wakes, upkeep, and stopping.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use laterq_api::MoveClock;
use laterq_core::{Error, Health, Limits, Millis, Now, Result, Store, Wake};
use laterq_schedules::Schedules;
use tokio::sync::{Semaphore, broadcast};
use tokio::task::JoinSet;

use crate::alarm::{Alarm, Timers};
use crate::polls::Polls;
use crate::telemetry::Telemetry;
use crate::turns::Turns;
use crate::{Budget, Capacity, WebhookHost, validate};

const UPKEEP_RETRY_MS: i64 = 5_000;
const SETTINGS_CHANGES_KEPT: usize = 1024;

#[derive(Debug, Clone)]
pub struct Settings {
    pub limits: Limits,
    pub capacity: Capacity,
    /// Whether publishing and receiving create the topics and groups that they name.
    pub auto_create: bool,
    /// The only hosts that a webhook may call.
    pub webhook_hosts: Vec<WebhookHost>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            limits: Limits::default(),
            capacity: Capacity::default(),
            auto_create: true,
            webhook_hosts: Vec::new(),
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum SettingsChange {
    /// A group was PUT or deleted, or (`None`) its whole topic was deleted.
    Changed { topic: String, group: Option<String> },
    /// Changes may have been missed.
    Everything,
}

/// The broker's operations on one store. Clones share it.
#[derive(Clone)]
pub struct Engine(pub(crate) Arc<Shared>);

impl Engine {
    /// Starts schedules and upkeep on the current tokio runtime. They run until [`Engine::close`].
    pub fn start(store: Arc<dyn Store>, settings: Settings) -> Result<Self> {
        let timers = Timers::spawn()
            .map_err(|cause| Error::unavailable(format!("cannot start the timers: {cause}")))?;
        let replies = Budget::new(settings.capacity.reply_bytes);
        let shared = Arc::new(Shared {
            schedules: Schedules::new(store.clone()),
            store,
            poll_places: Semaphore::new(settings.capacity.waiting_polls),
            requests: Budget::new(settings.capacity.request_bytes),
            turns: Turns::new(replies.clone()),
            replies,
            settings,
            timers,
            polls: Polls::default(),
            telemetry: Telemetry::default(),
            webhook_put: tokio::sync::Mutex::default(),
            backup_turn: Arc::default(),
            upkeep: Alarm::default(),
            settings_changes: broadcast::Sender::new(SETTINGS_CHANGES_KEPT),
            stopping: AtomicBool::new(false),
            tasks: parking_lot::Mutex::default(),
        });
        let listener = Arc::downgrade(&shared);
        shared.store.watch(Arc::new(move |wake| {
            if let Some(shared) = listener.upgrade() {
                shared.wake(wake);
            }
        }));
        let (keeper, scheduler) = (shared.clone(), shared.clone());
        shared.tasks.lock().spawn(async move { keeper.keep_up().await });
        shared.tasks.lock().spawn(async move { scheduler.schedules.run().await });
        Ok(Self(shared))
    }

    pub fn store(&self) -> &Arc<dyn Store> {
        &self.0.store
    }

    pub fn telemetry(&self) -> &Telemetry {
        &self.0.telemetry
    }

    pub fn limits(&self) -> &Limits {
        &self.0.settings.limits
    }

    pub fn auto_create(&self) -> bool {
        self.0.settings.auto_create
    }

    pub fn capacity(&self) -> &Capacity {
        &self.0.settings.capacity
    }

    /// What a door charges the requests to that it holds.
    pub fn request_budget(&self) -> &Arc<Budget> {
        &self.0.requests
    }

    /// What a door charges the replies to that it has not yet written.
    pub fn reply_budget(&self) -> &Arc<Budget> {
        &self.0.replies
    }

    pub fn now(&self) -> Now {
        self.0.store.now()
    }

    pub async fn move_clock(&self, request: MoveClock) -> Result<Now> {
        let now = self.0.store.move_clock(validate::clock_move(request, self.now())?).await?;
        // Otherwise a second move could overtake the ticks of this one.
        if let Err(error) = self.0.schedules.fire_due().await {
            tracing::warn!(%error, "schedules did not fire after the clock moved");
        }
        Ok(now)
    }

    pub async fn readiness(&self) -> Result<Health> {
        if self.is_stopping() {
            return Err(Error::unavailable("the server is shutting down"));
        }
        self.0.store.health().await
    }

    /// A receiver that lags must treat that as [`SettingsChange::Everything`].
    pub fn settings_changes(&self) -> broadcast::Receiver<SettingsChange> {
        self.0.settings_changes.subscribe()
    }

    /// Begins a shutdown: polls answer empty at once, and everything else is still served.
    pub fn stop(&self) {
        self.0.stopping.store(true, Ordering::SeqCst);
        self.0.polls.wake_all();
    }

    pub fn is_stopping(&self) -> bool {
        self.0.stopping.load(Ordering::SeqCst)
    }

    /// Ends the background work and closes the store.
    pub async fn close(&self) -> Result<()> {
        self.stop();
        let mut tasks = std::mem::take(&mut *self.0.tasks.lock());
        tasks.shutdown().await;
        self.0.store.close().await
    }
}

pub(crate) struct Shared {
    pub store: Arc<dyn Store>,
    pub settings: Settings,
    pub schedules: Schedules,
    pub timers: Timers,
    pub polls: Polls,
    pub poll_places: Semaphore,
    pub telemetry: Telemetry,
    pub turns: Turns,
    /// Held from reading a webhook's secret until it is written back.
    pub webhook_put: tokio::sync::Mutex<()>,
    pub backup_turn: Arc<tokio::sync::Mutex<()>>,
    requests: Arc<Budget>,
    replies: Arc<Budget>,
    upkeep: Alarm,
    settings_changes: broadcast::Sender<SettingsChange>,
    stopping: AtomicBool,
    tasks: parking_lot::Mutex<JoinSet<()>>,
}

impl Shared {
    fn wake(&self, wake: Wake<'_>) {
        self.schedules.wake(wake);
        match wake {
            Wake::Receive { topic, group, at } => self.polls.wake(topic, group, at),
            Wake::Settings { topic, group } => {
                self.polls.wake(topic, group, Millis::MIN);
                if group.is_none() {
                    self.telemetry.forget(topic);
                }
                let (topic, group) = (topic.to_owned(), group.map(str::to_owned));
                _ = self.settings_changes.send(SettingsChange::Changed { topic, group });
            }
            Wake::Schedules { .. } => {}
            Wake::Upkeep { at } => self.upkeep.ring_by(at),
            Wake::Everything => {
                self.polls.wake_all();
                self.upkeep.ring_now();
                _ = self.settings_changes.send(SettingsChange::Everything);
            }
        }
    }

    async fn keep_up(&self) {
        loop {
            self.upkeep.reset();
            let next_at = self.store.upkeep().await.unwrap_or_else(|error| {
                tracing::warn!(%error, "upkeep failed; it will be tried again");
                Some(self.store.now().after(UPKEEP_RETRY_MS))
            });
            tokio::task::yield_now().await;
            self.upkeep.sleep(next_at, &self.timers, || self.store.now()).await;
        }
    }
}
