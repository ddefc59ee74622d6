//! Taking surveys, and remembering how safe they found the servers.

use std::sync::Arc;
use std::time::Instant;

use laterq_core::{Durability, Error, Result};
use laterq_redis_conn::Link;
use parking_lot::Mutex;

use crate::errors::to_error;
use crate::servers::Servers;
use crate::survey::Survey;

pub struct Surveys {
    /// A replica that is away says nothing of the routes to the primaries, so it has its own link.
    replica_link: Link,
    /// Held while a survey is taken.
    last: tokio::sync::Mutex<Last>,
    pub safety: Mutex<Safety>,
}

impl Surveys {
    pub fn new(servers: &Servers) -> Result<Self> {
        let replica_link = Link::new(servers.link.address().clone()).map_err(to_error)?;
        Ok(Self { replica_link, last: Default::default(), safety: Mutex::default() })
    }

    /// Callers that wait together share the next survey.
    pub async fn take(&self, servers: &Servers) -> Result<Arc<Survey>> {
        let asked = Instant::now();
        let mut last = self.last.lock().await;
        if last.begun.is_none_or(|begun| begun <= asked) {
            let (begun, connections) = (Instant::now(), servers.link.connections_made());
            let taken = Survey::take(servers, &self.replica_link, &last.survey).await;
            last.begun = Some(begun);
            last.failure = taken.as_ref().err().cloned();
            last.survey = Arc::new(taken?);
            let mut safety = self.safety.lock();
            safety.had_spare_replicas |= last.survey.has_spare_replicas(servers.waits);
            (safety.found, safety.connections) = (safe_level(&last.survey, servers), connections);
        }
        last.failure.clone().map_or_else(|| Ok(last.survey.clone()), Err)
    }
}

#[derive(Default)]
struct Last {
    begun: Option<Instant>,
    failure: Option<Error>,
    /// The latest that succeeded.
    survey: Arc<Survey>,
}

/// A level is `None` where messages can be evicted.
#[derive(Default)]
pub struct Safety {
    pub reported: Option<Durability>,
    pub found: Option<Durability>,
    /// How many connections had been made when that was found.
    pub connections: u64,
    /// It stays set, since a primary that is cut off has lost sight of them.
    pub had_spare_replicas: bool,
}

pub fn safe_level(survey: &Survey, servers: &Servers) -> Option<Durability> {
    survey.eviction().is_none().then(|| survey.level(servers.waits).0)
}
