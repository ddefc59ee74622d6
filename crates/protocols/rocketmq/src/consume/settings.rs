//! Bringing a group in line with its consumers.
//!
//! Every write is conditional on what was read, and what is to be done is saved before it is done.
//! So any node may do this at any time, and finishes what another had begun.

use laterq_core::{Checkpoint, Error, ErrorKind, GroupSettings, Limits, Millis};
use laterq_engine::{Changes, if_found};

use super::group::{Group, Needs, View};
use super::start::StartAt;
use super::subscribers::{CLOCK_ERROR_MS, SAVE_EVERY_MS, Subscribers};
use crate::refusal::{Refusal, Result};
use crate::status;

/// A client's default `maxReconsumeTimes`, and the first delivery.
pub(crate) const DEFAULT_ATTEMPTS: u32 = 17;
/// The level of the first retry. Each further one is a level higher.
pub(super) const FIRST_RETRY_LEVEL: usize = 3;

/// For so long after an orderly consumer was last seen, no PUT takes `ordered` away.
const ORDER_KEPT_MS: i64 = 3 * SAVE_EVERY_MS;
const MOST_TRIES: usize = 50;

impl View {
    /// Whether [`Group::adapt`] has nothing to do for this consumer.
    pub fn suits(&self, needs: &Needs, now: Millis) -> bool {
        let is_set_up = match may_change(&self.settings, needs) {
            true => self.is_adapted && (self.settings.ordered || !needs.is_orderly),
            false => lacking(&self.settings, needs).is_none(),
        };
        is_set_up
            && self.subscribers.knows(&needs.selector, needs.version, now)
            && !must_keep_order(needs, self.order_kept_at, now)
    }
}

impl Group {
    pub async fn adapt(
        &self,
        needs: &Needs,
        start: Option<StartAt>,
        mut order_kept_at: Option<Millis>,
    ) -> Result<View> {
        for _ in 0..MOST_TRIES {
            match self.try_to_adapt(needs, start, &mut order_kept_at).await {
                Ok(Some(outcome)) => return outcome,
                Err(error) if error.kind != ErrorKind::Stale => return Err(error.into()),
                Ok(None) | Err(_) => {}
            }
        }
        Err(Refusal::new(status::BUSY, "consumerGroup: others keep changing it; try again"))
    }

    /// Lets the group, or one of its replays, have more than the default number of attempts.
    pub async fn raise_attempts(&self, name: &str, max_attempts: u32) -> laterq_core::Result<()> {
        let raise = |stored: Option<&GroupSettings>| {
            let mut settings = stored.ok_or_else(|| Error::no_group(&self.topic, name))?.clone();
            if settings.max_attempts == DEFAULT_ATTEMPTS && settings.webhook.is_none() {
                settings.max_attempts = max_attempts;
            }
            Ok(settings)
        };
        self.sibling(name)?.change(raise).await.map(drop)
    }

    /// With the revision that [`save`](Self::save) needs.
    pub async fn load(&self) -> laterq_core::Result<(u64, Subscribers)> {
        let stored = self.main()?.topic().checkpoint(&self.checkpoint_name()).await;
        let Checkpoint { revision, state } = if_found(stored)?.unwrap_or_default();
        if state.is_empty() {
            return Ok((revision, Subscribers::default()));
        }
        let subscribers = serde_json::from_slice(&state).map_err(|cause| {
            Error::unavailable(format!(
                "consumerGroup: its stored consumers are unreadable: {cause}"
            ))
        })?;
        Ok((revision, subscribers))
    }

    /// `Stale` if another node has saved since `revision`.
    pub async fn save(&self, revision: u64, subscribers: &Subscribers) -> laterq_core::Result<()> {
        let state = serde_json::to_vec(subscribers).expect("it has no maps").into();
        let (name, checkpoint) = (self.checkpoint_name(), Checkpoint { revision, state });
        self.main()?.topic().save_checkpoint(&name, checkpoint, Changes::default()).await
    }

