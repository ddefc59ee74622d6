//! The engine's settings, and the state that its operations share.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use laterq_core::{Durability, Error, Limits, NewMessage, Now, PageRequest, Quotas, Result, Store};
use tokio::sync::{Mutex, Notify, Semaphore, broadcast};
use tokio::task::JoinSet;

use crate::alarm::{Alarm, Timers};
use crate::budget::Charge;
use crate::capacity::Capacity;
use crate::changes::MATCHING_AT_ONCE;
use crate::memory::Memory;
use crate::polls::Polls;
use crate::reloadable::Reloadable;
use crate::safety::{Safety, SafetyWatch};
use crate::telemetry::Telemetry;
use crate::turns::Turns;
use crate::validate;
use crate::webhook::{self, WebhookHost};

const SETTINGS_CHANGES_KEPT: usize = 1024;

#[derive(Debug, Clone)]
pub struct Settings {
    pub limits: Limits,
    /// The store enforces these. The engine only tells them to a move.
    pub quotas: Quotas,
    pub capacity: Capacity,
    /// Whether publishing and receiving create the topics and groups that they name.
    pub auto_create: bool,
    /// The only hosts that a webhook may call.
    pub webhook_hosts: Reloadable<Vec<WebhookHost>>,
    /// New messages are refused while the store is below this.
    pub min_durability: Durability,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            limits: Limits::default(),
            quotas: Quotas::default(),
            capacity: Capacity::default(),
            auto_create: true,
            webhook_hosts: Vec::new().into(),
            min_durability: Durability::default(),
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum SettingsChange {
    /// A group was created, changed or deleted, or (`None`) its whole topic was deleted.
    Changed { topic: String, group: Option<String> },
    /// Changes may have been missed.
    Everything,
}

/// The broker's operations on one store. Clones share it.
#[derive(Clone)]
pub struct Engine(pub(crate) Arc<Shared>);

impl Engine {
    pub fn telemetry(&self) -> &Telemetry {
        &self.0.telemetry
    }

    pub fn limits(&self) -> &Limits {
        &self.0.settings.limits
    }

    pub fn quotas(&self) -> Quotas {
        self.0.settings.quotas
    }

    pub fn auto_create(&self) -> bool {
        self.0.settings.auto_create
    }

    /// See [`Store::is_sharded`].
    pub fn is_sharded(&self) -> bool {
        self.0.store.is_sharded()
    }

    pub fn capacity(&self) -> &Capacity {
        &self.0.settings.capacity
    }

    pub fn now(&self) -> Now {
        self.0.store.now()
    }

    /// A receiver that lags must treat that as [`SettingsChange::Everything`].
    pub fn settings_changes(&self) -> broadcast::Receiver<SettingsChange> {
        self.0.settings_changes.subscribe()
    }

    pub fn safety(&self) -> Safety {
        self.0.safety.latest()
    }

    /// How many polls are waiting for a message.
    pub fn waiting_polls(&self) -> usize {
        self.0.polls.waiting()
    }

    /// The present list, which a reload replaces.
    pub fn webhook_hosts(&self) -> Arc<Vec<WebhookHost>> {
        self.0.settings.webhook_hosts.get()
    }

    pub fn check_webhook_url(&self, url: &str) -> Result<()> {
        webhook::check_url(url, &self.webhook_hosts())
    }

    /// Runs the work of a bulky request once it is its turn. The turn ends when the work first
    /// waits, so it covers parsing and storing, but not the sync.
    ///
    /// Otherwise a flood would queue up in the runtime, where no budget counts it and where every
    /// health check and ack would wait behind it.
    pub fn in_bulk_queue<T>(&self, work: impl Future<Output = T>) -> impl Future<Output = T> {
        self.0.turns.in_bulk_queue(work)
    }

    /// An engine that does no background work yet.
    pub(crate) fn new(store: Arc<dyn Store>, settings: Settings) -> Result<Self> {
        let timers = Timers::spawn()
            .map_err(|cause| Error::unavailable(format!("cannot start the timers: {cause}")))?;
        Ok(Self(Arc::new(Shared {
            store,
            poll_permits: Semaphore::new(settings.capacity.waiting_polls),
            memory: Memory::new(&settings.capacity, &settings.limits),
            turns: Turns::new(),
            safety: SafetyWatch::default(),
            settings,
            timers,
            polls: Polls::default(),
            telemetry: Telemetry::default(),
            backup_turn: Arc::default(),
            matching_turns: Arc::new(Semaphore::new(MATCHING_AT_ONCE)),
            schedules_woken: Notify::new(),
            schedules_turn: Mutex::default(),
            put_off_topics: parking_lot::Mutex::default(),
            upkeep: Alarm::default(),
            settings_changes: broadcast::Sender::new(SETTINGS_CHANGES_KEPT),
            stopping: AtomicBool::new(false),
            tasks: parking_lot::Mutex::default(),
        })))
    }

    /// Comes before every write of new messages, whether from a producer, a bridge or a schedule.
    pub(crate) fn admit<'a>(
        &self,
        messages: impl IntoIterator<Item = &'a NewMessage>,
    ) -> Result<Option<Charge>> {
        let mut messages = messages.into_iter().peekable();
        if messages.peek().is_some() {
            self.0.safety.admit_new_messages()?;
        }
        self.0.memory.for_messages(messages)
    }

    pub(crate) async fn read_one<T>(
        &self,
        topic: &str,
        read: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        let _turn = self.0.turns.for_one(topic).await?;
        let _charge = self.0.memory.for_reading(0).await?;
        read.await
    }

    /// `read` gets the page with the `room` that there is.
    pub(crate) async fn read_page<T, F: Future<Output = Result<T>>>(
        &self,
        topic: &str,
        page: PageRequest,
        read: impl FnOnce(PageRequest) -> F,
    ) -> Result<T> {
        validate::page(&page)?;
        let _turns = self.0.turns.for_page(topic).await?;
        let (page, _charge) = self.0.memory.for_page(page).await?;
        read(page).await
    }
}

pub(crate) struct Shared {
    pub store: Arc<dyn Store>,
    pub settings: Settings,
    pub timers: Timers,
    pub polls: Polls,
    pub poll_permits: Semaphore,
    pub telemetry: Telemetry,
    pub turns: Turns,
    pub memory: Memory,
    pub safety: SafetyWatch,
    pub backup_turn: Arc<Mutex<()>>,
    /// Of changes by `where`.
    pub matching_turns: Arc<Semaphore>,
    pub schedules_woken: Notify,
    /// Keeps this node's rounds of firing from racing each other for the same schedules.
    pub schedules_turn: Mutex<()>,
    /// Those whose schedules this node has put off for a move.
    pub put_off_topics: parking_lot::Mutex<BTreeSet<String>>,
    pub upkeep: Alarm,
    pub settings_changes: broadcast::Sender<SettingsChange>,
    pub stopping: AtomicBool,
    pub tasks: parking_lot::Mutex<JoinSet<()>>,
}
