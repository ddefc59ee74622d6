//! The thread that steps the member, and turns its standing into the node's route.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::Instant;

use laterq_core::{Error, Result, Store, Wake};
use laterq_embedded::{Member, Standing};
use tokio::runtime::Handle;
use tokio::sync::watch;

use crate::copies;
use crate::leader::Leader;
use crate::node::{Node, Route, Status};

/// The epoch and the URL of a leader that is another node.
pub(crate) type Followed = Option<(u64, String)>;

/// Runs until `stop` gets a message. If its sender is only dropped, the node ends as in a crash.
pub(crate) fn run(
    mut member: Member,
    node: &Node,
    followed: &watch::Sender<Followed>,
    runtime: &Handle,
    stop: &Receiver<()>,
) -> Result<()> {
    let failed = |error| Error::unavailable(format!("{error}"));
    let mut led: Option<Led> = None;
    loop {
        let pause = member.step(|| copies::ask_leader(node, runtime)).map_err(failed);
        let pause =
            pause.inspect_err(|error| node.reroute(Route::Ended(error.clone()), |_| true))?;
        let status = Status::of(&member);
        // Without the journal, the last known leader is still the best guess.
        let is_known = status.journal.is_ok();
        *node.status.lock() = status;

        let standing = member.standing();
        let leads = |epoch| matches!(standing, Standing::Leads { epoch: now, .. } if now == epoch);
        if led.take_if(|Led(leader)| !leads(leader.epoch)).is_some() {
            node.reroute(Route::leaderless(), |_| true);
        }
        let other = match standing {
            Standing::Leads { epoch, store } => {
                node.clock.observe(Instant::now(), store.now(), 0);
                if led.is_none() {
                    let leader = Leader::new(epoch, store, node.watcher.clone());
                    led = Some(Led(leader.clone()));
                    node.reroute(Route::Here(leader), |_| true);
                    node.watcher.wake(Wake::Everything);
                }
                // Calls may be waiting for the term that has just been renewed.
                node.route.send_modify(|_| {});
                None
            }
            Standing::Follows { epoch, url } => Some((epoch, url)),
            Standing::Leaderless => None,
        };
        followed.send_if_modified(|old| is_known && std::mem::replace(old, other.clone()) != other);

        match stop.recv_timeout(pause) {
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => return Ok(()),
            Ok(()) => return member.stop().map_err(failed),
        }
    }
}

/// Ends the followers' links with the lead.
struct Led(Arc<Leader>);

impl Drop for Led {
    fn drop(&mut self) {
        self.0.end_links();
    }
}
