//! Topics and groups: their settings and counts.

use data_encoding::HEXLOWER;
use laterq_core::*;
use laterq_remote::page_of_topics;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::json;

use crate::arguments::{Argument, number};
use crate::expected::as_text;
use crate::link::{LONGEST_BULK_CALL, Subject};
use crate::node::Node;
use crate::rows::{Column, get, unexpected};

/// All but the first leave a group alone that exists or was deleted.
#[derive(Clone, Copy)]
pub(crate) enum SavedGroup<'a> {
    Put(&'a Expected<GroupSettings>, &'a GroupSettings),
    Default,
    Restored(&'a DumpedGroup),
    /// From a dump.
    Deleted,
}

impl Node {
    pub async fn ensure_topic(&self, topic: &str) -> Result<()> {
        self.save_topic(topic, &Expected::Anything, None).await
    }

    /// Creates a topic if it is missing, and with `settings` sets them.
    pub async fn save_topic(
        &self,
        topic: &str,
        expected: &Expected<TopicSettings>,
        settings: Option<TopicSettings>,
    ) -> Result<()> {
        let sql = "CALL laterq.save_topic($now, $commit, $2, $3, $4, $5, $6, $7, $8, NULL)";
        let (retention_ms, window_ms) =
            settings.map(|it| (it.retention_ms, it.dedup_window_ms)).unzip();
        let transfer = settings.and_then(|it| it.transfer);
        let moving = match transfer {
            Some(Transfer::Leaving(_)) => Some("leaving"),
            Some(Transfer::Arriving(_)) => Some("arriving"),
            Some(Transfer::Arrived(_)) | None => None,
        };
        let transfer = transfer.map(|it| json!(it).to_string());
        let (expected, quota) = (as_text(expected, topic_text), number(self.link.quotas.topics));
        let arguments: [&dyn Argument; _] =
            [&topic, &expected, &quota, &retention_ms, &window_ms, &transfer, &moving];
        self.link.query(Subject::topic(topic), sql, &arguments).await?;
        if settings.is_some() {
            // A move may have begun or ended.
            self.wake_receives(topic, None, self.now());
        }
        Ok(())
    }

    pub async fn delete_topic(
        &self,
        topic: &str,
        expected: &Expected<TopicSettings>,
    ) -> Result<()> {
        let sql = "CALL laterq.delete_topic($now, $commit, $2, $3, NULL)";
        self.link
            .query(Subject::topic(topic), sql, &[&topic, &as_text(expected, topic_text)])
            .await?;
        self.watcher.wake(Wake::Settings { topic, group: None });
        self.watcher.wake(Wake::Upkeep { at: self.now() });
        Ok(())
    }

