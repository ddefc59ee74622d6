use laterq_api as api;
use laterq_core::{DAY_MS, Error, HOUR_MS, Result, TopicInfo, TopicSettings};
use laterq_engine::{Etag, Role};

use super::node::get_topic_activity;
use crate::call::{Call, duration, page};
use crate::reply::{self, Response};
use crate::route;
use crate::route::{ADMIN, MERGE_PATCH, Need, READ, Route};

pub(super) const ROUTES: &[Route] = &[
    route!(GET "/v1/topics", Need::OnSomeTopic(Role::Read), list_topics)
        .summary("List topics by name")
        .details("Only those that the token may read.")
        .query::<api::PageQuery>()
        .reply::<api::TopicList>(200, "One page"),
    route!(GET "/v1/topics/{topic}", READ, get_topic)
        .summary("Read a topic's settings and counts")
        .reply::<api::Topic>(200, "The topic"),
    route!(PUT "/v1/topics/{topic}", ADMIN, put_topic)
        .summary("Create a topic, or replace its settings")
        .body::<api::TopicSettings>()
        .reply::<api::Topic>(200, "The topic"),
    route!(PATCH "/v1/topics/{topic}", ADMIN, patch_topic)
        .summary("Change some of a topic's settings")
        .details(MERGE_PATCH)
        .body::<api::TopicSettings>()
        .reply::<api::Topic>(200, "The topic"),
    route!(DELETE "/v1/topics/{topic}", ADMIN, delete_topic)
        .summary("Delete a topic with its messages, groups and schedules"),
    route!(GET "/v1/topics/{topic}/forecast", READ, forecast)
        .summary("Count what falls due when")
        .details("Buckets start with the current minute.")
        .query::<api::ForecastQuery>()
        .reply::<api::Forecast>(200, "The buckets"),
    route!(GET "/v1/topics/{topic}/activity", READ, get_topic_activity)
        .summary("Read a topic's recent throughput and lateness on this node")
        .reply::<api::Activity>(200, "The last five minutes"),
];

async fn list_topics(call: &Call<'_>) -> Result<Response> {
    let api::PageQuery { limit, cursor } = call.query()?;
    let topics = call.engine.topics(call.caller, page(limit, cursor)).await?;
    Ok(reply::ok(&api::TopicList::from(topics)))
}

async fn get_topic(call: &Call<'_>) -> Result<Response> {
    call.no_input()?;
    call.topic()?.info().await.map(describe)
}

async fn put_topic(call: &Call<'_>) -> Result<Response> {
    let request: api::TopicSettings = call.settings(api::TopicSettings::READ_ONLY)?;
    let edit = |_, defaults| settings(request.clone(), defaults);
    call.topic()?.edit(&call.condition, edit).await.map(describe)
}

async fn patch_topic(call: &Call<'_>) -> Result<Response> {
    let topic = call.topic()?;
    let missing = || Error::no_topic(topic.name());
    let edit = |present: Option<TopicSettings>, defaults| {
        let present = present.map(api::TopicSettings::from);
        settings(call.patched(present, api::TopicSettings::READ_ONLY, missing)?, defaults)
    };
    topic.edit(&call.condition, edit).await.map(describe)
}

async fn delete_topic(call: &Call<'_>) -> Result<Response> {
    call.no_input()?;
    call.topic()?.delete(&call.condition).await.map(reply::deleted)
}

async fn forecast(call: &Call<'_>) -> Result<Response> {
    let api::ForecastQuery { span, step } = call.query()?;
    let span_ms = duration("span", span)?.unwrap_or(DAY_MS);
    let step_ms = duration("step", step)?.unwrap_or(HOUR_MS);
    let (buckets, counts) = call.topic()?.forecast(span_ms, step_ms).await?;
    Ok(reply::ok(&api::Forecast::new(buckets, counts)))
}

fn describe(info: TopicInfo) -> Response {
    let etag = info.settings.etag();
    reply::with_etag(&api::Topic::from(info), etag)
}

pub(super) fn settings(
    request: api::TopicSettings,
    defaults: TopicSettings,
) -> Result<TopicSettings> {
    let retention_ms = duration("retention", request.retention)?;
    let window_ms = duration("dedup_window", request.dedup_window)?;
    Ok(TopicSettings {
        retention_ms: retention_ms.unwrap_or(defaults.retention_ms),
        dedup_window_ms: window_ms.unwrap_or(defaults.dedup_window_ms),
        transfer: None,
    })
}
