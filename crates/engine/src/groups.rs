//! Managing groups and their dead letters.

use laterq_api as api;
use laterq_core::{DeadAction, DeadLetter, ErrorKind, GroupInfo, Page, Result, Steer};

use crate::webhook::new_secret;
use crate::{Engine, validate};

impl Engine {
    /// Also returns the webhook's secret if it was made just now: the one time that it is shown.
    pub async fn put_group(
        &self,
        topic: &str,
        group: &str,
        request: api::GroupSettings,
    ) -> Result<(GroupInfo, Option<String>)> {
        let mut settings = validate::group_settings(request, self.limits())?;
        let Some(webhook) = &mut settings.webhook else {
            return Ok((self.0.store.put_group(topic, group, settings).await?, None));
        };
        self.check_webhook_url(&webhook.url)?;
        let _turn = self.0.webhook_put.lock().await;
        let mut made = None;
        if webhook.secret.is_empty() {
            webhook.secret = match self.webhook_secret(topic, group).await? {
                Some(kept) => kept,
                None => made.insert(new_secret()?).clone(),
            };
        }
        Ok((self.0.store.put_group(topic, group, settings).await?, made))
    }

    pub async fn group(&self, topic: &str, group: &str) -> Result<GroupInfo> {
        self.0.store.group(topic, group).await
    }

    pub async fn delete_group(&self, topic: &str, group: &str) -> Result<()> {
        self.0.store.delete_group(topic, group).await
    }

    pub async fn steer_group(&self, topic: &str, group: &str, steer: Steer) -> Result<GroupInfo> {
        self.0.store.steer_group(topic, group, steer).await
    }

    pub async fn dead_letters(
        &self,
        topic: &str,
        group: &str,
        query: api::DeadQuery,
    ) -> Result<Page<DeadLetter>> {
        let (filter, page) = validate::dead_query(query)?;
        self.0.turns.read_page(self.0.store.dead_letters(topic, group, &filter, &page)).await
    }

    pub async fn redrive(&self, topic: &str, group: &str, request: api::Redrive) -> Result<u64> {
        let (selection, action) = validate::redrive(request, self.limits())?;
        self.0.store.resolve_dead(topic, group, &selection, action).await
    }

    pub async fn discard(&self, topic: &str, group: &str, request: api::Discard) -> Result<u64> {
        let selection = validate::dead_selection(request, self.limits())?;
        self.0.store.resolve_dead(topic, group, &selection, DeadAction::Discard).await
    }

    async fn webhook_secret(&self, topic: &str, group: &str) -> Result<Option<String>> {
        match self.group(topic, group).await {
            Err(error) if error.kind == ErrorKind::NotFound => Ok(None),
            found => Ok(found?.settings.webhook.map(|webhook| webhook.secret)),
        }
    }
}
