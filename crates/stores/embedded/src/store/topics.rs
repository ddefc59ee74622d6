//! Describing topics, a few groups at a time.

use laterq_core::{ErrorKind, Page, PageRequest, Result, TopicInfo, cursor_after};

use crate::admission::Access;
use crate::log::CommitNumber;
use crate::open::EmbeddedStore;

impl EmbeddedStore {
    pub(super) async fn describe(&self, topic: &str) -> Result<(TopicInfo, CommitNumber)> {
        let mut groups = Vec::new();
        self.shared
            .steps(topic, Access::LOOKING.in_all_groups(), |op| Ok(op.describe(&mut groups)?))
            .await
    }

    pub(super) async fn describe_page(&self, page: &PageRequest) -> Result<Page<TopicInfo>> {
        let (mut names, mut commit) =
            self.shared.transact(|queues, _| Ok(queues.topic_names(page)?))?;
        let (mut items, mut bytes) = (Vec::<TopicInfo>::new(), 0);
        for name in &names.items {
            if page.is_full(items.len(), bytes) {
                names.next = items.last().map(|last| cursor_after(&last.name));
                break;
            }
            match self.describe(name).await {
                Ok((info, covering)) => {
                    bytes += info.size();
                    items.push(info);
                    commit = covering;
                }
                Err(deleted_meanwhile) if deleted_meanwhile.kind == ErrorKind::NotFound => {}
                Err(error) => return Err(error),
            }
            tokio::task::coop::consume_budget().await;
        }
        self.shared.confirmed((Page { items, next: names.next }, commit)).await
    }
}
