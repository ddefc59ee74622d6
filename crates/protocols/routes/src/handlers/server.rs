use http::StatusCode;
use http::header::HeaderValue;
use laterq_api as api;
use laterq_core::{ClockMove, Error, Result, parse_duration, parse_time};
use laterq_engine::Role;

use super::node::{get_activity, list_bridges, list_nodes, list_roles};
use crate::archive::Archive;
use crate::call::Call;
use crate::reply::{self, Response};
use crate::route;
use crate::route::{Need, Route};

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";
const READER: Need = Need::OnSomeTopic(Role::Read);
const OPERATOR: Need = Need::OnAllTopics(Role::Admin);

pub(super) const ROUTES: &[Route] = &[
    route!(GET "/v1/roles", Need::AnyToken, list_roles)
        .summary("List the caller's roles")
        .details("On a server without tokens, every caller has them all.")
        .query::<api::RolesQuery>()
        .reply::<api::Roles>(200, "The roles"),
    route!(GET "/v1/activity", READER, get_activity)
        .summary("Read this node's recent throughput and lateness")
        .details(
            "Over all topics that the token may read. If those are not all, the first 1,000 count, \
             and a\nlateness is the highest among them.",
        )
        .reply::<api::Activity>(200, "The last five minutes"),
    route!(GET "/v1/bridges", READER, list_bridges)
        .summary("List this node's bridges with their states")
        .details("Only those whose topic the token may read.")
        .reply::<api::BridgeList>(200, "The bridges"),
    route!(GET "/v1/nodes", READER, list_nodes)
        .summary("List the running nodes of a replicated set")
        .details("The list is empty on a server without a `journal`.")
        .reply::<api::NodeList>(200, "The nodes"),
    route!(GET "/v1/clock", READER, get_clock)
        .summary("Read the server's clock")
        .reply::<api::Clock>(200, "The time"),
    route!(POST "/v1/clock", OPERATOR, move_clock)
        .summary("Move the test clock")
        .details("Only on a server started with `--test-clock`; 403 otherwise.")
        .body::<api::MoveClock>()
        .reply::<api::Clock>(200, "The time afterwards"),
    route!(GET "/v1/backup", OPERATOR, backup)
        .summary("Download a copy of the data folder")
        .details(
            "It holds all that was confirmed before the call. One backup runs at a time; 429 \
             otherwise.",
        )
        .reply_as("application/x-tar", "A plain tar"),
    route!(GET "/metrics", Need::OnAllTopics(Role::Read), metrics)
        .summary("Read the metrics, for Prometheus")
        .details("It answers while the store is away, too.")
        .reply_as("application/openmetrics-text", "Text"),
    route!(GET "/healthz", Need::Nothing, liveness)
        .summary("Check that the process is alive")
        .reply::<api::Liveness>(200, "Alive"),
    route!(GET "/readyz", Need::Nothing, readiness)
        .summary("Check that the store can serve, and how durably")
        .details(
            "503 if it cannot, and during a shutdown. A store below `min_durability` still serves \
             consumers.",
        )
        .reply::<api::Readiness>(200, "Ready"),
];

async fn get_clock(call: &Call<'_>) -> Result<Response> {
    call.no_input()?;
    Ok(reply::ok(&api::Clock::from(call.engine.now())))
}

async fn move_clock(call: &Call<'_>) -> Result<Response> {
    let api::MoveClock { advance, set } = call.json()?;
    let change = match (advance, set) {
        (Some(text), None) => ClockMove::Advance { by_ms: parse_duration("advance", &text)? },
        (None, Some(text)) => ClockMove::Set(parse_time("set", &text, None)?),
        _ => {
            let detail = "advance, set: give one of the two, such as {\"advance\": \"30m\"}";
            return Err(Error::invalid(detail));
        }
    };
    Ok(reply::ok(&api::Clock::from(call.engine.move_clock(call.caller, change).await?)))
}

async fn backup(call: &Call<'_>) -> Result<Response> {
    call.no_input()?;
    let seconds = (call.engine.now().millis() / 1000).try_into().unwrap_or_default();
    Ok(reply::archive(Archive::new(call.engine.backup(call.caller).await?, seconds)?))
}

async fn metrics(call: &Call<'_>) -> Result<Response> {
    call.no_input()?;
    let text = call.engine.metrics(call.caller).await?;
    Ok(reply::bytes(StatusCode::OK, HeaderValue::from_static(OPEN_METRICS), text))
}

async fn liveness(_: &Call<'_>) -> Result<Response> {
    Ok(reply::ok(&api::Liveness::default()))
}

async fn readiness(call: &Call<'_>) -> Result<Response> {
    let (health, refusal) = call.engine.readiness().await?;
    Ok(reply::ok(&api::Readiness::new(health, refusal)))
}
