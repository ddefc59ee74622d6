//! The store's time, as a node can tell it without asking.

use std::sync::Arc;
use std::time::Instant;

use laterq_core::{Clock, Error, Now, Result};
use parking_lot::Mutex;

/// Follows a server's clock from the node's monotonic clock, and adds the test clock's offset.
///
/// The node's own wall clock is never read. A reading counts as taken when its reply arrived, so
/// this clock is behind the server's by at most the quickest reply's way back, and a due time that
/// it has reached has been reached there too.
pub struct StoreClock {
    started: Instant,
    stand_in: Option<Arc<dyn Clock>>,
    state: Mutex<State>,
}

impl StoreClock {
    /// Shows 1970 until the first [`observe`](Self::observe).
    /// A `stand_in` replaces the server's clock, for tests.
    pub fn new(stand_in: Option<Arc<dyn Clock>>) -> Self {
        let started = Instant::now();
        let state = State { server_at_start: 0, offset_micros: 0, offset_since: started };
        Self { started, stand_in, state: Mutex::new(state) }
    }

    pub fn now(&self) -> Now {
        Now { micros: self.server_now().micros + self.state.lock().offset_micros }
    }

    /// The time without the test clock's offset.
    pub fn server_now(&self) -> Now {
        match &self.stand_in {
            Some(clock) => clock.now(),
            None => Now { micros: self.state.lock().server_at_start + self.age(Instant::now()) },
        }
    }

    /// Takes in the server's time and the stored offset, from a request that left at `sent` and has
    /// just been answered. Call it a few times on connecting, then about once a second.
    ///
    /// Returns whether the time jumped, which calls for a `Wake::Everything`.
    pub fn observe(&self, sent: Instant, server: Now, offset_micros: i64) -> bool {
        let received = Instant::now();
        let possible = server.micros - self.age(received)..=server.micros - self.age(sent);
        let mut state = self.state.lock();
        let before = state.server_at_start + state.offset_micros;
        if self.stand_in.is_none() && !possible.contains(&state.server_at_start) {
            state.server_at_start = *possible.start();
        }
        // A request that was under way during a move may have read the offset before it.
        if sent >= state.offset_since && offset_micros != state.offset_micros {
            (state.offset_micros, state.offset_since) = (offset_micros, received);
            return true;
        }
        (state.server_at_start + state.offset_micros - before).abs() > JUMP_MICROS
    }

    /// Takes in the offset that this node has just stored.
    pub fn set_offset(&self, offset_micros: i64) {
        let mut state = self.state.lock();
        (state.offset_micros, state.offset_since) = (offset_micros, Instant::now());
    }

    fn age(&self, at: Instant) -> i64 {
        at.saturating_duration_since(self.started).as_micros() as i64
    }
}

/// Refuses a node with a test clock on data that was created without one.
pub fn check_test_clock(created_with_it: bool, asked: bool) -> Result<()> {
    if asked && !created_with_it {
        return Err(Error::invalid(
            "--test-clock: this store's data was created without it, and moving its clock would \
             deliver real messages early; leave the flag out, or use an empty store",
        ));
    }
    Ok(())
}

/// Smaller corrections are not worth waking every poll.
const JUMP_MICROS: i64 = 20_000;

struct State {
    /// The server's time at `started`, in microseconds.
    server_at_start: i64,
    offset_micros: i64,
    offset_since: Instant,
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    const HOUR_MICROS: i64 = 3_600_000_000;
    const SERVER: Now = Now { micros: 500_000 * HOUR_MICROS };

    fn hours_on(clock: &StoreClock) -> i64 {
        (clock.now().micros - SERVER.micros).div_euclid(HOUR_MICROS)
    }

    #[test]
    fn it_follows_the_server_both_ways_and_is_never_ahead() {
        let clock = StoreClock::new(None);
        for hours in [0, 5, -7] {
            let (sent, server) = (Instant::now(), SERVER.micros + hours * HOUR_MICROS);
            assert!(clock.observe(sent, Now { micros: server }, 0));
            let now = clock.now().micros;
            assert!((server..=server + sent.elapsed().as_micros() as i64 + 1).contains(&now));
        }
    }

    #[test]
    fn a_slow_reply_does_not_hold_it_back() {
        let clock = StoreClock::new(None);
        let (sent, read) = (Instant::now(), SERVER);
        std::thread::sleep(Duration::from_millis(2));
        let later = Now { micros: read.micros + 1_000 };
        clock.observe(Instant::now(), later, 0);
        assert!(!clock.observe(sent, read, 0));
        assert!(clock.now() >= later);
    }

    #[test]
    fn an_offset_read_before_a_move_does_not_undo_it() {
        let clock = StoreClock::new(None);
        let sent = Instant::now();
        clock.observe(sent, SERVER, 0);
        clock.set_offset(3 * HOUR_MICROS);
        clock.observe(sent, SERVER, 0);
        assert_eq!(hours_on(&clock), 3);
        assert!(clock.observe(Instant::now(), SERVER, 9 * HOUR_MICROS));
        assert_eq!(hours_on(&clock), 9);
    }
}
