//! The console, the OpenAPI document and its browser, whose files are built into the binary.

use std::sync::Arc;

use hyper::StatusCode;
use hyper::header::{
    CACHE_CONTROL, CONTENT_SECURITY_POLICY, HeaderValue, REFERRER_POLICY, X_CONTENT_TYPE_OPTIONS,
};
use laterq_core::{Error, Result, excerpt};
use laterq_routes::reply::{self, Response};
use laterq_routes::{Call, Need, Route, route};
use utoipa_swagger_ui::Config;

/// The page can send requests that change data, so no other site may frame it.
const POLICY: &str = "default-src 'self'; img-src 'self' data:; style-src 'self' 'unsafe-inline'; frame-ancestors 'none'";

/// A browser sends no token for a page. These are the same on every server.
pub(crate) const ROUTES: &[Route] = &[
    route!(GET "/", Need::Nothing, console),
    route!(GET "/console/{version}/{name}", Need::Nothing, console_file),
    route!(GET "/openapi.json", Need::Nothing, openapi),
    route!(GET "/docs", Need::Nothing, docs),
    route!(GET "/docs/", Need::Nothing, docs),
    route!(GET "/docs/{name}", Need::Nothing, docs_file),
];

async fn console(_: &Call<'_>) -> Result<Response> {
    Ok(console_reply(laterq_console::page()))
}

async fn console_file(call: &Call<'_>) -> Result<Response> {
    let (version, name) = (call.segments()[1], call.segments()[2]);
    let file = laterq_console::file(version, name);
    let missing = || Error::not_found(format!("path: the console has no file {}", excerpt(name)));
    file.map(console_reply).ok_or_else(missing)
}

async fn openapi(_: &Call<'_>) -> Result<Response> {
    Ok(reply::ok(&*laterq_routes::OPENAPI))
}

async fn docs(_: &Call<'_>) -> Result<Response> {
    let html = HeaderValue::from_static("text/html; charset=utf-8");
    let mut response = reply::bytes(StatusCode::OK, html, include_str!("docs.html"));
    response.headers_mut().insert(CONTENT_SECURITY_POLICY, HeaderValue::from_static(POLICY));
    Ok(response)
}

async fn docs_file(call: &Call<'_>) -> Result<Response> {
    let name = call.segments()[1];
    let config = Config::from("/openapi.json").validator_url("none").use_base_layout();
    // The library's own pages would come without the policy.
    let file = (!name.ends_with(".html")).then(|| utoipa_swagger_ui::serve(name, Arc::new(config)));
    let found = file.and_then(|file| {
        let file = file.ok()??;
        Some(reply::bytes(
            StatusCode::OK,
            file.content_type.try_into().ok()?,
            file.bytes.into_owned(),
        ))
    });
    found.ok_or_else(|| Error::not_found(format!("path: /docs has no file {}", excerpt(name))))
}

fn console_reply(file: laterq_console::File) -> Response {
    let content_type = HeaderValue::from_static(file.content_type);
    let mut response = reply::bytes(StatusCode::OK, content_type, file.bytes);
    for (name, value) in [
        (CACHE_CONTROL, file.cache_control),
        (CONTENT_SECURITY_POLICY, laterq_console::CONTENT_SECURITY_POLICY),
        (REFERRER_POLICY, "same-origin"),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
    ] {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}
