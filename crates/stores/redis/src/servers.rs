//! Running scripts, with a wait for replicas if that was asked for.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;

use laterq_core::{Error, ErrorKind, Result};
use laterq_redis_link::{self as link, Call, Link, Script};
use redis::{FromRedisValue, Value};

use crate::config::Config;
use crate::layout::catalog_keys;

/// `WAIT` holds up its connection, so changes that wait are spread over this many.
const WAITING_LINKS: usize = 8;

/// Whether a call confirms a change, which then must have reached the replicas.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Effect {
    Looks,
    Changes,
}

pub struct Servers {
    pub link: Link,
    pub channel: String,
    pub wait_replicas: usize,
    catalog_keys: Vec<String>,
    waiting_links: Vec<Link>,
    waits: AtomicUsize,
    is_closed: AtomicBool,
}

impl Servers {
    pub fn new(config: &Config) -> Result<Self> {
        let link = Link::new(config.address.clone()).map_err(to_error)?;
        Ok(Self {
            channel: format!("{}:wakes", config.prefix),
            wait_replicas: config.wait_replicas,
            catalog_keys: catalog_keys(&config.prefix),
            waiting_links: (0..WAITING_LINKS).map(|_| link.dedicated(Duration::ZERO)).collect(),
            waits: AtomicUsize::new(0),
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

    pub async fn run<T: FromRedisValue>(&self, effect: Effect, call: &Call<'_>) -> Result<T> {
        self.check_open()?;
        if effect == Effect::Looks || self.wait_replicas == 0 {
            return self.link.run(call).await.map_err(to_error);
        }
        let mut wait = redis::cmd("WAIT");
        wait.arg(self.wait_replicas).arg(self.link.address().timeout().as_millis() as u64 / 2);
        let link = &self.waiting_links[self.waits.fetch_add(1, Ordering::Relaxed) % WAITING_LINKS];
        let (reply, replicas): (T, usize) = link.run_then(call, &wait).await.map_err(to_error)?;
        if replicas < self.wait_replicas {
            return Err(Error::unavailable(format!(
                "store: {replicas} of the {} replicas that wait_replicas asks for confirmed in \
                 time; the change may still take effect",
                self.wait_replicas
            )));
        }
        Ok(reply)
    }

    pub fn check_open(&self) -> Result<()> {
        if self.is_closed.load(Ordering::Relaxed) { Err(closed()) } else { Ok(()) }
    }

    pub fn close(&self) {
        self.is_closed.store(true, Ordering::Relaxed);
    }
}

pub fn read<T: FromRedisValue>(reply: Value) -> Result<T> {
    T::from_redis_value(reply).map_err(|_| damaged("a reply"))
}

pub fn closed() -> Error {
    Error::unavailable("the store is closed")
}

pub fn damaged(what: &str) -> Error {
    Error::unavailable(format!("store: {what} from Redis cannot be read; were its keys changed?"))
}

pub fn to_error(error: link::Error) -> Error {
    match (&error, error.code()) {
        (link::Error::Address(_), _) => Error::invalid(format!("store: {error}")),
        (_, Some("OOM")) => Error::new(
            ErrorKind::StorageFull,
            "store: Redis has reached its maxmemory; raise that, or consume or cancel messages and \
             shorten the retention",
        ),
        _ => Error::unavailable(format!("store: {error}")),
    }
}
