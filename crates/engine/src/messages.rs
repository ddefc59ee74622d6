//! What a producer does: publish and find.

use laterq_core::{Error, Listed, MessageFilter, Page, PageRequest, Published, Result, Traced};

use crate::access::Role;
use crate::handles::Topic;
use crate::validate::{self, CheckedMessage, Draft};

impl Topic<'_> {
    pub async fn publish_one(&self, message: Draft) -> Result<Published> {
        let message = message.check(self.engine.limits(), self.engine.now())?;
        let published = self.publish_checked(vec![message]).await?.pop();
        published.ok_or_else(|| Error::unavailable("the store did not answer for the message"))
    }

    /// One entry that is invalid, or that the protocol could not read, refuses them all.
    pub async fn publish(
        &self,
        messages: impl ExactSizeIterator<Item = Result<Draft>>,
    ) -> Result<Vec<Published>> {
        let messages = validate::messages(messages, self.engine.limits(), self.engine.now())?;
        self.publish_checked(messages).await
    }

    /// For a protocol that checks each request as it arrives, and then stores many in one call.
    pub async fn publish_checked(&self, messages: Vec<CheckedMessage>) -> Result<Vec<Published>> {
        let (store, engine) = (self.store(Role::Publish)?, &self.engine);
        // This reuses the vector.
        let mut messages: Vec<_> = messages.into_iter().map(CheckedMessage::into_inner).collect();
        messages.iter_mut().for_each(|it| it.content.publisher = self.by().map(str::to_owned));
        let _charge = engine.admit(&messages)?;
        let published = store.publish(&self.name, messages, engine.auto_create()).await?;
        let stored = published.iter().filter(|it| it.is_new()).count();
        engine.telemetry().published(&self.name, stored as u64, engine.now());
        Ok(published)
    }

    pub async fn message(&self, id: &str) -> Result<Traced> {
        let read = self.store(Role::Read)?.message(&self.name, id);
        self.engine.read_one(&self.name, read).await
    }

    pub async fn messages(
        &self,
        filter: &MessageFilter,
        page: PageRequest,
    ) -> Result<Page<Listed>> {
        let store = self.store(Role::Read)?;
        validate::message_filter(filter)?;
        let read = async |page| store.messages(&self.name, filter, &page).await;
        self.engine.read_page(&self.name, page, read).await
    }
}
