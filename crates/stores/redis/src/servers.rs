//! Running scripts, each on a fit connection and with the waits that were asked for.

use std::sync::atomic::{AtomicBool, Ordering};

use laterq_core::{Error, Result};
use laterq_redis_conn::{Call, Link, Script};
use redis::{FromRedisValue, Value};

use crate::config::{Config, Waits};
use crate::errors::{read, to_error};
use crate::layout::catalog_keys;
use crate::losses::{Counts, Losses, Slot};

/// A call or a reply of up to this size may go over the connection that all share.
pub const LIGHT_BYTES: usize = 512 << 10;
/// Redis serves its connections in turn, so a light call waits behind at most this many heavy ones.
const HEAVY_CONNECTIONS: usize = 3;
/// `WAIT` holds up its connection, so a change that waits has one to itself.
const WAITING_CONNECTIONS: usize = 16;

/// What the reply to a call stands for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Effect {
    Looks,
    /// It changes nothing that matters, but what it reports must be as safe as a change.
    Vouches,
    Changes,
}

pub struct Servers {
    pub link: Link,
    pub heavy_link: Link,
    pub channel: String,
    pub waits: Waits,
    pub losses: Losses,
    pub catalog_keys: Vec<String>,
    waiting_link: Link,
    is_closed: AtomicBool,
}

impl Servers {
    pub fn new(config: &Config) -> Result<Self> {
        let link = Link::new(config.address.clone()).map_err(to_error)?;
        Ok(Self {
            heavy_link: link.pooled(HEAVY_CONNECTIONS),
            channel: format!("{}:wakes", config.prefix),
            waits: config.waits,
            losses: Losses::default(),
            catalog_keys: catalog_keys(&config.prefix),
            waiting_link: link.pooled(WAITING_CONNECTIONS),
            is_closed: AtomicBool::new(false),
            link,
        })
    }

    pub fn catalog_key(&self) -> &str {
        &self.catalog_keys[0]
    }

    /// Begins a call of the function `name` in one of the catalog's scripts.
    pub fn catalog_call(&self, script: &'static Script, name: &str) -> Call<'static> {
        let mut call = script.call(&self.catalog_keys);
        call.arg(&self.channel).arg(name);
        call
    }

    /// Runs a [`catalog_call`](Self::catalog_call).
    pub async fn run<T: FromRedisValue>(&self, effect: Effect, call: &Call<'_>) -> Result<T> {
        read(self.run_in(Slot::Catalog, effect, false, call.clone()).await?)
    }

    pub async fn run_in(
        &self,
        slot: Slot,
        effect: Effect,
        is_heavy: bool,
        mut call: Call<'_>,
    ) -> Result<Value> {
        type Reply = (Value, Option<u64>);
        self.check_open()?;
        let must_wait = effect != Effect::Looks && self.waits.for_anything();
        let effect = if effect == Effect::Vouches && !must_wait { Effect::Looks } else { effect };
        call.arg(&[self.losses.counter, effect as u8][..]);
        let known = self.losses.known(slot);
        let ((reply, count), waited): (Reply, _) = if must_wait {
            Box::pin(self.run_and_wait(&call)).await?
        } else {
            let is_heavy = is_heavy || call.bytes() > LIGHT_BYTES;
            let link = if is_heavy { &self.heavy_link } else { &self.link };
            (link.run(&call).await.map_err(to_error)?, Ok(()))
        };
        if let Some(own) = count {
            let added = u64::from(effect == Effect::Changes);
            self.losses.compare(known, Counts { own, total: None }, added, waited.is_ok());
        }
        waited.map(|()| reply)
    }

    /// Gives the reply, and whether the wait for it succeeded.
    async fn run_and_wait<T: FromRedisValue>(&self, call: &Call<'_>) -> Result<(T, Result<()>)> {
        let Waits { replicas: wanted, sync } = self.waits;
        let mut wait = redis::cmd(if sync { "WAITAOF" } else { "WAIT" });
        let timeout_ms = self.link.address().timeout().as_millis() as u64 / 2;
        wait.arg(sync.then_some(1)).arg(wanted).arg(timeout_ms);
        let (reply, waited) = self.waiting_link.run_then(call, &wait).await.map_err(to_error)?;
        let (is_synced, replicas): (bool, usize) =
            if sync { read(waited)? } else { (true, read(waited)?) };
        let cause = if !is_synced {
            "Redis did not sync".to_owned()
        } else if replicas < wanted {
            format!("{replicas} of the {wanted} replicas that wait_replicas asks for confirmed")
        } else {
            return Ok((reply, Ok(())));
        };
        let detail = format!("store: {cause} in time; the change may still take effect");
        Ok((reply, Err(Error::unavailable(detail))))
    }

    pub fn check_open(&self) -> Result<()> {
        if self.is_closed.load(Ordering::Relaxed) { Err(Error::closed()) } else { Ok(()) }
    }

    pub fn close(&self) {
        self.is_closed.store(true, Ordering::Relaxed);
    }
}
