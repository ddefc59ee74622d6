//! What a node's calls, links and threads share: above all, the way to the leader.

use std::sync::Arc;
use std::time::{Duration, Instant};

use laterq_core::{Error, Health, Now, Result, SetInfo, Store};
use laterq_embedded::{EmbeddedStore, Member};
use laterq_remote::{StoreClock, Watcher};
use parking_lot::Mutex;
use tokio::sync::watch;

use crate::leader::{Leader, Turn};
use crate::link::Link;

/// A call waits so long for a leader, which is enough for a takeover.
pub(crate) const PATIENCE: Duration = Duration::from_secs(5);

pub(crate) struct Node {
    pub url: String,
    pub secret: [u8; 32],
    pub route: watch::Sender<Route>,
    /// The leader's, as of its last reply.
    pub clock: StoreClock,
    pub watcher: Arc<Watcher>,
    pub status: Mutex<Status>,
}

#[derive(Clone)]
pub(crate) enum Route {
    Here(Arc<Leader>),
    Linked(Arc<Link>),
    /// Why there is none for now.
    None(Error),
    /// For good.
    Ended(Error),
}

/// As of the member's last step.
pub(crate) struct Status {
    pub journal: Result<(SetInfo, Health)>,
    pub folder: Arc<EmbeddedStore>,
    pub has_caught_up: bool,
}

impl Status {
    pub fn of(member: &Member) -> Self {
        Self {
            journal: member.info(),
            folder: member.store(),
            has_caught_up: member.has_caught_up(),
        }
    }
}

/// A route that is ready for one call.
pub(crate) enum Way {
    Here(Turn),
    Linked(Arc<Link>),
}

impl Node {
    pub fn now(&self) -> Now {
        match &*self.route.borrow() {
            Route::Here(leader) => leader.store.now(),
            _ => self.clock.now(),
        }
    }

    /// Waits for a leader until the `deadline`, which it sets when it first has to.
    pub async fn way(&self, deadline: &mut Option<Instant>) -> Result<Way> {
        if let Some(way) = self.route.borrow().way()? {
            return Ok(way);
        }
        let deadline = *deadline.get_or_insert_with(|| Instant::now() + PATIENCE);
        let mut routes = self.route.subscribe();
        loop {
            if let Some(way) = routes.borrow_and_update().way()? {
                return Ok(way);
            }
            if tokio::time::timeout_at(deadline.into(), routes.changed()).await.is_err() {
                return Err(self.why_not());
            }
        }
    }

    pub fn why_not(&self) -> Error {
        let journal = self.status.lock().journal.as_ref().err().cloned();
        journal.unwrap_or_else(|| match &*self.route.borrow() {
            Route::None(cause) | Route::Ended(cause) => cause.clone(),
            _ => Error::unavailable("the leader of the set cannot write its journal; try again"),
        })
    }

    /// Unless the route has ended, or `may_replace` says otherwise.
    pub fn reroute(&self, new: Route, may_replace: impl FnOnce(&Route) -> bool) {
        self.route.send_if_modified(|old| {
            let is_changed = !matches!(old, Route::Ended(_)) && may_replace(old);
            if is_changed {
                *old = new;
            }
            is_changed
        });
    }
}

impl Route {
    pub fn leaderless() -> Self {
        Self::None(Error::unavailable("no node leads the set at the moment; try again"))
    }

    fn way(&self) -> Result<Option<Way>> {
        match self {
            Self::Here(leader) => Ok(leader.turn().map(Way::Here)),
            Self::Linked(link) => Ok(link.is_usable().then(|| Way::Linked(link.clone()))),
            Self::None(_) => Ok(None),
            Self::Ended(cause) => Err(cause.clone()),
        }
    }
}
