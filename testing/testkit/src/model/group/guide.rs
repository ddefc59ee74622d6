//! Following another store where the rules of lanes leave it a choice, and only there.

use std::collections::{BTreeMap, BTreeSet};

use laterq_core::*;

use super::open::{Open, Stage};
use super::{Group, Tenant};
use crate::model::timeline::Position;

/// A store chooses the order of each round, so a tenant may end one and begin the next.
const MOST_TURNS_AHEAD: usize = 2;

/// What a store did in a receive, by the model's ids.
#[derive(Default)]
pub struct Choices {
    pub handed_out: Vec<String>,
    /// Which expired messages die depends on the lanes that the store came to.
    pub dead: Vec<String>,
    /// So does which of the unwanted ones are skipped.
    pub skipped: Vec<String>,
}

#[derive(Default)]
pub struct Guide {
    /// For the next receive.
    pub choices: Choices,
    /// For each lane that waits, who has gone out at its priority since its last turn.
    passed_by: BTreeMap<(u8, Tenant), Vec<Tenant>>,
    /// Those that were behind a key when the receive began. The store may have freed them only later.
    were_blocked: BTreeSet<Position>,
}

impl Group {
    /// The ids of the messages that it will skip at their hand-out.
    pub fn unwanted(&self) -> Vec<String> {
        let unwanted = self.open.iter().filter(|&(&position, _)| self.is_unwanted(position));
        unwanted.map(|(_, open)| open.message.id.clone()).collect()
    }

    pub(super) fn follow_drops(&mut self, now: Millis) {
        let blocked = self.open.iter().filter(|(_, open)| open.stage == Stage::BehindKey);
        self.guide.were_blocked = blocked.map(|(&position, _)| position).collect();
        let dead = std::mem::take(&mut self.guide.choices.dead);
        let skipped = std::mem::take(&mut self.guide.choices.skipped);
        let is_dropped = |open: &Open| {
            let has_died = dead.contains(&open.message.id) && open.is_expired(now);
            open.is_in_lane(now) && (has_died || skipped.contains(&open.message.id))
        };
        while let Some(position) = self.find(is_dropped) {
            if self.is_unwanted(position) {
                self.finish(position, now);
            } else {
                self.make_dead(position, DeadReason::Expired, now, now);
            }
        }
    }

    /// The store's delivery of this number, if the rules allow it.
    pub(super) fn follow(&mut self, number: usize, now: Now) -> Option<Position> {
        let id = self.guide.choices.handed_out.get(number)?;
        let chosen = self.candidates(now).find(|(_, open)| open.message.id == *id)?;
        let (position, (priority, tenant)) = (chosen.0, chosen.1.lane());
        let mut passed_by = BTreeMap::new();
        for rival in self.candidates(now).filter(|(at, _)| !self.guide.were_blocked.contains(at)) {
            if must_precede(rival, chosen, now.millis()) {
                return None;
            }
            let lane = (rival.1.lane().0, rival.1.tenant().clone());
            let mut ahead = self.guide.passed_by.get(&lane).cloned().unwrap_or_default();
            if rival.1.lane() == chosen.1.lane() {
                continue;
            } else if lane.0 == priority {
                ahead.push(tenant.clone());
            }
            if ahead.iter().filter(|&other| other == tenant).count() > MOST_TURNS_AHEAD {
                return None;
            }
            passed_by.insert(lane, ahead);
        }
        self.guide.passed_by = passed_by;
        Some(position)
    }
}

/// A message whose key came free may go as a repeat from when it joined, or as a first attempt.
fn must_precede(
    (at, first): (Position, &Open),
    (then_at, then): (Position, &Open),
    now: Millis,
) -> bool {
    let latest = if first.was_freed { Millis::MAX } else { first.rank() };
    let earliest =
        then.rank().min(if then.was_freed { then_at.joined_at.min(now) } else { Millis::MAX });
    first.lane().0 > then.lane().0
        || (first.lane() == then.lane() && (latest, at) < (earliest, then_at))
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::{ManualClock, ModelData, ModelStore};

    #[tokio::test]
    async fn any_order_of_a_round_is_followed() {
        assert!(is_followed("z1 a1 b1 a2 b2 a3 b3").await);
        assert!(is_followed("z1 b1 a1 a2 b2 b3 a3").await);
    }

    #[tokio::test]
    async fn a_broken_priority_order_or_turn_is_not() {
        assert!(!is_followed("a1 z1 b1 a2 b2 a3 b3").await);
        assert!(!is_followed("z1 a2 b1 a1 b2 a3 b3").await);
        assert!(!is_followed("z1 a1 a2 a3 b1 b2 b3").await);
    }

    /// In receives of one. A text's letter is its tenant, and `z` has a priority.
    async fn is_followed(order: &str) -> bool {
        let model = ModelStore::open(&ModelData::default(), Arc::new(ManualClock::new(0)), false);
        model.put_group("t", "g", GroupSettings::default()).await.unwrap();
        let mut ids = BTreeMap::new();
        for text in ["a1", "a2", "a3", "b1", "b2", "b3", "z1"] {
            let (tenant, priority) = (Some(text[..1].to_owned()), u8::from(text == "z1"));
            let content = Content { tenant, priority, ..Content::default() };
            let new = vec![NewMessage { content, ..NewMessage::default() }];
            ids.insert(text, model.publish("t", new, false).await.unwrap().remove(0).id);
        }
        for id in order.split(' ').map(|text| &ids[text]) {
            model
                .guide("t", "g", Choices { handed_out: vec![id.clone()], ..Default::default() })
                .unwrap();
            let received = model.receive("t", "g", Receive::up_to(1)).await.unwrap();
            if received.deliveries[0].message.id != *id {
                return false;
            }
        }
        true
    }
}
