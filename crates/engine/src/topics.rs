//! Managing topics.

use laterq_api as api;
use laterq_core::{Page, Result, TopicInfo};

use crate::{Engine, validate};

impl Engine {
    pub async fn put_topic(&self, topic: &str, request: api::TopicSettings) -> Result<TopicInfo> {
        let settings = validate::topic_settings(request, self.0.store.topic_defaults())?;
        self.0.store.put_topic(topic, settings).await
    }

    pub async fn topic(&self, topic: &str) -> Result<TopicInfo> {
        self.0.store.topic(topic).await
    }

    pub async fn topics(&self, query: api::PageQuery) -> Result<Page<TopicInfo>> {
        self.0.store.topics(&validate::page(query.limit, query.cursor)?).await
    }

    pub async fn delete_topic(&self, topic: &str) -> Result<()> {
        self.0.store.delete_topic(topic).await
    }

    pub async fn forecast(&self, topic: &str, query: api::ForecastQuery) -> Result<api::Forecast> {
        let buckets = validate::buckets(query, self.now())?;
        Ok(api::Forecast::new(buckets, self.0.store.forecast(topic, buckets).await?))
    }
}
