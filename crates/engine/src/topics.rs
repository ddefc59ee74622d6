//! Managing topics.

use data_encoding::BASE64URL_NOPAD;
use laterq_core::{
    Buckets, Error, Expected, MAX_PAGE, Page, PageRequest, Result, TopicInfo, TopicSettings,
};

use crate::access::{Caller, Role, Scope};
use crate::condition::{Condition, if_found, until_undisturbed};
use crate::engine::Engine;
use crate::handles::Topic;
use crate::validate;

/// A page of a scan over all topics. It is small, as scans take no turn and no charge.
const SCAN: PageRequest = PageRequest { limit: MAX_PAGE, cursor: None, room: 1 << 20 };

impl Topic<'_> {
    /// With many groups it is large, so it takes a turn.
    pub async fn info(&self) -> Result<TopicInfo> {
        self.engine.read_one(&self.name, self.store(Role::Read)?.topic(&self.name)).await
    }

    /// Creates the topic or replaces its settings, with what `edit` makes of the present ones and
    /// the defaults.
    pub async fn edit(
        &self,
        condition: &Condition,
        edit: impl Fn(Option<TopicSettings>, TopicSettings) -> Result<TopicSettings>,
    ) -> Result<TopicInfo> {
        let store = self.store(Role::Admin)?;
        let write = until_undisturbed(|| async {
            let stored = self.settings(condition).await?;
            self.refuse_if_moving(stored)?;
            let new = validate::topic_settings(edit(stored, store.topic_defaults())?)?;
            let new = TopicSettings { transfer: stored.and_then(|it| it.transfer), ..new };
            Ok(store.put_topic_if(&self.name, &Expected::as_read(stored), new).await)
        });
        self.audit("edit_topic").of(write).await
    }

    /// The present settings, and the checked ones that `edit` makes of the defaults.
    pub async fn preview(
        &self,
        edit: impl FnOnce(TopicSettings) -> Result<TopicSettings>,
    ) -> Result<(Option<TopicSettings>, TopicSettings)> {
        let defaults = self.store(Role::Admin)?.topic_defaults();
        let stored = self.settings(&Condition::Always).await?;
        self.refuse_if_moving(stored)?;
        Ok((stored, validate::topic_settings(edit(defaults)?)?))
    }

    /// Creates the topic with the default settings. `Stale` if it exists.
    pub async fn create(&self) -> Result<()> {
        self.edit(&Condition::Absent, |_, defaults| Ok(defaults)).await.map(drop)
    }

    pub async fn delete(&self, condition: &Condition) -> Result<()> {
        let store = self.store(Role::Admin)?;
        let delete = until_undisturbed(|| async {
            let expected = match condition {
                Condition::Always => Expected::Anything,
                _ => Expected::as_read(self.settings(condition).await?),
            };
            Ok(store.delete_topic_if(&self.name, &expected).await)
        });
        self.audit("delete_topic").of(delete).await
    }

    /// Counts what falls due in each step of the span, from the present minute on.
    pub async fn forecast(&self, span_ms: i64, step_ms: i64) -> Result<(Buckets, Vec<u64>)> {
        let store = self.store(Role::Read)?;
        let buckets = validate::buckets(span_ms, step_ms, self.engine.now())?;
        Ok((buckets, self.engine.read_one(&self.name, store.forecast(&self.name, buckets)).await?))
    }

    /// Comes before the changes that a store still takes during a move, and that the move would lose.
    pub(crate) async fn require_not_moving(&self) -> Result<()> {
        let stored = if_found(self.engine.0.store.topic(&self.name).await)?;
        self.refuse_if_moving(stored.map(|info| info.settings))
    }

    fn refuse_if_moving(&self, stored: Option<TopicSettings>) -> Result<()> {
        match stored.is_some_and(|it| it.is_moving()) {
            true => Err(Error::moving(&self.name)),
            false => Ok(()),
        }
    }

    async fn settings(&self, meeting: &Condition) -> Result<Option<TopicSettings>> {
        let stored = if_found(self.store(Role::Read)?.topic(&self.name).await)?;
        let stored = stored.map(|info| info.settings);
        meeting.check(stored.as_ref()).map(|()| stored)
    }
}

impl Engine {
    /// Lists the topics that `caller` may read.
    pub async fn topics(&self, caller: &Caller, page: PageRequest) -> Result<Page<TopicInfo>> {
        let read = async |page| match caller.may(Role::Read, Scope::AllTopics) {
            true => self.0.store.topics(&page).await,
            false => self.readable_topics(caller, page).await,
        };
        self.read_page("", page, read).await
    }

    /// Shows every topic to `visit`, by name. It is for the server's own work.
    pub async fn each_topic(&self, mut visit: impl FnMut(TopicInfo)) -> Result<()> {
        let mut scan = SCAN;
        loop {
            let page = self.0.store.topics(&scan).await?;
            page.items.into_iter().for_each(&mut visit);
            scan.cursor = page.next;
            if scan.cursor.is_none() {
                return Ok(());
            }
        }
    }

    /// A store's cursor could give away the name of a hidden topic, so each page starts over, and
    /// its cursor is the last name that it shows.
    async fn readable_topics(&self, caller: &Caller, page: PageRequest) -> Result<Page<TopicInfo>> {
        let after = BASE64URL_NOPAD.decode(page.cursor.unwrap_or_default().as_bytes());
        let after = after.map_err(|_| Error::bad_cursor())?;
        let is_wanted = |topic: &TopicInfo| {
            topic.name.as_bytes() > &*after && caller.may(Role::Read, Scope::Topic(&topic.name))
        };
        let (mut items, mut scan) = (Vec::new(), SCAN);
        loop {
            let scanned = self.0.store.topics(&scan).await?;
            items.extend(scanned.items.into_iter().filter(is_wanted));
            scan.cursor = scanned.next;
            let is_full = items.iter().map(TopicInfo::size).sum::<usize>() >= page.room;
            if items.len() > page.limit || (is_full && scan.cursor.is_some()) {
                items.truncate(page.limit);
                let next = items.last().map(|last| BASE64URL_NOPAD.encode(last.name.as_bytes()));
                return Ok(Page { items, next });
            } else if scan.cursor.is_none() {
                return Ok(Page { items, next: None });
            }
        }
    }
}
