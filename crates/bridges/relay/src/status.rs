//! What a bridge tells the log and the metrics.

use std::sync::Arc;

use laterq_engine::Engine;
use laterq_engine::telemetry::{self, BridgeEvent, BridgeMeter, LinkState};
use parking_lot::Mutex;

use crate::{BridgeSettings, Outcome, Refusal};

/// The parts of a bridge, each of which can fail alone.
#[derive(Clone, Copy)]
pub(crate) enum Side {
    Intake,
    Target,
    /// The store, for the intake.
    Writing,
    /// The store, for the target.
    Reading,
}

const SIDES: [&str; 4] = ["intake", "target", "writing to the store", "reading from the store"];

pub(crate) struct Status {
    name: String,
    meter: Arc<BridgeMeter>,
    /// By [`Side`].
    states: Mutex<[LinkState; 4]>,
}

impl Status {
    pub fn new(engine: &Engine, settings: &BridgeSettings) -> Self {
        let BridgeSettings { name, kind, topic, .. } = settings;
        let kind = BridgeSettings::KINDS.into_iter().find(|known| known == kind);
        let meter = engine.telemetry().bridge(name, kind.unwrap_or("other"), topic);
        if settings.intake.is_some() {
            meter.set(telemetry::Side::Intake, LinkState::Connecting);
        }
        if settings.has_targets() {
            meter.set(telemetry::Side::Target, LinkState::Connecting);
        }
        let states = [LinkState::Connecting, LinkState::Connecting, LinkState::Up, LinkState::Up];
        Self { name: name.clone(), meter, states: Mutex::new(states) }
    }

    pub fn working(&self, side: Side) {
        if self.change(side, LinkState::Up) {
            let side = SIDES[side as usize];
            tracing::info!(bridge = self.name, side, "a bridge is connected");
        }
    }

    /// A cause that persists is logged once.
    pub fn failing(&self, side: Side, cause: &str) {
        if self.change(side, LinkState::Down(cause.to_owned())) {
            let side = SIDES[side as usize];
            tracing::warn!(bridge = self.name, side, cause, "a bridge is interrupted; retrying");
        }
    }

    pub fn is_failing(&self, side: Side) -> bool {
        matches!(self.states.lock()[side as usize], LinkState::Down(_))
    }

    /// A batch of `size` messages was acknowledged at the intake.
    pub fn taken(&self, size: usize, refusals: &[Refusal]) {
        let count = refusals.len();
        self.meter.count(BridgeEvent::Taken, size - count);
        if let Some(Refusal { reason, .. }) = refusals.first() {
            self.meter.count(BridgeEvent::Refused, count);
            tracing::warn!(bridge = self.name, count, reason, "a bridge refused messages");
        }
    }

    pub fn answered<'a>(&self, outcomes: impl IntoIterator<Item = &'a Outcome>) {
        let (mut forwarded, mut failed, mut last_cause) = (0, 0, None);
        for outcome in outcomes {
            match outcome {
                Outcome::Delivered => forwarded += 1,
                Outcome::Retry { error, .. } | Outcome::Reject { error } => {
                    (failed, last_cause) = (failed + 1, Some(error));
                }
            }
        }
        self.meter.count(BridgeEvent::Forwarded, forwarded);
        if let Some(cause) = last_cause {
            self.meter.count(BridgeEvent::Failed, failed);
            tracing::warn!(bridge = self.name, count = failed, cause, "a bridge could not deliver");
        }
    }

    /// Whether the state is a new one. An end of the bridge is up only if its store is too.
    fn change(&self, side: Side, state: LinkState) -> bool {
        let mut states = self.states.lock();
        if states[side as usize] == state {
            return false;
        }
        states[side as usize] = state;
        let (end, broker, store) = match side {
            Side::Intake | Side::Writing => (telemetry::Side::Intake, Side::Intake, Side::Writing),
            Side::Target | Side::Reading => (telemetry::Side::Target, Side::Target, Side::Reading),
        };
        let shown = match (&states[broker as usize], &states[store as usize]) {
            (LinkState::Up | LinkState::Connecting, LinkState::Down(_)) => store,
            _ => broker,
        };
        self.meter.set(end, states[shown as usize].clone());
        true
    }
}
