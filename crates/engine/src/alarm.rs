//! Sleeping until a time on the store's clock, more finely than tokio's millisecond timer can.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::{Duration, Instant};

use laterq_core::{Millis, Now};
use laterq_wheel::{TimerId, Wheel};
use parking_lot::{Condvar, Mutex};
use tokio::sync::Notify;

const NEVER: Millis = Millis::MAX;

/// The earliest time at which one task should ask the store again.
///
/// The task calls [`reset`](Self::reset), then asks, then sleeps. A wake that comes while it asks
/// is therefore still set when it sleeps.
pub(crate) struct Alarm {
    at: AtomicI64,
    look_again: Arc<Notify>,
}

impl Default for Alarm {
    fn default() -> Self {
        Self { at: AtomicI64::new(NEVER), look_again: Arc::default() }
    }
}

impl Alarm {
    pub fn reset(&self) {
        self.at.store(NEVER, Ordering::SeqCst);
    }

    pub fn ring_by(&self, at: Millis) {
        if at < self.at.fetch_min(at, Ordering::SeqCst) {
            self.look_again.notify_one();
        }
    }

    pub fn ring_now(&self) {
        self.ring_by(Millis::MIN);
    }

    /// Sleeps until `now` reaches `at` or an earlier time given to [`ring_by`](Self::ring_by).
    pub async fn sleep(&self, at: Option<Millis>, timers: &Timers, now: impl Fn() -> Now) {
        self.at.fetch_min(at.unwrap_or(NEVER), Ordering::SeqCst);
        loop {
            let at = self.at.load(Ordering::SeqCst);
            let left_micros = at.saturating_mul(1000).saturating_sub(now().micros);
            if left_micros <= 0 {
                return;
            }
            let _timer = (at != NEVER).then(|| timers.start(left_micros as u64, &self.look_again));
            self.look_again.notified().await;
        }
    }
}

/// One thread that sleeps until the next deadline of a wheel of monotonic microseconds.
pub(crate) struct Timers(Arc<Shared>);

impl Timers {
    pub fn spawn() -> std::io::Result<Self> {
        let state = Mutex::new(State { wheel: Wheel::new(0), wakes_at: 0, stopped: false });
        let shared = Arc::new(Shared { origin: Instant::now(), state, changed: Condvar::new() });
        let timers = Self(shared.clone());
        std::thread::Builder::new().name("laterq-timers".into()).spawn(move || shared.run())?;
        Ok(timers)
    }

    fn start(&self, after_micros: u64, notify: &Arc<Notify>) -> Timer<'_> {
        let deadline = self.0.tick().saturating_add(after_micros).saturating_add(1);
        let mut state = self.0.state.lock();
        let id = state.wheel.insert(deadline, notify.clone());
        if deadline < state.wakes_at {
            state.wakes_at = deadline;
            drop(state);
            self.0.changed.notify_one();
        }
        Timer { shared: &self.0, id }
    }
}

impl Drop for Timers {
    fn drop(&mut self) {
        self.0.state.lock().stopped = true;
        self.0.changed.notify_one();
    }
}

struct Shared {
    origin: Instant,
    state: Mutex<State>,
    changed: Condvar,
}

struct State {
    wheel: Wheel<Arc<Notify>>,
    /// When the thread next looks at the wheel by itself.
    wakes_at: u64,
    stopped: bool,
}

impl Shared {
    fn tick(&self) -> u64 {
        self.origin.elapsed().as_micros() as u64
    }

    fn run(&self) {
        let mut state = self.state.lock();
        while !state.stopped {
            let now = self.tick();
            if let Some(notify) = state.wheel.pop_expired(now) {
                // The woken task cancels its timer at once, and must not find the lock held.
                parking_lot::MutexGuard::unlocked(&mut state, || notify.notify_one());
                continue;
            }
            let deadline = state.wheel.next_deadline();
            state.wakes_at = deadline.unwrap_or(u64::MAX);
            match deadline.and_then(|at| self.origin.checked_add(Duration::from_micros(at))) {
                Some(instant) => _ = self.changed.wait_until(&mut state, instant),
                None => self.changed.wait(&mut state),
            }
        }
    }
}

/// Leaves the wheel when dropped.
struct Timer<'a> {
    shared: &'a Shared,
    id: TimerId,
}

impl Drop for Timer<'_> {
    fn drop(&mut self) {
        self.shared.state.lock().wheel.cancel(self.id);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const IN_AN_HOUR: Option<Millis> = Some(3_600_000);

    fn clock() -> impl Fn() -> Now {
        let origin = Instant::now();
        move || Now { micros: origin.elapsed().as_micros() as i64 }
    }

    #[tokio::test]
    async fn a_wake_between_reset_and_sleep_is_kept() {
        let (alarm, timers) = (Alarm::default(), Timers::spawn().unwrap());
        alarm.reset();
        alarm.ring_now();
        alarm.sleep(IN_AN_HOUR, &timers, clock()).await;
        assert!(timers.0.state.lock().wheel.is_empty());
    }

    #[tokio::test]
    async fn an_earlier_time_cuts_a_sleep_short_but_never_ends_it_early() {
        let (alarm, timers, now) = (Alarm::default(), Timers::spawn().unwrap(), clock());
        tokio::join!(biased; alarm.sleep(IN_AN_HOUR, &timers, &now), async { alarm.ring_by(20) });
        assert!((20..3_600_000).contains(&now().millis()));
        assert!(timers.0.state.lock().wheel.is_empty());
    }
}
