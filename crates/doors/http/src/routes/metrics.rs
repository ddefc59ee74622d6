use hyper::StatusCode;
use hyper::header::HeaderValue;
use laterq_core::Result;

use crate::call::Call;
use crate::reply::{self, Response};

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// Read the metrics, for Prometheus
///
/// It answers while the store is away, too.
#[utoipa::path(
    get,
    path = "/metrics",
    tag = "Server",
    responses((status = 200, description = "Text", content_type = "application/openmetrics-text")),
)]
pub async fn metrics(call: &Call<'_>) -> Result<Response> {
    call.no_input()?;
    let text = call.engine.metrics().await?;
    Ok(reply::bytes(StatusCode::OK, HeaderValue::from_static(OPEN_METRICS), text))
}
