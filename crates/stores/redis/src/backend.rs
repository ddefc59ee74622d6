//! What all of a store's calls share, and opening it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering};
use std::time::Instant;

use laterq_core::{Clock, ClockMove, Error, Millis, Now, Result, Wake};
use laterq_remote::{Gatherer, Options, StoreClock, Watcher, check_test_clock};
use parking_lot::Mutex;

use crate::config::Config;
use crate::errors::to_error;
use crate::gate::Gates;
use crate::layout::{FORMAT, Layout, MOST_SHARDS, Shard};
use crate::notices::Notices;
use crate::publish::Publishes;
use crate::scripts::TOPICS;
use crate::servers::{Effect, Servers};
use crate::surveys::Surveys;
use crate::unseen::Unseen;

/// After this long, other nodes finish what one has begun.
const TAKE_OVER_MS: i64 = 5_000;
/// Leaves the serials room to count on below 2^53, where Lua's numbers end.
const HIGHEST_HINT: u64 = 1 << 52;
/// Staying with one shard for a while lets single publishes be gathered, and received, together.
const MESSAGES_PER_TURN: usize = 100;

pub struct Backend {
    pub servers: Servers,
    pub surveys: Surveys,
    pub layout: Layout,
    pub options: Options,
    pub clock: StoreClock,
    /// The catalog's latest word on the test clock: its server's time, and the offset then.
    pub offset: Mutex<(Now, i64)>,
    pub has_stand_in: bool,
    pub watcher: Watcher,
    pub gatherer: Arc<Gatherer<Publishes>>,
    pub gates: Gates,
    pub notices: Notices,
    pub unseen: Unseen,
    /// One for each shard, held while its outbox is emptied.
    pub outbox_turns: Vec<tokio::sync::Mutex<()>>,
    properties: Properties,
    /// Whether the catalog names an earlier format.
    is_outdated: AtomicBool,
    hints: AtomicU64,
    published: AtomicUsize,
}

/// What the data was created with.
#[derive(Clone, Copy)]
struct Properties {
    shards: usize,
    test_clock: bool,
    format: u32,
}

impl Backend {
    pub async fn open(
        mut config: Config,
        options: Options,
        stand_in: Option<Arc<dyn Clock>>,
    ) -> Result<Self> {
        let (servers, surveys) = loop {
            let servers = Servers::new(&config)?;
            let surveys = Surveys::new(&servers)?;
            let survey = surveys.take(&servers).await?;
            survey.check(config.waits)?;
            if config.address.is_cluster() || !survey.is_of_cluster() {
                break (servers, surveys);
            }
            // Hosted services give a cluster a plain URL.
            config.address = config.address.into_cluster();
        };
        let usual_shards = match config.address.is_cluster() {
            true => 2 * servers.link.primaries().await.map_err(to_error)?.len().max(3),
            false => 1,
        };
        let shards = config.shards.unwrap_or(usual_shards.min(MOST_SHARDS));
        let (properties, ..) = open_catalog(
            &servers,
            Properties { shards, test_clock: options.test_clock, format: FORMAT },
        )
        .await?;
        check_test_clock(properties.test_clock, options.test_clock)?;
        if config.shards.is_some_and(|asked| asked != properties.shards) {
            return Err(Error::invalid(format!(
                "store: this data was created with shards={}, which cannot change; leave the \
                 option out, or use another prefix",
                properties.shards
            )));
        }
        let layout = Layout::new(&config.prefix, properties.shards);
        let backend = Self {
            outbox_turns: layout.shards().map(|_| Default::default()).collect(),
            has_stand_in: stand_in.is_some(),
            clock: StoreClock::new(stand_in),
            offset: Mutex::new((Now { micros: 0 }, 0)),
            watcher: Watcher::default(),
            gatherer: Arc::default(),
            gates: Gates::default(),
            notices: Notices::default(),
            unseen: Unseen::default(),
            hints: AtomicU64::new(0),
            published: AtomicUsize::new(0),
            servers,
            surveys,
            layout,
            options,
            properties: Properties { format: FORMAT, ..properties },
            is_outdated: AtomicBool::new(false),
        };
        // The quickest of a few replies sets the clock best.
        for _ in 0..3 {
            backend.follow_clock().await?;
        }
        Ok(backend)
    }

