//! The store conformance suite, through a follower.

use std::sync::Arc;

use async_trait::async_trait;
use laterq_core::Store;
use laterq_set::SetStore;
use laterq_testkit::{Fixture, conformance_suite};
use tokio::sync::Mutex;

use crate::support::Site;

conformance_suite!(
    #[ignore = "needs PostgreSQL"]
    Pair { site: Site::new(), leader: Mutex::default() }
);

struct Pair {
    site: Site,
    /// With the name of its folder.
    leader: Mutex<Option<(Arc<SetStore>, &'static str)>>,
}

#[async_trait]
impl Fixture for Pair {
    /// Each time, the folder that has only followed so far leads.
    async fn open(&self, test_clock: bool) -> Arc<dyn Store> {
        let mut leader = self.leader.lock().await;
        let mut names = ["a", "b"];
        if let Some((old, name)) = leader.take() {
            old.close().await.unwrap();
            names.sort_by_key(|it| *it == name);
        }
        let [first, second] = names.map(|name| {
            let mut options = self.site.options(name);
            options.test_clock = test_clock;
            self.site.try_start(options)
        });
        *leader = Some((first.await.unwrap(), names[0]));
        second.await.unwrap()
    }

    fn crowd(&self) -> usize {
        3_000
    }
}
