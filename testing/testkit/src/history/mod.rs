//! A log of concurrent calls on one topic, and a check that it keeps the store's promises.
//!
//! Whoever makes the calls takes a [`History::start`] before each and [`History::record`]s it
//! afterwards. In the end they stop the faults, drain every group, and [`History::check`].
//!
//! The calls must keep to these rules:
//! - Each message has a body of its own, a due time rather than a delay, and no `max_wait`. It is sent
//!   again only with a `dedup_id`, and then not with `keep`.
//! - Every group exists from the start, takes every tag, and keeps its settings.
//! - There is no seek, redrive, discard or `force`.

mod deliveries;
mod ending;
mod events;
mod ledger;
mod life;
mod messages;
mod moments;
#[cfg(test)]
mod tests;
mod told;
mod violations;

use std::sync::Arc;

use laterq_core::*;
use parking_lot::Mutex;

use events::Log;
pub use events::{Ending, Event, GroupEnding, LookedUp, Outcome, Summary};
use ledger::Ledger;
use moments::Span;
pub use violations::{Violation, Violations};

/// Clones share one log.
#[derive(Clone)]
pub struct History {
    clock: Arc<dyn Clock>,
    log: Arc<Mutex<Log>>,
}

/// A call that has begun.
#[must_use]
pub struct Started(usize);

impl History {
    /// `clock` must show the server's time.
    pub fn new(clock: Arc<dyn Clock>) -> Self {
        Self { clock, log: Arc::default() }
    }

    pub fn start(&self) -> Started {
        Started(self.log.lock().moments.read(&*self.clock))
    }

    pub fn record(&self, Started(start): Started, event: Event) {
        let mut log = self.log.lock();
        let span = Span { start, end: log.moments.read(&*self.clock) };
        if let Event::Restart = event {
            log.moments.restarts.push(span);
        }
        log.events.push((span, event));
    }

    /// Another node of a set has begun to lead since `Started`. That undoes leases as a restart does,
    /// but ends no call with an unknown outcome, which some node may still pass on.
    pub fn record_takeover(&self, Started(start): Started) {
        let moments = &mut self.log.lock().moments;
        let end = moments.read(&*self.clock);
        moments.takeovers.push(Span { start, end });
    }

    /// Call this after each step of the clock, so that the check knows every time it has shown.
    pub fn note_clock(&self) {
        self.log.lock().moments.read(&*self.clock);
    }

    /// The ids that publishes were answered with.
    pub fn ids(&self) -> Vec<String> {
        let log = self.log.lock();
        let answers = log.events.iter().flat_map(|(_, event)| match event {
            Event::Publish { outcome: Outcome::Succeeded(answers), .. } => answers.as_slice(),
            _ => &[],
        });
        answers.filter(|answer| answer.is_new()).map(|answer| answer.id.clone()).collect()
    }

    pub fn check(&self, ending: &Ending) -> Result<Summary, Violations> {
        let log = self.log.lock();
        let mut found = Violations::default();
        let ledger = Ledger::new(&log, ending, &mut found);
        for life in &ledger.lives {
            messages::check(life, &log.moments, &mut found);
        }
        for group in &ending.groups {
            deliveries::check(&ledger, group, &log.moments, &mut found);
        }
        told::check(&ledger, ending, &mut found);
        ending::check(&ledger, ending, self.clock.now().millis(), &mut found);
        if found.0.is_empty() { Ok(ledger.summary) } else { Err(found) }
    }

    /// The calls in the order they ended, one a line, under the moments that violations name. Takeovers follow.
    pub fn transcript(&self) -> String {
        let log = self.log.lock();
        let line = |(span, event): &(Span, Event)| {
            format!("{span} at {}: {event:?}\n", log.moments.reading(span.end))
        };
        let takeovers = log.moments.takeovers.iter().map(|span| format!("{span}: Takeover\n"));
        log.events.iter().map(line).chain(takeovers).collect()
    }
}