    /// Also creates the data again if Redis has lost it. Returns whether the time jumped.
    pub async fn follow_clock(&self) -> Result<bool> {
        let sent = Instant::now();
        let (properties, server_now, offset_micros) =
            open_catalog(&self.servers, self.properties).await?;
        self.is_outdated.store(properties.format < FORMAT, Ordering::Relaxed);
        self.note_offset(server_now, offset_micros);
        let has_jumped = self.clock.observe(sent, server_now, offset_micros);
        let micros = server_now.micros.unsigned_abs();
        self.hints.fetch_max(micros.min(HIGHEST_HINT), Ordering::Relaxed);
        if properties.shards != self.properties.shards {
            // Going on would put messages where the other nodes do not look.
            tracing::error!("the store was created anew with other shards; restart this node");
            self.servers.close();
        }
        Ok(has_jumped)
    }

    /// Raises the stored format. That waits for the first call on a topic, so that a node that is
    /// refused at its start leaves the data to the release before it.
    pub async fn upgrade(&self) -> Result<()> {
        if self.is_outdated.load(Ordering::Relaxed) {
            let mut call = self.servers.catalog_call(&TOPICS, "upgrade");
            Box::pin(self.servers.run::<()>(Effect::Changes, call.arg(FORMAT))).await?;
            self.is_outdated.store(false, Ordering::Relaxed);
        }
        Ok(())
    }

    pub async fn move_clock(&self, change: ClockMove) -> Result<Now> {
        if !self.options.test_clock {
            return Err(Error::no_test_clock());
        }
        self.follow_clock().await?;
        let now = self.clock.now();
        let mut call = self.servers.catalog_call(&TOPICS, "move_clock");
        call.arg(change.step_micros(now)?);
        let (offset_micros, time) = self.servers.run(Effect::Changes, &call).await?;
        self.note_offset(read_time(time), offset_micros);
        self.clock.set_offset(offset_micros);
        self.watcher.wake(Wake::Everything);
        Ok(change.target(now))
    }

    /// The first of `count` *hints*: numbers near the time in microseconds that this node has not
    /// given out. A shard gives a message a serial that is at least its hint.
    pub fn reserve_hints(&self, count: usize) -> u64 {
        self.hints.fetch_add(count as u64, Ordering::Relaxed)
    }

    /// The shard for the messages of a publish that have no key.
    pub fn shard_in_turn(&self, messages: usize) -> Shard {
        self.layout.nth(self.published.fetch_add(messages, Ordering::Relaxed) / MESSAGES_PER_TURN)
    }

    pub fn take_over_at(&self) -> Millis {
        self.clock.now().after(TAKE_OVER_MS)
    }

    fn note_offset(&self, server_now: Now, offset_micros: i64) {
        let mut offset = self.offset.lock();
        *offset = (server_now, offset_micros).max(*offset);
    }
}

fn read_time((seconds, micros): (i64, i64)) -> Now {
    Now { micros: seconds * 1_000_000 + micros }
}

/// Gives the stored properties, the server's time and the test clock's offset.
async fn open_catalog(servers: &Servers, if_new: Properties) -> Result<(Properties, Now, i64)> {
    let mut call = servers.catalog_call(&TOPICS, "open");
    call.arg(if_new.format).arg(if_new.shards).arg(if_new.test_clock);
    let ((format, shards, test_clock, offset_micros), time): Opened =
        servers.run(Effect::Looks, &call).await?;
    let is_known = (1..=FORMAT).contains(&format);
    let shards = shards.filter(|shards| is_known && (1..=MOST_SHARDS).contains(shards));
    let shards = shards.ok_or_else(|| {
        Error::unavailable(format!(
            "store: the data under this prefix has format {format}, and this laterq reads up to \
             {FORMAT}; upgrade laterq, or use another prefix"
        ))
    })?;
    Ok((Properties { shards, test_clock, format }, read_time(time), offset_micros.unwrap_or(0)))
}

type Opened = ((u32, Option<usize>, bool, Option<i64>), (i64, i64));
