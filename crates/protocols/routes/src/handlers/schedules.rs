use laterq_api::{self as api, Time};
use laterq_core::{Error, Result, format_duration, parse_duration, parse_time, parse_time_zone};
use laterq_engine::Etag;
use laterq_engine::schedules::{Definition, Dialect, Missed, Overlap, Rule, Schedule};

use crate::call::{Call, page};
use crate::reply::{self, Response};
use crate::route;
use crate::route::{ADMIN, MERGE_PATCH, READ, Route};

pub(super) const ROUTES: &[Route] = &[
    route!(GET "/v1/topics/{topic}/schedules", READ, list_schedules)
        .summary("List a topic's schedules by name")
        .query::<api::PageQuery>()
        .reply::<api::ScheduleList>(200, "One page"),
    route!(GET "/v1/topics/{topic}/schedules/{name}", READ, get_schedule)
        .summary("Read a schedule and its next ticks")
        .reply::<api::Schedule>(200, "The schedule"),
    route!(PUT "/v1/topics/{topic}/schedules/{name}", ADMIN, put_schedule)
        .summary("Create a recurring message, or redefine it")
        .details("Repeating a PUT changes nothing.")
        .body::<api::ScheduleSettings>()
        .reply::<api::Schedule>(200, "The schedule"),
    route!(PATCH "/v1/topics/{topic}/schedules/{name}", ADMIN, patch_schedule)
        .summary("Change some of a schedule's settings")
        .details(MERGE_PATCH)
        .body::<api::ScheduleSettings>()
        .reply::<api::Schedule>(200, "The schedule"),
    route!(DELETE "/v1/topics/{topic}/schedules/{name}", ADMIN, delete_schedule)
        .summary("Delete a schedule"),
];

async fn list_schedules(call: &Call<'_>) -> Result<Response> {
    let api::PageQuery { limit, cursor } = call.query()?;
    let page = call.topic()?.schedules(page(limit, cursor)).await?;
    let schedules = page.items.into_iter().map(describe).collect();
    Ok(reply::ok(&api::ScheduleList::new(schedules, page.next)))
}

async fn get_schedule(call: &Call<'_>) -> Result<Response> {
    call.no_input()?;
    call.topic()?.schedule(&call.name_in_topic()).await.map(with_etag)
}

async fn put_schedule(call: &Call<'_>) -> Result<Response> {
    let request: api::ScheduleSettings = call.settings(api::ScheduleSettings::READ_ONLY)?;
    let define = |_| definition(request.clone());
    call.topic()?.edit_schedule(&call.name_in_topic(), &call.condition, define).await.map(with_etag)
}

async fn patch_schedule(call: &Call<'_>) -> Result<Response> {
    let (topic, name) = (call.topic()?, call.name_in_topic());
    let missing = || Error::no_schedule(topic.name(), &name);
    let define = |present: Option<Schedule>| {
        let present = present.map(describe).map(api::ScheduleSettings::from);
        definition(call.patched(present, api::ScheduleSettings::READ_ONLY, missing)?)
    };
    topic.edit_schedule(&name, &call.condition, define).await.map(with_etag)
}

async fn delete_schedule(call: &Call<'_>) -> Result<Response> {
    call.no_input()?;
    call.topic()?.delete_schedule(&call.name_in_topic(), &call.condition).await.map(reply::deleted)
}

fn with_etag(schedule: Schedule) -> Response {
    let etag = schedule.definition.etag();
    reply::with_etag(&describe(schedule), etag)
}

pub(super) fn describe(schedule: Schedule) -> api::Schedule {
    let Definition { rule, message, start_at, end_at, count, missed, overlap } =
        schedule.definition;
    let message = api::ScheduleMessage::from(message);
    let missed = match missed {
        Missed::Once => api::Missed::Once,
        Missed::All => api::Missed::All,
        Missed::Skip => api::Missed::Skip,
    };
    let mut reply = api::Schedule::new(schedule.topic, schedule.name, message, missed);
    match rule {
        Rule::Cron { expression, time_zone, dialect } => {
            reply.cron_dialect = dialect.map(|dialect| match dialect {
                Dialect::Unix => api::CronDialect::Unix,
                Dialect::Spring => api::CronDialect::Spring,
                Dialect::Quartz => api::CronDialect::Quartz,
            });
            (reply.cron, reply.time_zone) = (Some(expression), Some(time_zone));
        }
        Rule::Every { interval_ms } => reply.every = Some(format_duration(interval_ms)),
    }
    reply.start_at = start_at.map(Time::from_millis);
    reply.end_at = end_at.map(Time::from_millis);
    reply.count = count;
    reply.overlap = match overlap {
        Overlap::Allow => api::Overlap::Allow,
        Overlap::Skip => api::Overlap::Skip,
    };
    reply.fired = schedule.fired;
    reply.upcoming = schedule.upcoming.into_iter().map(Time::from_millis).collect();
    reply
}

pub(super) fn definition(request: api::ScheduleSettings) -> Result<Definition> {
    let api::ScheduleSettings { cron, time_zone, every, message, start_at, end_at, .. } = request;
    let zone = time_zone.as_ref().map(|name| parse_time_zone("time_zone", name)).transpose()?;
    let dialect = request.cron_dialect.map(dialect).transpose()?;
    let rule = match (cron, every) {
        (Some(expression), None) => {
            let time_zone = time_zone.unwrap_or_else(|| "UTC".to_owned());
            Rule::Cron { expression, time_zone, dialect }
        }
        (None, Some(_)) if dialect.is_some() => {
            return Err(Error::invalid("cron_dialect: applies to `cron` only; leave it out"));
        }
        (None, Some(_)) if zone.is_some() && start_at.is_none() && end_at.is_none() => {
            return Err(Error::invalid(
                "time_zone: `every` counts real time; leave it out, or use `cron` for a local time",
            ));
        }
        (None, Some(text)) => Rule::Every { interval_ms: parse_duration("every", &text)? },
        _ => {
            return Err(Error::invalid(
                "cron, every: give one of the two, such as {\"cron\": \"0 9 * * *\"}",
            ));
        }
    };
    let time = |field, text: Option<String>| {
        text.map(|text| parse_time(field, &text, zone.as_ref())).transpose()
    };
    let in_message = |error: Error| Error { detail: format!("message.{error}"), ..error };
    Ok(Definition {
        rule,
        message: message.unwrap_or_default().take_content().map_err(in_message)?,
        start_at: time("start_at", start_at)?,
        end_at: time("end_at", end_at)?,
        count: request.count,
        missed: match request.missed {
            None | Some(api::Missed::Once) => Missed::Once,
            Some(api::Missed::All) => Missed::All,
            Some(api::Missed::Skip) => Missed::Skip,
            Some(other) => return Err(other.refusal("missed")),
        },
        overlap: match request.overlap {
            None | Some(api::Overlap::Allow) => Overlap::Allow,
            Some(api::Overlap::Skip) => Overlap::Skip,
            Some(other) => return Err(other.refusal("overlap")),
        },
    })
}

fn dialect(word: api::CronDialect) -> Result<Dialect> {
    match word {
        api::CronDialect::Unix => Ok(Dialect::Unix),
        api::CronDialect::Spring => Ok(Dialect::Spring),
        api::CronDialect::Quartz => Ok(Dialect::Quartz),
        other => Err(other.refusal("cron_dialect")),
    }
}
