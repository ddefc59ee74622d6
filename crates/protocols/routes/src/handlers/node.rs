//! What one node has seen, and what it lets its caller do.

use std::hash::{BuildHasher, RandomState};
use std::sync::LazyLock;

use laterq_api as api;
use laterq_core::{MAX_PAGE, PageRequest, Result};
use laterq_engine::telemetry::{BridgeReport, LinkState, Sample};
use laterq_engine::{Role, Scope};

use crate::call::Call;
use crate::reply::{self, Response};

pub(super) async fn list_roles(call: &Call<'_>) -> Result<Response> {
    let api::RolesQuery { topic } = call.query()?;
    let topic = topic.map(|name| call.engine.topic(call.caller, name)).transpose()?;
    let scope = topic.as_ref().map_or(Scope::SomeTopic, |topic| Scope::Topic(topic.name()));
    let held = Role::ALL.into_iter().filter(|&role| call.caller.may(role, scope));
    Ok(reply::ok(&api::Roles::new(held.map(|role| role.name().to_owned()).collect())))
}

pub(super) async fn list_bridges(call: &Call<'_>) -> Result<Response> {
    call.no_input()?;
    let mut reports = call.engine.telemetry().bridges();
    reports.retain(|report| call.caller.may(Role::Read, Scope::Topic(&report.topic)));
    Ok(reply::ok(&api::BridgeList::new(reports.into_iter().map(bridge).collect())))
}

pub(super) async fn list_nodes(call: &Call<'_>) -> Result<Response> {
    call.no_input()?;
    let set = call.engine.set_info(call.caller).await?;
    Ok(reply::ok(&set.map(api::NodeList::from).unwrap_or_default()))
}

pub(super) async fn get_activity(call: &Call<'_>) -> Result<Response> {
    call.no_input()?;
    if call.caller.may(Role::Read, Scope::AllTopics) {
        return Ok(activity(call, None));
    }
    let topics = call.engine.topics(call.caller, PageRequest::first(MAX_PAGE)).await?.items;
    Ok(activity(call, Some(&topics.iter().map(|topic| &*topic.name).collect::<Vec<_>>())))
}

pub(super) async fn get_topic_activity(call: &Call<'_>) -> Result<Response> {
    call.no_input()?;
    let topic = call.topic()?.info().await?;
    Ok(activity(call, Some(&[&topic.name])))
}

static NODE: LazyLock<u64> = LazyLock::new(|| RandomState::new().hash_one(()));

/// Of the named topics together, or of all.
fn activity(call: &Call<'_>, topics: Option<&[&str]>) -> Response {
    let (telemetry, now) = (call.engine.telemetry(), call.engine.now());
    let all = telemetry.history(None, now);
    let mut sums: Vec<_> =
        all.iter().map(|sample| api::Sample::new(api::Time::from_millis(sample.from))).collect();
    let mut add_up = |history: &[Sample]| sums.iter_mut().zip(history).for_each(add);
    match topics {
        None => add_up(&all),
        Some(topics) => {
            topics.iter().for_each(|topic| add_up(&telemetry.history(Some(topic), now)))
        }
    }
    reply::ok(&api::Activity::new(format!("{:016x}", *NODE), sums))
}

fn add((sum, Sample { flow, lateness, .. }): (&mut api::Sample, &Sample)) {
    sum.published += flow.published;
    sum.cancelled += flow.cancelled;
    sum.delivered += flow.delivered;
    sum.acked += flow.acked;
    sum.nacked += flow.nacked;
    if let Some(lateness) = lateness {
        sum.lateness_p50_ms = Some(lateness.p50_ms.max(sum.lateness_p50_ms.unwrap_or(0.0)));
        sum.lateness_p99_ms = Some(lateness.p99_ms.max(sum.lateness_p99_ms.unwrap_or(0.0)));
    }
}

fn bridge(report: BridgeReport) -> api::Bridge {
    let BridgeReport { name, kind, topic, intake, target, counts, .. } = report;
    let mut bridge = api::Bridge::new(name, kind.to_owned(), topic);
    bridge.intake = intake.map(|link| side(link, counts.taken, counts.refused));
    bridge.target = target.map(|link| side(link, counts.forwarded, counts.failed));
    bridge
}

fn side(link: LinkState, passed: u64, failed: u64) -> api::BridgeSide {
    let (state, error) = match link {
        LinkState::Connecting => (api::BridgeState::Connecting, None),
        LinkState::Up => (api::BridgeState::Up, None),
        LinkState::Down(reason) => (api::BridgeState::Down, Some(reason)),
    };
    api::BridgeSide::new(state, error, passed, failed)
}
