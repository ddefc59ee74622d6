//! Topics and groups: their settings and counts.

use data_encoding::HEXLOWER;
use futures_util::{StreamExt, TryStreamExt, stream};
use laterq_core::*;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::json;

use crate::arguments::{Argument, number};
use crate::link::About;
use crate::node::Node;
use crate::rows::{Column, get, unexpected};

impl Node {
    /// Creates a topic if it is missing, and with `settings` sets them.
    pub async fn put_topic(&self, topic: &str, settings: Option<TopicSettings>) -> Result<()> {
        let sql = "CALL laterq.put_topic($2, $3, $4, $5)";
        let (retention_ms, window_ms) =
            settings.map(|it| (it.retention_ms, it.dedup_window_ms)).unzip();
        let quota = number(self.link.quotas.topics);
        let arguments: [&dyn Argument; _] = [&topic, &quota, &retention_ms, &window_ms];
        self.link.query(About::topic(topic), sql, &arguments).await.map(drop)
    }

    pub async fn delete_topic(&self, topic: &str) -> Result<()> {
        let sql = "CALL laterq.delete_topic($now, $2)";
        self.link.query(About::topic(topic), sql, &[&topic]).await?;
        self.watcher.wake(Wake::Settings { topic, group: None });
        self.watcher.wake(Wake::Upkeep { at: self.now() });
        Ok(())
    }

    /// Without `settings`, it creates a group with the default ones, unless there is or was one.
    pub async fn put_group(
        &self,
        about: About<'_>,
        settings: Option<&GroupSettings>,
    ) -> Result<()> {
        let (is_put, defaults) = (settings.is_some(), GroupSettings::default());
        let settings = settings.unwrap_or(&defaults);
        let as_bytea = |tag: &String| format!("\\x{}", HEXLOWER.encode(tag.as_bytes()));
        let rules = json!({
            "start": json!(settings.start).to_string(),
            "settings": json!(settings).to_string(),
            "tags": settings.tags.as_ref().map(|tags| Vec::from_iter(tags.iter().map(as_bytea))),
            "lease_ms": settings.lease_ms,
            "max_attempts": settings.max_attempts,
            "backoff_ms": settings.backoff_ms,
            "jitter": settings.jitter,
            "is_ordered": settings.ordered,
            "rate": settings.rate,
        });
        let sql = "CALL laterq.put_group($now, $2, $3, $4, $5, $6, $7)";
        let (rules, start) = (rules.to_string(), start_time(settings.start));
        let quota = number(self.link.quotas.groups_per_topic);
        let arguments: [&dyn Argument; _] =
            [&about.topic, &about.group, &rules.as_str(), &start, &quota, &is_put];
        self.link.query(about, sql, &arguments).await?;
        if is_put {
            self.watcher.wake(Wake::Settings { topic: about.topic, group: Some(about.group) });
        }
        Ok(())
    }

    /// Steers a group, or with `None` deletes it.
    pub async fn steer_group(&self, about: About<'_>, steer: Option<Steer>) -> Result<()> {
        let (how, start) = match steer {
            Some(Steer::Pause) => ("pause", None),
            Some(Steer::Resume) => ("resume", None),
            Some(Steer::Seek(to)) => ("seek", start_time(to)),
            None => ("delete", None),
        };
        let (About { topic, group }, sql) =
            (about, "CALL laterq.steer_group($now, $2, $3, $4, $5)");
        self.link.query(about, sql, &[&topic, &group, &how, &start]).await?;
        match steer {
            Some(_) => self.wake_receives(topic, Some(group), self.now()),
            None => self.watcher.wake(Wake::Settings { topic, group: Some(group) }),
        }
        Ok(())
    }

    /// The topic, with the named group alone if there is a name.
    pub async fn describe(&self, about: About<'_>) -> Result<TopicInfo> {
        let sql = "CALL laterq.describe($now, $2, nullif($3, ''), NULL)";
        let row = self.link.row(about, sql, &[&about.topic, &about.group]).await?;
        let info =
            get::<Option<&str>>(&row, "info")?.ok_or_else(|| Error::no_topic(about.topic))?;
        let StoredTopic { settings, scheduled, groups } = parse(info)?;
        let groups = groups.into_iter().map(StoredGroup::into_info).collect::<Result<_>>()?;
        Ok(TopicInfo { name: about.topic.to_owned(), settings, scheduled, groups })
    }