    pub async fn save_group(&self, subject: Subject<'_>, saved: SavedGroup<'_>) -> Result<()> {
        let defaults = GroupSettings::default();
        let (how, expected, settings, start) = match saved {
            SavedGroup::Put(expected, settings) => {
                let expected = self.group_text(subject, expected).await?;
                ("put", expected, settings, settings.start)
            }
            SavedGroup::Default => ("create", None, &defaults, defaults.start),
            SavedGroup::Restored(DumpedGroup { settings, starts_at, .. }) => {
                ("restore", None, settings, starts_at.map_or(Start::Earliest, Start::At))
            }
            SavedGroup::Deleted => ("restore", None, &defaults, defaults.start),
        };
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
            "tenant_concurrency": settings.tenant_concurrency,
            "tenant_rate": settings.tenant_rate,
            "timeout_ms": settings.timeout_ms,
            "is_paused": matches!(saved, SavedGroup::Restored(DumpedGroup { paused: true, .. })),
            "is_deleted": matches!(saved, SavedGroup::Deleted),
        });
        let sql = "CALL laterq.save_group($now, $commit, $2, $3, $4, $5, $6, $7, $8, NULL)";
        let (rules, start) = (rules.to_string(), start_time(start));
        let quota = number(self.link.quotas.groups_per_topic);
        let arguments: [&dyn Argument; _] =
            [&subject.topic, &subject.group, &expected, &rules.as_str(), &start, &quota, &how];
        self.link.query(subject, sql, &arguments).await?;
        if !matches!(saved, SavedGroup::Default) {
            self.watcher.wake(Wake::Settings { topic: subject.topic, group: Some(subject.group) });
        }
        Ok(())
    }

    /// Steers a group, or with `None` deletes it.
    pub async fn steer_group(
        &self,
        subject: Subject<'_>,
        expected: &Expected<GroupSettings>,
        steer: Option<Steer>,
    ) -> Result<()> {
        let expected = self.group_text(subject, expected).await?;
        let (how, start) = match steer {
            Some(Steer::Pause) => ("pause", None),
            Some(Steer::Resume) => ("resume", None),
            Some(Steer::Seek(to)) => ("seek", start_time(to)),
            None if TemporaryGroup::is_one(subject.group) => ("forget", None),
            None => ("delete", None),
        };
        let (Subject { topic, group }, sql) =
            (subject, "CALL laterq.steer_group($now, $commit, $2, $3, $4, $5, $6, NULL)");
        self.link
            .row_within(LONGEST_BULK_CALL, subject, sql, &[&topic, &group, &expected, &how, &start])
            .await?;
        match steer {
            Some(_) => self.wake_receives(topic, Some(group), self.now()),
            None => {
                self.watcher.wake(Wake::Settings { topic, group: Some(group) });
                self.watcher.wake(Wake::Upkeep { at: self.now() });
            }
        }
        Ok(())
    }

    /// Equal settings need not be equal JSON, so they are compared here, and the routine then
    /// expects the text that they were read from.
    async fn group_text(
        &self,
        subject: Subject<'_>,
        expected: &Expected<GroupSettings>,
    ) -> Result<Option<String>> {
        if !matches!(expected, Expected::Exactly(_)) {
            return Ok(as_text(expected, |_| String::new()));
        }
        let sql = "SELECT start, settings FROM laterq.find_group(laterq.find_topic($2), $3)";
        let row = self.link.row(subject, sql, &[&subject.topic, &subject.group]).await?;
        let (start, settings) = (get(&row, "start")?, get(&row, "settings")?);
        expected.check(Some(&group_settings(start, settings)?))?;
        Ok(Some([start, settings].concat()))
    }

    /// The topic, with the named group alone if there is a name.
    pub async fn describe(&self, subject: Subject<'_>) -> Result<TopicInfo> {
        let sql = "CALL laterq.describe($now, $2, nullif($3, ''), NULL)";
        let row = self.link.row(subject, sql, &[&subject.topic, &subject.group]).await?;
        let info =
            get::<Option<&str>>(&row, "info")?.ok_or_else(|| Error::no_topic(subject.topic))?;
        let StoredTopic { settings, scheduled, groups } = parse(info)?;
        let groups = groups.into_iter().map(StoredGroup::into_info).collect::<Result<_>>()?;
        Ok(TopicInfo { name: subject.topic.to_owned(), settings, scheduled, groups })
    }

    pub async fn describe_group(&self, subject: Subject<'_>) -> Result<GroupInfo> {
        let group = self.describe(subject).await?.groups.pop();
        group.ok_or_else(|| Error::no_group(subject.topic, subject.group))
    }

    pub async fn topics(&self, page: &PageRequest) -> Result<Page<TopicInfo>> {
        let sql =
            "SELECT name, true AS fits FROM laterq.topics WHERE name > $2 ORDER BY name LIMIT $3";
        let Page { items, next } = self.page_by_name(Subject::default(), sql, page).await?;
        let names = items.iter().map(|row| get(row, "name")).collect::<Result<Vec<String>>>()?;
        let describe = |name: String| async move { self.describe(Subject::topic(&name)).await };
        page_of_topics(Page { items: names, next }, page, 4, describe).await
    }

    /// In `sql`, `$2` is the name to start after, `$3` the number of rows, `$4` the topic and `$5`
    /// the room. The page ends before a row whose `fits` is false.
    pub async fn page_by_name(
        &self,
        subject: Subject<'_>,
        sql: &str,
        page: &PageRequest,
    ) -> Result<Page<tokio_postgres::Row>> {
        let (after, rows) = (page.after_name()?, number(page.limit.saturating_add(1)));
        let mut items = self
            .link
            .query(subject, sql, &[&after, &rows, &subject.topic, &number(page.room.max(1))])
            .await?;
        let fitting = items.iter().take(page.limit).take_while(|row| get(row, "fits") == Ok(true));
        let length = fitting.count();
        let has_more = items.len() > length;
        items.truncate(length);
        let last = items.last().filter(|_| has_more).map(|row| get::<&str>(row, "name"));
        let next = last.transpose()?.map(cursor_after);
        Ok(Page { items, next })
    }

    pub async fn forecast(&self, topic: &str, buckets: Buckets) -> Result<Vec<u64>> {
        let sql = "CALL laterq.forecast($now, $2, $3, $4, $5, NULL)";
        let (from, step) = (buckets.from / MINUTE_MS, buckets.step_ms / MINUTE_MS);
        let arguments: [&dyn Argument; _] = [&topic, &from, &step, &number(buckets.count)];
        let row = self.link.row(Subject::topic(topic), sql, &arguments).await?;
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

/// As `laterq.expect_topic` writes it.
fn topic_text(settings: &TopicSettings) -> String {
    let transfer = settings.transfer.map(|it| format!(" {}", json!(it))).unwrap_or_default();
    format!("{} {}{transfer}", settings.retention_ms, settings.dedup_window_ms)
}

pub(crate) fn group_settings(start: &str, settings: &str) -> Result<GroupSettings> {
    Ok(GroupSettings { start: parse(start)?, ..parse(settings)? })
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
        let settings = group_settings(&self.start, &self.settings)?;
        let counts = GroupCounts { ready, leased, retrying, dead, lag_ms };
        Ok(GroupInfo { name, settings, paused, counts })
    }
}
