use hyper::StatusCode;
use laterq_api as api;
use laterq_core::Result;

use crate::call::Call;
use crate::reply::{self, Response};

/// List topics by name
///
/// Only those that the token may read.
#[utoipa::path(
    get,
    path = "/v1/topics",
    tag = "Topics",
    params(api::PageQuery),
    responses((status = 200, description = "One page", body = api::TopicList)),
)]
pub async fn list_topics(call: &Call<'_>) -> Result<Response> {
    Ok(reply::ok(&api::TopicList::from(call.engine.topics(call.caller, call.query()?).await?)))
}

/// Read a topic's settings and counts
#[utoipa::path(
    get,
    path = "/v1/topics/{topic}",
    tag = "Topics",
    responses((status = 200, description = "The topic", body = api::Topic)),
)]
pub async fn get_topic(call: &Call<'_>) -> Result<Response> {
    call.no_input()?;
    Ok(reply::ok(&api::Topic::from(call.engine.topic(&call.topic()?).await?)))
}

/// Create a topic, or replace its settings
#[utoipa::path(
    put,
    path = "/v1/topics/{topic}",
    tag = "Topics",
    request_body = api::TopicSettings,
    responses((status = 200, description = "The topic", body = api::Topic)),
)]
pub async fn put_topic(call: &Call<'_>) -> Result<Response> {
    let settings = call.settings(api::TopicSettings::READ_ONLY)?;
    Ok(reply::ok(&api::Topic::from(call.engine.put_topic(&call.topic()?, settings).await?)))
}

/// Delete a topic with its messages, groups and schedules
#[utoipa::path(
    delete,
    path = "/v1/topics/{topic}",
    tag = "Topics",
    responses((status = 204, description = "Deleted")),
)]
pub async fn delete_topic(call: &Call<'_>) -> Result<Response> {
    call.no_input()?;
    call.engine.delete_topic(&call.topic()?).await?;
    Ok(reply::empty(StatusCode::NO_CONTENT))
}

/// Count what falls due when
///
/// Buckets start with the current minute.
#[utoipa::path(
    get,
    path = "/v1/topics/{topic}/forecast",
    tag = "Topics",
    params(api::ForecastQuery),
    responses((status = 200, description = "The buckets", body = api::Forecast)),
)]
pub async fn forecast(call: &Call<'_>) -> Result<Response> {
    Ok(reply::ok(&call.engine.forecast(&call.topic()?, call.query()?).await?))
}