    /// `None` after a step that calls for another look.
    async fn try_to_adapt(
        &self,
        needs: &Needs,
        start: Option<StartAt>,
        order_kept_at: &mut Option<Millis>,
    ) -> laterq_core::Result<Option<Result<View>>> {
        let now = self.engine.now().millis();
        // Before the subscribers: tags that are written over these settings then miss nobody's.
        let group = match (self.main()?.info().await, start) {
            (Err(error), Some(start)) if error.kind == ErrorKind::NotFound => {
                return self.create(start).await.map(|()| None);
            }
            (found, _) => found?,
        };
        let (mut revision, stored) = self.load().await?;
        if stored.start.is_some() {
            return self.move_to_start(&group.settings, revision, stored).await.map(|()| None);
        }
        let (present, is_adapted) = (&group.settings, may_change(&group.settings, needs));
        if let Some(lacking) = lacking(present, needs).filter(|_| !is_adapted) {
            let detail = format!(
                "consumerGroup: this consumer may not change group `{}`; PUT it with {lacking}",
                self.name
            );
            return Ok(Some(Err(Refusal::new(status::NO_PERMISSION, detail))));
        }

        let mut subscribers = stored.clone();
        subscribers.note_group(&group, now);
        if let Err(refusal) = subscribers.note_consumer(&needs.selector, needs.version, now) {
            return Ok(Some(Err(refusal)));
        }
        for abandoned in subscribers.take_abandoned_replays() {
            self.remove_replay(&abandoned).await?;
        }
        let mut settings = present.clone();
        if is_adapted {
            settings.tags = subscribers.merged_tags();
            settings.ordered |= needs.is_orderly;
            adopt_retries(&mut settings, needs, self.engine.limits());
            present.tags.iter().for_each(|had| subscribers.plan_replay(&self.name, had, &stored));
        }
        let _charge = match self.registry.take(subscribers.size() + settings.size()) {
            Ok(charge) => charge,
            Err(refusal) => return Ok(Some(Err(refusal))),
        };

        if subscribers != stored {
            self.save(revision, &subscribers).await?;
            revision += 1;
        }
        if must_keep_order(needs, *order_kept_at, now) {
            self.registry.orderly.add(&self.engine, &self.topic).await?;
            self.main()?.keep_ordered(now + ORDER_KEPT_MS).await?;
            *order_kept_at = Some(now);
        }
        if is_adapted {
            self.apply(present, &settings, revision, &mut subscribers).await?;
        }
        let order_kept_at = *order_kept_at;
        Ok(Some(Ok(View { settings, subscribers, is_adapted, order_kept_at, _charge })))
    }

    /// Changes the settings, and sets up the replays for the tags that join thereby.
    async fn apply(
        &self,
        present: &GroupSettings,
        wanted: &GroupSettings,
        revision: u64,
        subscribers: &mut Subscribers,
    ) -> laterq_core::Result<()> {
        let mut planned: Vec<_> =
            subscribers.replays.iter_mut().filter(|replay| replay.until.is_none()).collect();
        for replay in &planned {
            self.create_replay(replay, wanted).await?;
        }
        if wanted != present {
            let change = |stored: Option<&GroupSettings>| match stored == Some(present) {
                true => Ok(wanted.clone()),
                false => Err(Error::stale()),
            };
            self.main()?.change(change).await?;
        }
        if planned.is_empty() {
            return Ok(());
        }
        let until = self.engine.now().after(CLOCK_ERROR_MS);
        planned.iter_mut().for_each(|replay| replay.until = Some(until));
        self.save(revision, subscribers).await
    }

    fn checkpoint_name(&self) -> String {
        format!("rocketmq.{}", self.name)
    }
}

fn may_change(settings: &GroupSettings, needs: &Needs) -> bool {
    needs.may_change_group && settings.webhook.is_none()
}

fn must_keep_order(needs: &Needs, kept_at: Option<Millis>, now: Millis) -> bool {
    needs.is_orderly && kept_at.is_none_or(|at| !(at..at + SAVE_EVERY_MS).contains(&now))
}

/// What a group must be PUT with for a consumer that may not change it.
fn lacking(settings: &GroupSettings, needs: &Needs) -> Option<&'static str> {
    let covers = match &settings.tags {
        Some(tags) => tags.iter().all(|tag| needs.selector.tags.takes(Some(tag))),
        None => needs.selector.tags.takes_all(),
    };
    if needs.selector.sql.is_some() && settings.webhook.is_some() {
        Some("no webhook, whose messages the filter would drop")
    } else if covers {
        (needs.is_orderly && !settings.ordered).then_some("`ordered`")
    } else {
        Some("the `tags` of the subscription")
    }
}

/// Only instead of laterq's defaults: retries that somebody chose stay.
fn adopt_retries(settings: &mut GroupSettings, needs: &Needs, limits: &Limits) {
    let (defaults, levels) = (GroupSettings::default(), &limits.delay_levels_ms);
    let ladder = &levels[FIRST_RETRY_LEVEL.min(levels.len()).saturating_sub(1)..];
    if settings.max_attempts == defaults.max_attempts && settings.backoff_ms == defaults.backoff_ms
    {
        settings.backoff_ms = ladder.to_vec();
        (settings.max_attempts, settings.jitter) = (DEFAULT_ATTEMPTS, 0.0);
    }
    if needs.is_popping && settings.backoff_ms == ladder {
        settings.backoff_ms = vec![0];
    }
}
