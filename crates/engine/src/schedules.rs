//! Managing recurring schedules.

use laterq_api::{self as api, Time};
use laterq_core::{Result, format_duration};
use laterq_schedules::{Definition, Missed, Rule, Schedule};

use crate::{Engine, validate};

impl Engine {
    pub async fn put_schedule(
        &self,
        topic: &str,
        name: &str,
        request: api::ScheduleSettings,
    ) -> Result<api::Schedule> {
        let definition = validate::schedule(request, self.limits())?;
        self.0.schedules.put(topic, name, definition).await.map(describe)
    }

    pub async fn schedule(&self, topic: &str, name: &str) -> Result<api::Schedule> {
        self.0.turns.read_one(self.0.schedules.get(topic, name)).await.map(describe)
    }

    pub async fn schedules(&self, topic: &str, query: api::PageQuery) -> Result<api::ScheduleList> {
        let page = validate::page(query.limit, query.cursor)?;
        let page = self.0.turns.read_page(self.0.schedules.list(topic, &page)).await?;
        Ok(api::ScheduleList::new(page.items.into_iter().map(describe).collect(), page.next))
    }

    pub async fn delete_schedule(&self, topic: &str, name: &str) -> Result<()> {
        self.0.schedules.delete(topic, name).await
    }
}

fn describe(schedule: Schedule) -> api::Schedule {
    let Definition { rule, message, start_at, end_at, count, missed } = schedule.definition;
    let (body, body_base64) = api::encode_body(&message.body);
    let (key, tag, headers) = (message.key, message.tag, message.headers);
    let message = api::ScheduleMessage { body, body_base64, key, tag, headers };
    let missed = match missed {
        Missed::Once => api::Missed::Once,
        Missed::All => api::Missed::All,
        Missed::Skip => api::Missed::Skip,
    };
    let mut reply = api::Schedule::new(schedule.topic, schedule.name, message, missed);
    match rule {
        Rule::Cron { expression, time_zone } => {
            (reply.cron, reply.time_zone) = (Some(expression), Some(time_zone));
        }
        Rule::Every { interval_ms } => reply.every = Some(format_duration(interval_ms)),
    }
    reply.start_at = start_at.map(Time::from_millis);
    reply.end_at = end_at.map(Time::from_millis);
    reply.count = count;
    reply.fired = schedule.fired;
    reply.upcoming = schedule.upcoming.into_iter().map(Time::from_millis).collect();
    reply
}
