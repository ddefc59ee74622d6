//! One receive at a time chooses for a sharded group that limits tenants.
//!
//! It counts a tenant's leases on all shards, so no other may add to them meanwhile. The first shard
//! gives it a *pass*, and after a while gives the next even if that one was not returned. Each shard
//! turns away the passes before the latest that it has seen, so a node that stalls does no harm.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use bytes::Bytes;
use laterq_core::{Error, Result};
use parking_lot::Mutex;
use tokio::sync::OwnedMutexGuard;

use crate::backend::Backend;
use crate::scripts::LANES;
use crate::shard::Target;
use crate::turns::Turns;

const PAUSE: Duration = Duration::from_millis(1);

/// This node's receives wait here, so that only one of a group asks Redis.
pub struct Gates {
    node: u64,
    queues: Mutex<HashMap<(String, String), Weak<Queue>>>,
}

type Queue = tokio::sync::Mutex<()>;

impl Default for Gates {
    fn default() -> Self {
        Self { node: fastrand::u64(..), queues: Mutex::default() }
    }
}

impl Gates {
    fn queue(&self, target: Target<'_>) -> Arc<Queue> {
        let name = (target.topic.to_owned(), target.group.unwrap_or_default().to_owned());
        let mut queues = self.queues.lock();
        queues.get(&name).and_then(Weak::upgrade).unwrap_or_else(|| {
            let queue = Arc::default();
            queues.retain(|_, queue| queue.strong_count() > 0);
            queues.insert(name, Arc::downgrade(&queue));
            queue
        })
    }
}

/// The default is for a group without limits, which has no gate.
#[derive(Default)]
pub struct Pass {
    pub text: Bytes,
    pub turns: Turns,
    pub tenant_concurrency: Option<usize>,
    pub has_tenant_rate: bool,
    _place: Option<OwnedMutexGuard<()>>,
}

impl Pass {
    pub fn without_limits(turns: Turns) -> Self {
        Self { turns, ..Self::default() }
    }
}

impl Backend {
    pub async fn enter_gate(&self, target: Target<'_>) -> Result<Pass> {
        type Reply = (Option<Bytes>, Option<String>, Option<usize>, bool);
        let enter = async {
            let _place = Some(self.gates.queue(target).lock_owned().await);
            loop {
                let entered = self.call::<Reply>(&LANES, target.on(0), |call| {
                    call.arg("enter").arg(self.gates.node);
                });
                if let (Some(text), turns, tenant_concurrency, has_tenant_rate) = entered.await? {
                    let turns = Turns::parse(turns.as_deref());
                    return Ok(Pass { text, turns, tenant_concurrency, has_tenant_rate, _place });
                }
                tokio::time::sleep(PAUSE).await;
            }
        };
        let waited = tokio::time::timeout(self.servers.link.address().timeout(), enter).await;
        waited.unwrap_or_else(|_| {
            Err(Error::unavailable("store: other receives of this group are slow; try again"))
        })
    }
}
