//! Which route answers which request, and the role that it needs.

pub(crate) mod consume;
pub(crate) mod dead;
pub(crate) mod groups;
pub(crate) mod messages;
pub(crate) mod metrics;
pub(crate) mod node;
pub(crate) mod pages;
pub(crate) mod schedules;
pub(crate) mod server;
pub(crate) mod topics;

use std::pin::Pin;

use hyper::StatusCode;
use hyper::header::{ALLOW, HeaderValue};
use laterq_core::{Error, Result, excerpt};
use laterq_engine::{Role, Scope};

use crate::call::Call;
use crate::reply::{self, Response};

pub(crate) struct Route {
    pub need: Need,
    pub handle: Handler,
}

/// What a route asks of its caller.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Need {
    /// Not even a token.
    Nothing,
    /// A token, whatever its roles.
    AnyToken,
    /// A role on the topic in the path.
    OnTopic(Role),
    OnSomeTopic(Role),
    OnAllTopics(Role),
}

impl Need {
    pub fn check(self, call: &Call<'_>) -> Result<()> {
        match self {
            Self::Nothing | Self::AnyToken => Ok(()),
            Self::OnTopic(role) => call.caller.require(role, Scope::Topic(&call.topic()?)),
            Self::OnSomeTopic(role) => call.caller.require(role, Scope::SomeTopic),
            Self::OnAllTopics(role) => call.caller.require(role, Scope::AllTopics),
        }
    }
}

pub(crate) fn find(method: &str, segments: &[&str]) -> Option<Route> {
    let (reader, operator) = (Need::OnSomeTopic(Role::Read), Need::OnAllTopics(Role::Admin));
    let anyone = Need::Nothing;
    match (method, segments) {
        (_, ["v1", "topics", _, "groups", _, rest @ ..]) => group_route(method, rest),
        (_, ["v1", "topics", _, rest @ ..]) => topic_route(method, rest),
        ("GET", ["v1", "topics"]) => to(reader, |call| Box::pin(topics::list_topics(call))),
        ("GET", ["v1", "clock"]) => to(reader, |call| Box::pin(server::get_clock(call))),
        ("POST", ["v1", "clock"]) => to(operator, |call| Box::pin(server::move_clock(call))),
        ("GET", ["v1", "backup"]) => to(operator, |call| Box::pin(server::backup(call))),
        ("GET", ["metrics"]) => {
            to(Need::OnAllTopics(Role::Read), |call| Box::pin(metrics::metrics(call)))
        }
        ("GET", ["v1", "roles"]) => to(Need::AnyToken, |call| Box::pin(node::list_roles(call))),
        ("GET", ["v1", "activity"]) => to(reader, |call| Box::pin(node::get_activity(call))),
        ("GET", ["v1", "bridges"]) => to(reader, |call| Box::pin(node::list_bridges(call))),
        ("GET", ["healthz"]) => to(anyone, |_| Box::pin(server::liveness())),
        ("GET", ["readyz"]) => to(anyone, |call| Box::pin(server::readiness(call))),
        // A browser sends no token for a page. These are the same on every server.
        ("GET", ["openapi.json"]) => to(anyone, |_| Box::pin(pages::openapi())),
        ("GET", ["docs"] | ["docs", ""]) => to(anyone, |_| Box::pin(pages::docs())),
        ("GET", ["docs", _]) => to(anyone, |call| Box::pin(pages::docs_file(call.segments()[1]))),
        ("GET", [""]) => to(anyone, |_| Box::pin(pages::console())),
        ("GET", ["console", _, _]) => to(anyone, |call| Box::pin(pages::console_file(call))),
        _ => None,
    }
}

/// The 404 or 405 for a request that [`find`] has no route for.
pub(crate) fn missing(method: &str, call: &Call<'_>) -> Response {
    let mut allowed = vec!["GET", "POST", "PUT", "DELETE"];
    allowed.retain(|other| find(other, call.segments()).is_some());
    if allowed.is_empty() {
        let path = excerpt(call.path());
        return reply::problem(Error::not_found(format!(
            "path: {path} is not a route; /docs lists them"
        )));
    }
    let detail = format!("method: this route takes no {method:.20}; use {}", allowed.join(" or "));
    let mut response = reply::problem_as(StatusCode::METHOD_NOT_ALLOWED, Error::invalid(detail));
    response
        .headers_mut()
        .extend(HeaderValue::try_from(allowed.join(", ")).map(|allow| (ALLOW, allow)));
    response
}

