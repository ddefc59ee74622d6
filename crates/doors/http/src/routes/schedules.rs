use hyper::StatusCode;
use laterq_api as api;
use laterq_core::Result;

use crate::call::Call;
use crate::reply::{self, Response};

/// List a topic's schedules by name
#[utoipa::path(
    get,
    path = "/v1/topics/{topic}/schedules",
    tag = "Schedules",
    params(api::PageQuery),
    responses((status = 200, description = "One page", body = api::ScheduleList)),
)]
pub async fn list_schedules(call: &Call<'_>) -> Result<Response> {
    Ok(reply::ok(&call.engine.schedules(&call.topic()?, call.query()?).await?))
}

/// Read a schedule and its next ticks
#[utoipa::path(
    get,
    path = "/v1/topics/{topic}/schedules/{name}",
    tag = "Schedules",
    responses((status = 200, description = "The schedule", body = api::Schedule)),
)]
pub async fn get_schedule(call: &Call<'_>) -> Result<Response> {
    let (topic, name) = call.schedule()?;
    call.no_input()?;
    Ok(reply::ok(&call.engine.schedule(&topic, &name).await?))
}

/// Create a recurring message, or redefine it
///
/// Repeating a PUT changes nothing.
#[utoipa::path(
    put,
    path = "/v1/topics/{topic}/schedules/{name}",
    tag = "Schedules",
    request_body = api::ScheduleSettings,
    responses((status = 200, description = "The schedule", body = api::Schedule)),
)]
pub async fn put_schedule(call: &Call<'_>) -> Result<Response> {
    let (topic, name) = call.schedule()?;
    let settings = call.settings(api::ScheduleSettings::READ_ONLY)?;
    Ok(reply::ok(&call.engine.put_schedule(&topic, &name, settings).await?))
}

/// Delete a schedule
#[utoipa::path(
    delete,
    path = "/v1/topics/{topic}/schedules/{name}",
    tag = "Schedules",
    responses((status = 204, description = "Deleted")),
)]
pub async fn delete_schedule(call: &Call<'_>) -> Result<Response> {
    let (topic, name) = call.schedule()?;
    call.no_input()?;
    call.engine.delete_schedule(&topic, &name).await?;
    Ok(reply::empty(StatusCode::NO_CONTENT))
}
