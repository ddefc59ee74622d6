//! Declaring, reading and removing schedules.

use laterq_core::{
    Error, Expected, Millis, Page, PageRequest, Result, Store, StoredSchedule, check_name,
};

use super::definition::{Definition, Schedule};
use super::encoding::{decode, to_stored};
use super::state::State;
use super::ticks::{self, TEN_YEARS_MS};
use crate::access::Role;
use crate::condition::{Condition, if_found, until_undisturbed};
use crate::handles::Topic;
use crate::validate;

impl Topic<'_> {
    /// Creates a schedule, and its topic, or replaces its definition, with what `define` makes of
    /// the present schedule. The same definition changes nothing.
    pub async fn edit_schedule(
        &self,
        name: &str,
        condition: &Condition,
        define: impl Fn(Option<Schedule>) -> Result<Definition>,
    ) -> Result<Schedule> {
        self.schedule_store(Role::Admin, name)?;
        self.engine.0.safety.admit_new_messages()?;
        let edit = until_undisturbed(|| async {
            self.require_not_moving().await?;
            let stored = self.find_schedule(name, condition).await?;
            let definition = define(stored.clone().map(|it| self.describe(it)).transpose()?)?;
            let now = self.engine.now().millis();
            let present = stored.as_ref().map(decode).transpose()?;
            self.check(&definition, present.as_ref().map(|it| &it.definition), now)?;
            let (state, ticks) = match present {
                None => (State::new(definition, now)?, Vec::new()),
                // It is saved all the same: the earlier save may not have reached the replicas.
                Some(state) if state.definition == definition => (state, Vec::new()),
                Some(mut state) => {
                    // A tick that is due already belongs to the old definition.
                    let ticks = self.engine.ticks((self.name(), name), &mut state, now, 1).await?;
                    (state.redefine(definition, now)?, ticks)
                }
            };
            let (topic, revision) = (self.name(), stored.map_or(0, |it| it.revision));
            let new = to_stored(topic.into(), name.into(), revision, &state);
            Ok(match self.engine.save_schedule(new, ticks).await? {
                true => Ok(state.describe(topic.into(), name.into(), self.engine.now().millis())),
                false => Err(Error::stale()),
            })
        });
        self.audit("edit_schedule").on_schedule(name).of(edit).await
    }

    /// Checks a `new` definition as an edit would, and gives the present one.
    pub async fn preview_schedule(
        &self,
        name: &str,
        new: &Definition,
    ) -> Result<Option<Definition>> {
        self.schedule_store(Role::Admin, name)?;
        self.require_not_moving().await?;
        let stored = self.find_schedule(name, &Condition::Always).await?;
        let present = stored.as_ref().map(decode).transpose()?.map(|state| state.definition);
        self.check(new, present.as_ref(), self.engine.now().millis()).map(|()| present)
    }

    pub async fn schedule(&self, name: &str) -> Result<Schedule> {
        let read = self.schedule_store(Role::Read, name)?.schedule(&self.name, name);
        self.describe(self.engine.read_one(&self.name, read).await?)
    }

    /// Lists the topic's schedules by name.
    pub async fn schedules(&self, page: PageRequest) -> Result<Page<Schedule>> {
        let store = self.store(Role::Read)?;
        let read = async |page| {
            let Page { items, next } = store.schedules(&self.name, &page).await?;
            let items = items.into_iter().map(|it| self.describe(it)).collect::<Result<_>>()?;
            Ok(Page { items, next })
        };
        self.engine.read_page(&self.name, page, read).await
    }

    pub async fn delete_schedule(&self, name: &str, condition: &Condition) -> Result<()> {
        let store = self.schedule_store(Role::Admin, name)?;
        let delete = until_undisturbed(|| async {
            self.require_not_moving().await?;
            if *condition == Condition::Always {
                return Ok(store.delete_schedule(&self.name, name).await);
            }
            let revision = self.find_schedule(name, condition).await?.map(|it| it.revision);
            Ok(store.delete_schedule_if(&self.name, name, &Expected::as_read(revision)).await)
        });
        self.audit("delete_schedule").on_schedule(name).of(delete).await
    }

    fn schedule_store(&self, role: Role, name: &str) -> Result<&dyn Store> {
        self.store(role).and_then(|store| check_name("schedule", name).map(|()| store))
    }

    async fn find_schedule(
        &self,
        name: &str,
        meeting: &Condition,
    ) -> Result<Option<StoredSchedule>> {
        let stored = if_found(self.store(Role::Read)?.schedule(&self.name, name).await)?;
        let definition = stored.as_ref().map(decode).transpose()?.map(|state| state.definition);
        meeting.check(definition.as_ref()).map(|()| stored)
    }

    fn describe(&self, stored: StoredSchedule) -> Result<Schedule> {
        Ok(decode(&stored)?.describe(stored.topic, stored.name, self.engine.now().millis()))
    }

    /// A time or an expression that is `stored` already is accepted as it is.
    fn check(&self, new: &Definition, stored: Option<&Definition>, now: Millis) -> Result<()> {
        validate::content(&new.message, self.engine.limits())
            .map_err(|error| Error { detail: format!("message.{}", error.detail), ..error })?;
        for (field, time, stored_time) in [
            ("start_at", new.start_at, stored.and_then(|it| it.start_at)),
            ("end_at", new.end_at, stored.and_then(|it| it.end_at)),
        ] {
            if let Some(at) = time.filter(|_| time != stored_time) {
                validate::check_is_set(field, at, "leave it out")?;
            }
        }
        if new.count == Some(0) {
            return Err(Error::invalid("count: must be at least 1; leave it out for no limit"));
        }
        if new.start_at.zip(new.end_at).is_some_and(|(start_at, end_at)| end_at < start_at) {
            return Err(Error::invalid("end_at: is before start_at; give a later time"));
        }
        if new.start_at.is_some_and(|start_at| start_at > now + TEN_YEARS_MS) {
            return Err(Error::invalid("start_at: is more than 10 years ahead; check the year"));
        }
        ticks::validate(&new.rule, stored.map(|it| &it.rule), now)
    }
}
