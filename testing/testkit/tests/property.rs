//! The property test accepts a faithful store and catches a faulty one.

use std::sync::Arc;

use laterq_core::Clock;
use laterq_testkit::{ModelData, ModelStore, Retention, Subject, check_against_model};

#[test]
fn a_second_model_passes() {
    for retention in [Retention::Long, Retention::Short] {
        check_against_model(retention, 5, || Faithful(ModelData::default()));
    }
}

#[test]
#[should_panic(expected = "Reopen\nat the end: the numbers of topics differ")]
fn a_store_that_forgets_at_a_restart_fails_with_a_short_history() {
    check_against_model(Retention::Long, 5, || Forgetful);
}

struct Faithful(ModelData);

impl Subject for Faithful {
    type Store = ModelStore;

    fn open(&self, clock: Arc<dyn Clock>) -> ModelStore {
        ModelStore::open(&self.0, clock, false)
    }
}

struct Forgetful;

impl Subject for Forgetful {
    type Store = ModelStore;

    fn open(&self, clock: Arc<dyn Clock>) -> ModelStore {
        ModelStore::open(&ModelData::default(), clock, false)
    }
}
