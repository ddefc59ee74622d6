//! The conformance suite, and random histories checked against the model.

use std::sync::{Arc, LazyLock};

use async_trait::async_trait;
use laterq_core::{Clock, Store};
use laterq_postgres::PostgresStore;
use laterq_remote::Options;
use laterq_testkit::{Fixture, Retention, Subject, check_against_model, conformance_suite};
use tokio::runtime::Runtime;

use crate::support::Schema;

conformance_suite!(
    #[ignore = "needs PostgreSQL"]
    Schema::new()
);

#[test]
#[ignore = "needs PostgreSQL"]
fn every_reply_matches_the_model() {
    check_against_model(Retention::Long, 5, Schema::new);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_short_retention_removes_only_what_has_outlived_it() {
    check_against_model(Retention::Short, 5, Schema::new);
}

#[async_trait]
impl Fixture for Schema {
    async fn open(&self, test_clock: bool) -> Arc<dyn Store> {
        let options = Options { test_clock, ..Options::default() };
        Arc::new(PostgresStore::open(&self.url().await, options).await.unwrap())
    }

    /// More than one call looks at, unless `LATERQ_CROWD` asks for another number.
    fn crowd(&self) -> usize {
        laterq_testkit::seed_variable("LATERQ_CROWD").unwrap_or(13_000) as usize
    }
}

impl Subject for Schema {
    type Store = PostgresStore;

    const KEEPS_LEASES: bool = true;

    fn open(&self, clock: Arc<dyn Clock>) -> PostgresStore {
        // This is called on a runtime's only thread, which cannot wait for itself.
        static BACKGROUND: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());
        let open = async {
            PostgresStore::open_with_clock(&self.url().await, Options::default(), Some(clock)).await
        };
        std::thread::scope(|scope| scope.spawn(|| BACKGROUND.block_on(open)).join())
            .unwrap()
            .unwrap()
    }
}
