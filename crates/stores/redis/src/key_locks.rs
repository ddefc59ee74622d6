//! Locks on keys, so that two publishes with `if_exists` cannot miss each other on different shards.
//!
//! A key's home shard holds its lock. The lock runs out by itself, and a shard refuses a publish
//! that comes too late to rely on it.

use std::time::{Duration, Instant};

use futures_util::future::join_all;
use laterq_core::{Error, Millis, Result};
use laterq_redis_conn::Call;

use crate::backend::Backend;
use crate::draft::Draft;
use crate::layout::Shard;
use crate::scripts::{SCATTERED, UNLOCK};
use crate::servers::Effect;
use crate::shard::Target;

const LONGEST_PAUSE_MICROS: u64 = 4_000;

pub struct KeyLocks {
    /// By the servers' clocks.
    pub deadline: Millis,
    owner: u64,
    keys: Vec<(Shard, Vec<Vec<u8>>)>,
}

impl Backend {
    /// Locks the keys of the drafts that seek twins. It goes shard by shard, and takes all of a
    /// shard's keys or none, so no two callers wait for each other.
    pub async fn lock_keys(&self, target: Target<'_>, drafts: &[Draft]) -> Result<KeyLocks> {
        let seeking = drafts.iter().filter(|draft| draft.seeks_twins());
        let keys = seeking.filter_map(|draft| Some((draft.home, draft.head().key?.to_vec())));
        let mut locks =
            KeyLocks { deadline: Millis::MAX, owner: fastrand::u64(..), keys: Vec::new() };
        for (shard, keys) in self.by_shard(keys).into_iter().filter(|(_, keys)| !keys.is_empty()) {
            match self.lock_on(target.on(shard), locks.owner, &keys).await {
                Ok(deadline) => locks.deadline = locks.deadline.min(deadline),
                Err(error) => {
                    self.unlock_keys(target, &locks).await;
                    return Err(error);
                }
            }
            locks.keys.push((shard, keys));
        }
        Ok(locks)
    }

    /// A lock that cannot be reached runs out.
    pub async fn unlock_keys(&self, target: Target<'_>, locks: &KeyLocks) {
        let target = Target { effect: Effect::Looks, ..target };
        let mut calls = Vec::new();
        for (shard, keys) in &locks.keys {
            calls.push(self.try_call(&UNLOCK, target.on(*shard), |call: &mut Call<'_>| {
                call.arg("unlock").arg(locks.owner).arg(&keys[..]);
            }));
        }
        join_all(calls).await;
    }

    async fn lock_on(&self, target: Target<'_>, owner: u64, keys: &[Vec<u8>]) -> Result<Millis> {
        let (began, timeout) = (Instant::now(), self.servers.link.address().timeout());
        let target = Target { effect: Effect::Vouches, ..target };
        loop {
            let locked = self.call::<Option<Millis>>(&SCATTERED, target, |call| {
                call.arg("lock").arg(owner).arg(timeout.as_millis() as u64).arg(keys);
            });
            if let Some(deadline) = locked.await? {
                return Ok(deadline);
            }
            if began.elapsed() > timeout {
                return Err(Error::unavailable(
                    "store: another publish with `if_exists` has not let go of the key; try again",
                ));
            }
            tokio::time::sleep(Duration::from_micros(fastrand::u64(..LONGEST_PAUSE_MICROS))).await;
        }
    }
}