    pub async fn describe_group(&self, about: About<'_>) -> Result<GroupInfo> {
        let group = self.describe(about).await?.groups.pop();
        group.ok_or_else(|| Error::no_group(about.topic, about.group))
    }

    pub async fn topics(&self, page: &PageRequest) -> Result<Page<TopicInfo>> {
        let sql = "SELECT name FROM laterq.topics WHERE name > $2 ORDER BY name LIMIT $3";
        let Page { items, next } = self.page_by_name(About::default(), sql, page).await?;
        let describe = |name: Result<String>| async move {
            match self.describe(About::topic(&name?)).await {
                Err(error) if error.kind == ErrorKind::NotFound => Ok(None),
                described => described.map(Some),
            }
        };
        let names: Vec<_> = items.iter().map(|row| get(row, "name")).collect();
        let infos: Vec<_> = stream::iter(names).map(describe).buffered(4).try_collect().await?;
        Ok(Page { items: infos.into_iter().flatten().collect(), next })
    }

    /// In `sql`, `$2` is the name to start after, `$3` the number of rows and `$4` the topic.
    pub async fn page_by_name(
        &self,
        about: About<'_>,
        sql: &str,
        page: &PageRequest,
    ) -> Result<Page<tokio_postgres::Row>> {
        let after = page.cursor.as_deref().map(|cursor| {
            let name = cursor.strip_prefix("after-").filter(|name| check_name("", name).is_ok());
            name.ok_or_else(Error::bad_cursor)
        });
        let (after, rows) =
            (after.transpose()?.unwrap_or(""), number(page.limit.saturating_add(1)));
        let mut items = self.link.query(about, sql, &[&after, &rows, &about.topic]).await?;
        let has_more = items.len() > page.limit;
        items.truncate(page.limit);
        let last = items.last().filter(|_| has_more).map(|row| get::<&str>(row, "name"));
        let next = last.transpose()?.map(|name| format!("after-{name}"));
        Ok(Page { items, next })
    }

    pub async fn forecast(&self, topic: &str, buckets: Buckets) -> Result<Vec<u64>> {
        let sql =
            "CALL laterq.forecast($now, $2, $3::bigint / 60000, $4::bigint / 60000, $5, NULL)";
        let arguments: [&dyn Argument; _] =
            [&topic, &buckets.from, &buckets.step_ms, &number(buckets.count)];
        let row = self.link.row(About::topic(topic), sql, &arguments).await?;
        Ok(Column::<i64>::of(&row, "counts")?.entries().map(|count| count.max(0) as u64).collect())
    }
}

/// `None` is now.
fn start_time(start: Start) -> Option<Millis> {
    match start {
        Start::Earliest => Some(0),
        Start::Now => None,
        Start::At(at) => Some(at),
    }
}

fn parse<T: DeserializeOwned>(json: &str) -> Result<T> {
    serde_json::from_str(json).map_err(|_| unexpected("info"))
}

#[derive(Deserialize)]
struct StoredTopic {
    #[serde(flatten)]
    settings: TopicSettings,
    scheduled: u64,
    groups: Vec<StoredGroup>,
}

#[derive(Deserialize)]
struct StoredGroup {
    name: String,
    start: String,
    settings: String,
    paused: bool,
    ready: u64,
    leased: u64,
    retrying: u64,
    dead: u64,
    lag_ms: i64,
}

impl StoredGroup {
    fn into_info(self) -> Result<GroupInfo> {
        let Self { name, paused, ready, leased, retrying, dead, lag_ms, .. } = self;
        let settings = GroupSettings { start: parse(&self.start)?, ..parse(&self.settings)? };
        let counts = GroupCounts { ready, leased, retrying, dead, lag_ms };
        Ok(GroupInfo { name, settings, paused, counts })
    }
}
