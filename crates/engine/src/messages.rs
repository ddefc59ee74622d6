//! What a producer does: publish, find, cancel and reschedule.

use laterq_api as api;
use laterq_core::{
    ChangeReport, Error, ErrorKind, Listed, NewMessage, Page, PublishOutcome, Published, Result,
    Traced,
};

use crate::{Caller, Engine, Role, Scope, validate};

impl Engine {
    pub async fn publish_one(&self, topic: &str, message: api::Publish) -> Result<Published> {
        let message = validate::message(message, self.limits(), self.now())?;
        let published = self.store_messages(topic, vec![message]).await?.pop();
        published.ok_or_else(|| Error::unavailable("the store did not answer for the message"))
    }

    /// One invalid entry refuses them all.
    pub async fn publish(
        &self,
        topic: &str,
        messages: Vec<api::Publish>,
    ) -> Result<Vec<Published>> {
        let messages = validate::messages(messages, self.limits(), self.now())?;
        self.store_messages(topic, messages).await
    }

    pub async fn message(&self, topic: &str, id: &str) -> Result<Traced> {
        self.0.turns.read_one(self.0.store.message(topic, id)).await
    }

    pub async fn messages(&self, topic: &str, query: api::MessageQuery) -> Result<Page<Listed>> {
        let (filter, page) = validate::message_query(query)?;
        self.0.turns.read_page(self.0.store.messages(topic, &filter, &page)).await
    }

    pub async fn cancel(
        &self,
        caller: &Caller,
        topic: &str,
        request: api::Cancel,
    ) -> Result<ChangeReport> {
        let api::Cancel { keys, ids, tag, force } = request;
        if force == Some(true) {
            caller.require(Role::Admin, Scope::Topic(topic))?;
        }
        let selection = validate::selection(keys, ids, tag, self.limits())?;
        let report = self.0.store.cancel(topic, &selection, force == Some(true)).await;
        let report = self.excuse_missing_topic(report)?;
        self.0.telemetry.cancelled(topic, report.changed, self.now());
        Ok(report)
    }

    pub async fn reschedule(&self, topic: &str, request: api::Reschedule) -> Result<ChangeReport> {
        let (selection, due_at) = validate::reschedule(request, self.limits(), self.now())?;
        self.excuse_missing_topic(self.0.store.reschedule(topic, &selection, due_at).await)
    }

    /// Publishes what [`validate::message`] returned, to which a door may have added an envelope.
    pub async fn store_messages(
        &self,
        topic: &str,
        messages: Vec<NewMessage>,
    ) -> Result<Vec<Published>> {
        let published = self.0.store.publish(topic, messages, self.0.settings.auto_create).await?;
        let is_new = |it: &&Published| {
            matches!(it.outcome, PublishOutcome::Created | PublishOutcome::Replaced)
        };
        self.0.telemetry.published(topic, published.iter().filter(is_new).count(), self.now());
        Ok(published)
    }

    /// Where topics appear on first use, one that has not appeared yet simply has no match.
    fn excuse_missing_topic(&self, report: Result<ChangeReport>) -> Result<ChangeReport> {
        match report {
            Err(error) if error.kind == ErrorKind::NotFound && self.0.settings.auto_create => {
                Ok(ChangeReport::default())
            }
            report => report,
        }
    }
}
