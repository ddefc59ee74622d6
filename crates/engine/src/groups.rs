//! Managing groups.

use std::sync::OnceLock;

use laterq_core::{
    Checkpoint, Error, ErrorKind, Expected, GroupInfo, GroupSettings, Millis, Result, Steer,
};

use crate::access::Role;
use crate::checkpoints::Changes;
use crate::condition::{Condition, if_found, until_undisturbed};
use crate::handles::Group;
use crate::validate;
use crate::webhook::{keep_secrets, new_secret};

impl Group<'_> {
    pub async fn info(&self) -> Result<GroupInfo> {
        let (store, topic, group) = self.store(Role::Read)?;
        store.group(topic, group).await
    }

    /// Creates the group or replaces its settings, with what `edit` makes of the present ones and
    /// the defaults. A webhook with an empty secret keeps the stored one, or gets a new one, and a
    /// header with an empty value keeps the stored one.
    ///
    /// Also returns that new secret: the one time that it is shown.
    pub async fn edit(
        &self,
        condition: &Condition,
        edit: impl Fn(Option<&GroupSettings>, GroupSettings) -> Result<GroupSettings>,
    ) -> Result<(GroupInfo, Option<String>)> {
        let (is_kept_ordered, made) = (self.is_kept_ordered().await?, OnceLock::new());
        let change = |stored: Option<&GroupSettings>| {
            condition.check(stored)?;
            let mut settings = self.edited(stored, is_kept_ordered, &edit)?;
            if let Some(webhook) = settings.webhook.as_mut().filter(|it| it.secret.is_empty()) {
                webhook.secret = made.get_or_init(new_secret).clone()?;
            }
            Ok(settings)
        };
        let info = self.audit("edit_group").of(self.change(change)).await?;
        let is_used = |made: &String| info.settings.webhook.iter().any(|it| it.secret == *made);
        let made = made.into_inner().and_then(Result::ok).filter(is_used);
        Ok((info, made))
    }

    /// The present settings, and what [`edit`](Self::edit) would store. A new secret is left empty.
    pub async fn preview(
        &self,
        edit: impl Fn(Option<&GroupSettings>, GroupSettings) -> Result<GroupSettings>,
    ) -> Result<(Option<GroupSettings>, GroupSettings)> {
        let is_kept_ordered = self.is_kept_ordered().await?;
        self.topic.require_not_moving().await?;
        let stored = self.settings().await?;
        let new = self.edited(stored.as_ref(), is_kept_ordered, edit)?;
        let start = stored.as_ref().map_or(new.start, |it| it.start);
        Ok((stored, GroupSettings { start, ..new }))
    }

    /// Gives the webhook a new secret. Returns it, and the time until which the old one signs too.
    pub async fn rotate_secret(&self, overlap_ms: i64) -> Result<(String, Millis)> {
        let (_, topic, group) = self.store(Role::Admin)?;
        validate::secret_overlap(overlap_ms)?;
        let (secret, until) = (new_secret()?, self.topic.engine.now().millis() + overlap_ms);
        let rotate = |stored: Option<&GroupSettings>| {
            let mut settings = stored.cloned().ok_or_else(|| Error::no_group(topic, group))?;
            let webhook = settings.webhook.as_mut().ok_or_else(|| {
                let detail =
                    format!("group `{group}` has no webhook, and so no secret; PUT one first");
                Error::new(ErrorKind::Conflict, detail)
            })?;
            let old = std::mem::replace(&mut webhook.secret, secret.clone());
            webhook.old_secret = (overlap_ms > 0).then_some((old, until));
            Ok(settings)
        };
        self.audit("rotate_secret").of(self.change(rotate)).await?;
        Ok((secret, until))
    }

    /// Like [`edit`](Self::edit), for settings that the server works out from stored ones, which
    /// need not fit the present limits. `change` is called again if they change meanwhile.
    pub async fn change(
        &self,
        change: impl Fn(Option<&GroupSettings>) -> Result<GroupSettings>,
    ) -> Result<GroupInfo> {
        let (store, topic, group) = self.store(Role::Admin)?;
        self.topic.require_not_moving().await?;
        until_undisturbed(|| async {
            let stored = self.settings().await?;
            let pause_reason = stored.as_ref().and_then(|it| it.pause_reason.clone());
            let new = GroupSettings { pause_reason, ..change(stored.as_ref())? };
            Ok(store.put_group_if(topic, group, &Expected::as_read(stored), new).await)
        })
        .await
    }

    pub async fn delete(&self, condition: &Condition) -> Result<()> {
        let (store, topic, group) = self.store(Role::Admin)?;
        let delete = until_undisturbed(|| async {
            self.topic.require_not_moving().await?;
            if *condition == Condition::Always {
                return Ok(store.delete_group(topic, group).await);
            }
            let stored = self.settings().await?;
            condition.check(stored.as_ref())?;
            Ok(store.delete_group_if(topic, group, &Expected::as_read(stored)).await)
        });
        self.audit("delete_group").of(delete).await
    }

    pub async fn steer(&self, steer: Steer) -> Result<GroupInfo> {
        let (store, topic, group) = self.store(Role::Admin)?;
        let action = match steer {
            Steer::Pause => "pause",
            Steer::Resume => "resume",
            Steer::Seek(to) => validate::start("to", to).map(|()| "seek")?,
        };
        let steered = async {
            if !matches!(steer, Steer::Seek(_)) {
                self.set_pause_reason(None, |it| steer == Steer::Resume || !it.paused).await?;
            }
            store.steer_group(topic, group, steer).await
        };
        self.audit(action).of(steered).await
    }

    /// Pauses the group and keeps the `reason`, if `applies` holds for its present settings.
    /// Says whether the group is paused; one that was so already stays as it is.
    pub async fn pause_because(
        &self,
        reason: &str,
        applies: impl Fn(&GroupSettings) -> bool,
    ) -> Result<bool> {
        let (store, topic, group) = self.store(Role::Admin)?;
        let is_to_pause = |it: &GroupInfo| !it.paused && applies(&it.settings);
        let found = self.set_pause_reason(Some(reason), is_to_pause).await?;
        if !is_to_pause(&found) {
            return Ok(found.paused);
        }
        tracing::warn!(topic, group, reason, "a group is paused until someone resumes it");
        Ok(store.steer_group(topic, group, Steer::Pause).await?.paused)
    }

    /// Until then, [`edit`](Self::edit) on any node leaves `ordered` on. Turning it on again
    /// afterwards would be too late: a waiting poll takes messages at once.
    pub async fn keep_ordered(&self, until: Millis) -> Result<()> {
        let name = self.order_checkpoint();
        until_undisturbed(|| async {
            let stored = self.topic.checkpoint(&name).await?;
            let new = Checkpoint { state: until.to_be_bytes().to_vec().into(), ..stored };
            Ok(self.topic.save_checkpoint(&name, new, Changes::default()).await)
        })
        .await
    }

    /// What `edit` makes of the `stored` settings, checked.
    fn edited(
        &self,
        stored: Option<&GroupSettings>,
        is_kept_ordered: bool,
        edit: impl Fn(Option<&GroupSettings>, GroupSettings) -> Result<GroupSettings>,
    ) -> Result<GroupSettings> {
        let engine = &self.topic.engine;
        let ordered = is_kept_ordered && stored.is_some_and(|it| it.ordered);
        let settings = edit(stored, GroupSettings { ordered, ..GroupSettings::default() })?;
        if ordered && !settings.ordered {
            let detail = "ordered: an orderly RocketMQ consumer relies on it; stop that consumer, and try again in two minutes";
            return Err(Error::new(ErrorKind::Conflict, detail));
        }
        let mut settings = validate::group_settings(settings, stored, engine.limits())?;
        if let Some(webhook) = &mut settings.webhook {
            engine.check_webhook_url(&webhook.url)?;
            keep_secrets(webhook, stored.and_then(|it| it.webhook.as_ref()))?;
        }
        Ok(settings)
    }

    async fn is_kept_ordered(&self) -> Result<bool> {
        let stored = if_found(self.topic.checkpoint(&self.order_checkpoint()).await)?;
        let until =
            stored.and_then(|it| it.state.first_chunk().copied().map(Millis::from_be_bytes));
        Ok(until.is_some_and(|until| self.topic.engine.now().millis() < until))
    }

    fn order_checkpoint(&self) -> String {
        format!("ordered.{}", self.name)
    }

    /// Stores `reason` if `applies` holds for the group, which is returned.
    async fn set_pause_reason(
        &self,
        reason: Option<&str>,
        applies: impl Fn(&GroupInfo) -> bool,
    ) -> Result<GroupInfo> {
        let (store, topic, group) = self.store(Role::Admin)?;
        self.topic.require_not_moving().await?;
        until_undisturbed(|| async {
            let found = self.info().await?;
            if found.settings.pause_reason.as_deref() == reason || !applies(&found) {
                return Ok(Ok(found));
            }
            let pause_reason = reason.map(str::to_owned);
            let new = GroupSettings { pause_reason, ..found.settings.clone() };
            Ok(store.put_group_if(topic, group, &Expected::Exactly(found.settings), new).await)
        })
        .await
    }

    async fn settings(&self) -> Result<Option<GroupSettings>> {
        Ok(if_found(self.info().await)?.map(|info| info.settings))
    }
}
