//! What a producer does: publish, find, cancel and reschedule.

use laterq_core::{
    ChangeReport, Error, ErrorKind, Listed, MessageFilter, Page, PageRequest, Published, Result,
    Selection, Traced,
};

use crate::access::Role;
use crate::handles::Topic;
use crate::validate::{self, CheckedMessage, Draft, When};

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
        let messages: Vec<_> = messages.into_iter().map(CheckedMessage::into_inner).collect();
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

    /// `force` also removes messages that are already due.
    pub async fn cancel(&self, selection: Selection, force: bool) -> Result<ChangeReport> {
        let store = self.store(if force { Role::Admin } else { Role::Publish })?;
        let engine = &self.engine;
        let selection = validate::selection(selection, engine.limits())?;
        let _charge = engine.0.memory.for_report(&selection, engine.limits()).await?;
        let report =
            self.excuse_missing_topic(store.cancel(&self.name, &selection, force).await)?;
        engine.telemetry().cancelled(&self.name, report.changed, engine.now());
        Ok(report)
    }

    pub async fn reschedule(&self, selection: Selection, when: &When) -> Result<ChangeReport> {
        let (store, engine) = (self.store(Role::Publish)?, &self.engine);
        let selection = validate::selection(selection, engine.limits())?;
        let due_at = when.new_due_time(engine.limits(), engine.now())?;
        engine.0.safety.admit_new_messages()?;
        let _charge = engine.0.memory.for_report(&selection, engine.limits()).await?;
        self.excuse_missing_topic(store.reschedule(&self.name, &selection, due_at).await)
    }

    /// Where topics appear on first use, one that has not appeared yet simply has no match.
    fn excuse_missing_topic(&self, report: Result<ChangeReport>) -> Result<ChangeReport> {
        match report {
            Err(error) if error.kind == ErrorKind::NotFound && self.engine.auto_create() => {
                Ok(ChangeReport::default())
            }
            report => report,
        }
    }
}