type Handler =
    for<'a> fn(&'a Call<'a>) -> Pin<Box<dyn Future<Output = Result<Response>> + Send + 'a>>;

const PUBLISH: Need = Need::OnTopic(Role::Publish);
const CONSUME: Need = Need::OnTopic(Role::Consume);
const READ: Need = Need::OnTopic(Role::Read);
const ADMIN: Need = Need::OnTopic(Role::Admin);

fn topic_route(method: &str, rest: &[&str]) -> Option<Route> {
    match (method, rest) {
        ("POST", ["messages"]) => to(PUBLISH, |call| Box::pin(messages::publish(call))),
        ("GET", ["messages"]) => to(READ, |call| Box::pin(messages::list_messages(call))),
        ("GET", ["messages", _]) => to(READ, |call| Box::pin(messages::get_message(call))),
        ("POST", ["cancel"]) => to(PUBLISH, |call| Box::pin(messages::cancel(call))),
        ("POST", ["reschedule"]) => to(PUBLISH, |call| Box::pin(messages::reschedule(call))),
        ("GET", []) => to(READ, |call| Box::pin(topics::get_topic(call))),
        ("PUT", []) => to(ADMIN, |call| Box::pin(topics::put_topic(call))),
        ("DELETE", []) => to(ADMIN, |call| Box::pin(topics::delete_topic(call))),
        ("GET", ["forecast"]) => to(READ, |call| Box::pin(topics::forecast(call))),
        ("GET", ["activity"]) => to(READ, |call| Box::pin(node::get_topic_activity(call))),
        ("GET", ["schedules"]) => to(READ, |call| Box::pin(schedules::list_schedules(call))),
        ("GET", ["schedules", _]) => to(READ, |call| Box::pin(schedules::get_schedule(call))),
        ("PUT", ["schedules", _]) => to(ADMIN, |call| Box::pin(schedules::put_schedule(call))),
        ("DELETE", ["schedules", _]) => {
            to(ADMIN, |call| Box::pin(schedules::delete_schedule(call)))
        }
        _ => None,
    }
}

fn group_route(method: &str, rest: &[&str]) -> Option<Route> {
    match (method, rest) {
        ("POST", ["receive"]) => to(CONSUME, |call| Box::pin(consume::receive(call))),
        ("POST", ["ack"]) => to(CONSUME, |call| Box::pin(consume::ack(call))),
        ("POST", ["nack"]) => to(CONSUME, |call| Box::pin(consume::nack(call))),
        ("POST", ["snooze"]) => to(CONSUME, |call| Box::pin(consume::snooze(call))),
        ("POST", ["extend"]) => to(CONSUME, |call| Box::pin(consume::extend(call))),
        ("GET", ["dead"]) => to(READ, |call| Box::pin(dead::list_dead_letters(call))),
        ("POST", ["redrive"]) => to(ADMIN, |call| Box::pin(dead::redrive(call))),
        ("POST", ["discard"]) => to(ADMIN, |call| Box::pin(dead::discard(call))),
        ("POST", ["seek"]) => to(ADMIN, |call| Box::pin(groups::seek(call))),
        ("POST", ["pause"]) => to(ADMIN, |call| Box::pin(groups::pause(call))),
        ("POST", ["resume"]) => to(ADMIN, |call| Box::pin(groups::resume(call))),
        ("GET", []) => to(READ, |call| Box::pin(groups::get_group(call))),
        ("PUT", []) => to(ADMIN, |call| Box::pin(groups::put_group(call))),
        ("DELETE", []) => to(ADMIN, |call| Box::pin(groups::delete_group(call))),
        _ => None,
    }
}

fn to(need: Need, handle: Handler) -> Option<Route> {
    Some(Route { need, handle })
}
