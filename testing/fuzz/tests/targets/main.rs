//! The targets share one binary, which links once.

mod folder;
mod http;
mod requests;
mod schedules;
mod times;
mod tokens;
mod webhooks;

use std::path::Path;
use std::sync::Arc;

use laterq_embedded::Options;
use laterq_engine::{Engine, Settings};
use laterq_fuzz::sample::START;
use laterq_testkit::{ManualClock, ModelData, ModelStore};
use tokio::runtime::{Builder, Runtime};

fn runtime() -> Runtime {
    Builder::new_current_thread().enable_all().build().unwrap()
}

fn model_store() -> Arc<ModelStore> {
    Arc::new(ModelStore::open(&ModelData::default(), Arc::new(ManualClock::new(START)), true))
}

/// It only validates and stores: nothing here delivers webhooks.
fn model_engine(runtime: &Runtime, settings: Settings) -> Engine {
    let _inside = runtime.enter();
    Engine::start(model_store(), settings).unwrap()
}

fn sample_options(folder: &Path) -> Options {
    let mut options = Options::new(folder);
    options.test_clock = true;
    options.clock = Arc::new(ManualClock::new(START));
    // The reserve is as large as this, and rounds copy and create folders.
    options.memtable_bytes = 64 << 10;
    options
}
