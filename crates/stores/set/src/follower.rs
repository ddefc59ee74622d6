//! Keeping a link to whichever other node leads.

use std::sync::Arc;
use std::time::Duration;

use laterq_core::Error;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use crate::address::Address;
use crate::handshake::{self, Credentials};
use crate::link::Link;
use crate::membership::Followed;
use crate::node::{Node, PATIENCE, Route};

const RETRY_AFTER: Duration = Duration::from_millis(25);
/// The last leader's replies may be on their way when its successor is known.
const GRACE: Duration = Duration::from_millis(50);

/// Runs until the member's thread has ended.
pub(crate) async fn follow(node: Arc<Node>, mut followed: watch::Receiver<Followed>) {
    loop {
        let leader = followed.borrow_and_update().clone();
        let stay_linked = async {
            match &leader {
                Some((epoch, url)) => stay_linked(&node, *epoch, url).await,
                None => std::future::pending().await,
            }
        };
        let has_changed = async {
            let has_changed = followed.changed().await.is_ok();
            reroute(&node, Route::leaderless());
            sleep(GRACE).await;
            has_changed
        };
        tokio::select! {
            () = stay_linked => {}
            has_changed = has_changed => if !has_changed { return },
        }
    }
}

async fn stay_linked(node: &Node, epoch: u64, url: &str) {
    loop {
        let connect = async {
            let address: Address = url.parse().map_err(std::io::Error::other)?;
            timeout(
                PATIENCE,
                handshake::connect(&address, Credentials { secret: node.secret, epoch }),
            )
            .await?
        };
        let cause = match connect.await {
            Ok(stream) => {
                let (link, run) = Link::open(stream, node);
                reroute(node, Route::Linked(link));
                run.await;
                "the connection has ended".to_owned()
            }
            Err(_) if url == node.url => {
                "that is this node's own `advertise`; give each node its own".to_owned()
            }
            Err(error) => error.to_string(),
        };
        let detail = format!("cannot reach the leader of the set at {url}: {cause}");
        reroute(node, Route::None(Error::unavailable(detail)));
        sleep(RETRY_AFTER).await;
    }
}

/// This node may have taken the lead meanwhile.
fn reroute(node: &Node, route: Route) {
    node.reroute(route, |old| !matches!(old, Route::Here(_)));
}
