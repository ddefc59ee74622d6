//! Managing topics.

use data_encoding::BASE64URL_NOPAD;
use laterq_api as api;
use laterq_core::{Error, MAX_PAGE, Page, PageRequest, Result, TopicInfo};

use crate::{Caller, Engine, Role, Scope, validate};

impl Engine {
    pub async fn put_topic(&self, topic: &str, request: api::TopicSettings) -> Result<TopicInfo> {
        let settings = validate::topic_settings(request, self.0.store.topic_defaults())?;
        self.0.store.put_topic(topic, settings).await
    }

    pub async fn topic(&self, topic: &str) -> Result<TopicInfo> {
        self.0.store.topic(topic).await
    }

    /// Lists the topics that `caller` may read.
    pub async fn topics(&self, caller: &Caller, query: api::PageQuery) -> Result<Page<TopicInfo>> {
        let page = validate::page(query.limit, query.cursor)?;
        match caller.may(Role::Read, Scope::AllTopics) {
            true => self.0.turns.read_one(self.0.store.topics(&page)).await,
            false => self.0.turns.read_one(self.readable_topics(caller, page)).await,
        }
    }

    /// Shows every topic to `visit`, by name.
    pub async fn each_topic(&self, mut visit: impl FnMut(TopicInfo)) -> Result<()> {
        let mut scan = PageRequest::first(MAX_PAGE);
        loop {
            let page = self.0.store.topics(&scan).await?;
            page.items.into_iter().for_each(&mut visit);
            scan.cursor = page.next;
            if scan.cursor.is_none() {
                return Ok(());
            }
        }
    }

    pub async fn delete_topic(&self, topic: &str) -> Result<()> {
        self.0.store.delete_topic(topic).await
    }

    pub async fn forecast(&self, topic: &str, query: api::ForecastQuery) -> Result<api::Forecast> {
        let buckets = validate::buckets(query, self.now())?;
        Ok(api::Forecast::new(buckets, self.0.store.forecast(topic, buckets).await?))
    }

    /// A store's cursor could give away the name of a hidden topic, so each page starts over, and
    /// its cursor is the last name that it shows.
    async fn readable_topics(&self, caller: &Caller, page: PageRequest) -> Result<Page<TopicInfo>> {
        let after = BASE64URL_NOPAD.decode(page.cursor.unwrap_or_default().as_bytes());
        let after = after.map_err(|_| Error::bad_cursor())?;
        let is_wanted = |topic: &TopicInfo| {
            topic.name.as_bytes() > &*after && caller.may(Role::Read, Scope::Topic(&topic.name))
        };
        let (mut items, mut scan) = (Vec::new(), PageRequest::first(MAX_PAGE));
        loop {
            let scanned = self.0.store.topics(&scan).await?;
            items.extend(scanned.items.into_iter().filter(is_wanted));
            scan.cursor = scanned.next;
            if items.len() > page.limit {
                items.truncate(page.limit);
                let next = items.last().map(|last| BASE64URL_NOPAD.encode(last.name.as_bytes()));
                return Ok(Page { items, next });
            } else if scan.cursor.is_none() {
                return Ok(Page { items, next: None });
            }
        }
    }
}
