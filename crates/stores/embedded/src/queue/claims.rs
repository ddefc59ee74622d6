//! Claims on business keys whose messages are too many to be changed in one step.
//!
//! Other requests that look such a key up wait, so that none moves a message behind the scan.

use std::collections::BTreeSet;
use std::sync::Arc;

use tokio::sync::Semaphore;

use super::TopicOp;

#[derive(Default)]
pub(super) struct Claims {
    /// Each with the hashes of its keys.
    held: Vec<(BTreeSet<u64>, Release)>,
    awaited: Option<Release>,
}

impl Claims {
    pub fn take_awaited(&mut self) -> Option<Release> {
        self.awaited.take()
    }
}

/// It ends when it is dropped, as it is with a request that is abandoned.
pub(super) struct Claim(Release);

impl Drop for Claim {
    fn drop(&mut self) {
        self.0.0.close();
    }
}

/// The end of a [`Claim`].
#[derive(Clone)]
pub(crate) struct Release(Arc<Semaphore>);

impl Release {
    pub async fn wait(&self) {
        // It has no permits, so only its closing ends the wait.
        let _ = self.0.acquire().await;
    }
}

impl TopicOp<'_> {
    pub(super) fn claim<'k>(&mut self, keys: impl IntoIterator<Item = &'k str>) -> Claim {
        let release = Release(Arc::new(Semaphore::new(0)));
        let hashes = keys.into_iter().map(|key| self.common.hashing.key(key)).collect();
        self.topic.claims.held.push((hashes, release.clone()));
        Claim(release)
    }

    /// Whether the key is claimed. If so the step must stop, and the next comes after the release.
    pub(super) fn must_wait_for(&mut self, key: &str) -> bool {
        let Claims { held, awaited } = &mut self.topic.claims;
        held.retain(|(_, release)| !release.0.is_closed());
        let claim = held.iter().find(|(hashes, _)| hashes.contains(&self.common.hashing.key(key)));
        *awaited = claim.map(|(_, release)| release.clone());
        awaited.is_some()
    }
}
