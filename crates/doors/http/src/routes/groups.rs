use hyper::StatusCode;
use laterq_api as api;
use laterq_core::{Result, Steer};
use laterq_engine::validate;

use crate::call::Call;
use crate::reply::{self, Response};

/// Read a group's settings and counts
#[utoipa::path(
    get,
    path = "/v1/topics/{topic}/groups/{group}",
    tag = "Groups",
    responses((status = 200, description = "The group", body = api::Group)),
)]
pub async fn get_group(call: &Call<'_>) -> Result<Response> {
    let (topic, group) = call.group()?;
    call.no_input()?;
    Ok(reply::ok(&api::Group::new(&topic, call.engine.group(&topic, &group).await?)))
}

/// Create a group, or replace its settings
///
/// A pause stays, and so does a webhook's secret that is left out.
#[utoipa::path(
    put,
    path = "/v1/topics/{topic}/groups/{group}",
    tag = "Groups",
    request_body = api::GroupSettings,
    responses((status = 200, description = "The group", body = api::Group)),
)]
pub async fn put_group(call: &Call<'_>) -> Result<Response> {
    let (topic, group) = call.group()?;
    let settings = call.settings(api::GroupSettings::READ_ONLY)?;
    let (group, new_secret) = call.engine.put_group(&topic, &group, settings).await?;
    let mut group = api::Group::new(&topic, group);
    if let Some(webhook) = &mut group.webhook {
        webhook.secret = new_secret;
    }
    Ok(reply::ok(&group))
}

/// Delete a group with its dead letters
///
/// It answers 404 until it is PUT again.
#[utoipa::path(
    delete,
    path = "/v1/topics/{topic}/groups/{group}",
    tag = "Groups",
    responses((status = 204, description = "Deleted")),
)]
pub async fn delete_group(call: &Call<'_>) -> Result<Response> {
    let (topic, group) = call.group()?;
    call.no_input()?;
    call.engine.delete_group(&topic, &group).await?;
    Ok(reply::empty(StatusCode::NO_CONTENT))
}

/// Replay what is retained, or skip a backlog
///
/// Leases and retries are dropped; dead letters stay.
#[utoipa::path(
    post,
    path = "/v1/topics/{topic}/groups/{group}/seek",
    tag = "Groups",
    request_body = api::Seek,
    responses((status = 200, description = "The group", body = api::Group)),
)]
pub async fn seek(call: &Call<'_>) -> Result<Response> {
    let api::Seek { to } = call.json()?;
    steer(call, Steer::Seek(validate::start("to", &to)?)).await
}

/// Stop handing out messages
#[utoipa::path(
    post,
    path = "/v1/topics/{topic}/groups/{group}/pause",
    tag = "Groups",
    responses((status = 200, description = "The group", body = api::Group)),
)]
pub async fn pause(call: &Call<'_>) -> Result<Response> {
    call.no_input()?;
    steer(call, Steer::Pause).await
}

/// Hand out messages again
#[utoipa::path(
    post,
    path = "/v1/topics/{topic}/groups/{group}/resume",
    tag = "Groups",
    responses((status = 200, description = "The group", body = api::Group)),
)]
pub async fn resume(call: &Call<'_>) -> Result<Response> {
    call.no_input()?;
    steer(call, Steer::Resume).await
}

async fn steer(call: &Call<'_>, steer: Steer) -> Result<Response> {
    let (topic, group) = call.group()?;
    Ok(reply::ok(&api::Group::new(&topic, call.engine.steer_group(&topic, &group, steer).await?)))
}
