use laterq_api as api;
use laterq_core::Result;

use crate::archive::Archive;
use crate::call::Call;
use crate::reply::{self, Response};

/// Read the server's clock
#[utoipa::path(
    get,
    path = "/v1/clock",
    tag = "Server",
    responses((status = 200, description = "The time", body = api::Clock)),
)]
pub async fn get_clock(call: &Call<'_>) -> Result<Response> {
    call.no_input()?;
    Ok(reply::ok(&api::Clock::from(call.engine.now())))
}

/// Move the test clock
///
/// Only on a server started with `--test-clock`; 403 otherwise.
#[utoipa::path(
    post,
    path = "/v1/clock",
    tag = "Server",
    request_body = api::MoveClock,
    responses((status = 200, description = "The time afterwards", body = api::Clock)),
)]
pub async fn move_clock(call: &Call<'_>) -> Result<Response> {
    Ok(reply::ok(&api::Clock::from(call.engine.move_clock(call.json()?).await?)))
}

/// Download a copy of the data folder
///
/// It holds all that was confirmed before the call. One backup runs at a time; 429 otherwise.
#[utoipa::path(
    get,
    path = "/v1/backup",
    tag = "Server",
    responses((status = 200, description = "A plain tar", content_type = "application/x-tar")),
)]
pub async fn backup(call: &Call<'_>) -> Result<Response> {
    call.no_input()?;
    let seconds = (call.engine.now().millis() / 1000).try_into().unwrap_or_default();
    Ok(reply::archive(Archive::new(call.engine.backup().await?, seconds)?))
}

/// Check that the process is alive
#[utoipa::path(
    get,
    path = "/healthz",
    tag = "Server",
    responses((status = 200, description = "Alive", body = api::Liveness)),
)]
pub async fn liveness() -> Result<Response> {
    Ok(reply::ok(&api::Liveness::default()))
}

/// Check that the store can serve, and how durably
///
/// 503 if it cannot, and during a shutdown.
#[utoipa::path(
    get,
    path = "/readyz",
    tag = "Server",
    responses((status = 200, description = "Ready", body = api::Readiness)),
)]
pub async fn readiness(call: &Call<'_>) -> Result<Response> {
    Ok(reply::ok(&api::Readiness::from(call.engine.readiness().await?)))
}
