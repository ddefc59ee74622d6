//! The conformance suite and the model, on each kind of server.

use std::sync::Arc;

use async_trait::async_trait;
use laterq_core::{Clock, Store};
use laterq_redis::RedisStore;
use laterq_remote::Options;
use laterq_testkit::{Fixture, Retention, Subject, check_against_model, seed_variable};

use crate::support::{Data, block_on};

mod standalone {
    laterq_testkit::conformance_suite!(
        #[ignore = "needs Redis"]
        super::Data::on("REDIS_URL")
    );
}

mod cluster {
    laterq_testkit::conformance_suite!(
        #[ignore = "needs a Redis cluster"]
        super::Data::on("REDIS_CLUSTER_URL")
    );
}

mod valkey {
    laterq_testkit::conformance_suite!(
        #[ignore = "needs Valkey"]
        super::Data::on("VALKEY_URL")
    );
}

#[test]
#[ignore = "needs Redis"]
fn replies_match_the_model() {
    check_against_model(Retention::Long, 18, || Data::on("REDIS_URL"));
}

#[test]
#[ignore = "needs Redis"]
fn replies_match_the_model_while_messages_outlive_their_retention() {
    check_against_model(Retention::Short, 8, || Data::on("REDIS_URL"));
}

#[async_trait]
impl Fixture for Data {
    async fn open(&self, test_clock: bool) -> Arc<dyn Store> {
        Arc::new(Data::open(self, test_clock).await)
    }

    /// Several times what one script may touch, unless `LATERQ_CROWD` says otherwise.
    fn crowd(&self) -> usize {
        seed_variable("LATERQ_CROWD").unwrap_or(8_000) as usize
    }

    fn shards(&self) -> usize {
        self.shards
    }
}

impl Subject for Data {
    type Store = RedisStore;

    const KEEPS_LEASES: bool = true;

    fn open(&self, clock: Arc<dyn Clock>) -> RedisStore {
        block_on(RedisStore::open_with_clock(&self.url, Options::default(), Some(clock))).unwrap()
    }
}
