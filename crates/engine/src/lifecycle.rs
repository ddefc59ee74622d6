//! The engine's life: starting, following the store's wakes, background work, and stopping.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use laterq_core::{Millis, Result, Store, Wake};
use tokio::time::timeout;

use crate::engine::{Engine, Settings, SettingsChange};

const UPKEEP_RETRY_MS: i64 = 5_000;
const WATCH_SAFETY_EVERY: Duration = Duration::from_secs(1);

impl Engine {
    /// Starts schedules and upkeep on the current tokio runtime. They run until [`Engine::close`].
    pub fn start(store: Arc<dyn Store>, settings: Settings) -> Result<Self> {
        let engine = Self::new(store, settings)?;
        let listener = Arc::downgrade(&engine.0);
        engine.0.store.watch(Arc::new(move |wake| {
            if let Some(shared) = listener.upgrade() {
                Self(shared).wake(wake);
            }
        }));
        let (keeper, watcher, scheduler) = (engine.clone(), engine.clone(), engine.clone());
        let mut tasks = engine.0.tasks.lock();
        tasks.spawn(async move { keeper.keep_up().await });
        tasks.spawn(async move { watcher.watch_safety().await });
        tasks.spawn(
            async move { scheduler.0.safety.while_safe(|| scheduler.run_schedules()).await },
        );
        drop(tasks);
        Ok(engine)
    }

    /// Begins a shutdown: polls answer empty at once, and everything else is still served.
    pub fn stop(&self) {
        self.0.stopping.store(true, Ordering::SeqCst);
        self.0.polls.wake_all();
    }

    pub fn is_stopping(&self) -> bool {
        self.0.stopping.load(Ordering::SeqCst)
    }

    /// Ends the background work and closes the store.
    pub async fn close(&self) -> Result<()> {
        self.stop();
        let mut tasks = std::mem::take(&mut *self.0.tasks.lock());
        tasks.shutdown().await;
        self.0.store.close().await
    }

    pub(crate) fn wake(&self, wake: Wake<'_>) {
        let shared = &self.0;
        match wake {
            Wake::Receive { topic, group, at } => shared.polls.wake(topic, group, at),
            Wake::Settings { topic, group } => {
                shared.polls.wake(topic, group, Millis::MIN);
                if group.is_none() {
                    shared.telemetry.forget(topic);
                }
                let (topic, group) = (topic.to_owned(), group.map(str::to_owned));
                _ = shared.settings_changes.send(SettingsChange::Changed { topic, group });
            }
            Wake::Schedules { .. } => shared.schedules_woken.notify_one(),
            Wake::Upkeep { at } => shared.upkeep.ring_by(at),
            Wake::Everything => {
                shared.schedules_woken.notify_one();
                shared.polls.wake_all();
                shared.upkeep.ring_now();
                shared.safety.look_now.notify_one();
                _ = shared.settings_changes.send(SettingsChange::Everything);
            }
        }
    }

    async fn keep_up(&self) {
        loop {
            self.0.upkeep.reset();
            let next_at = self.0.store.upkeep().await.unwrap_or_else(|error| {
                tracing::warn!(%error, "upkeep failed; it will be tried again");
                Some(self.now().after(UPKEEP_RETRY_MS))
            });
            tokio::task::yield_now().await;
            self.0.upkeep.sleep(next_at, &self.0.timers, || self.now()).await;
        }
    }

    async fn watch_safety(&self) {
        loop {
            // The store reports its own outages, and every call fails meanwhile.
            _ = self.health().await;
            _ = timeout(WATCH_SAFETY_EVERY, self.0.safety.look_now.notified()).await;
        }
    }
}
