//! The state of a bridge.

use parking_lot::Mutex;

pub struct BridgeMeter(Mutex<BridgeReport>);

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct BridgeReport {
    pub name: String,
    /// Such as `kafka`.
    pub kind: &'static str,
    pub topic: String,
    /// `None` if the bridge has no such side.
    pub intake: Option<LinkState>,
    pub target: Option<LinkState>,
    pub counts: BridgeCounts,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Side {
    Intake,
    Target,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum LinkState {
    /// For the first time.
    Connecting,
    Up,
    /// The reason is shown to users, so it must hold no secret.
    Down(String),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum BridgeEvent {
    /// Taken from the intake and carried out.
    Taken,
    /// Moved from the intake to its dead letters.
    Refused,
    /// Confirmed by the target.
    Forwarded,
    /// An attempt at the target that failed.
    Failed,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct BridgeCounts {
    pub taken: u64,
    pub refused: u64,
    pub forwarded: u64,
    pub failed: u64,
}

impl BridgeMeter {
    pub(super) fn new(name: &str, kind: &'static str, topic: &str) -> Self {
        let (name, topic, counts) = (name.to_owned(), topic.to_owned(), BridgeCounts::default());
        Self(Mutex::new(BridgeReport { name, kind, topic, intake: None, target: None, counts }))
    }

    pub fn set(&self, side: Side, state: LinkState) {
        let mut report = self.0.lock();
        match side {
            Side::Intake => report.intake = Some(state),
            Side::Target => report.target = Some(state),
        }
    }

    pub fn count(&self, event: BridgeEvent, messages: usize) {
        let counts = &mut self.0.lock().counts;
        *match event {
            BridgeEvent::Taken => &mut counts.taken,
            BridgeEvent::Refused => &mut counts.refused,
            BridgeEvent::Forwarded => &mut counts.forwarded,
            BridgeEvent::Failed => &mut counts.failed,
        } += messages as u64;
    }

    pub fn report(&self) -> BridgeReport {
        self.0.lock().clone()
    }
}
