//! Which route answers which request.

pub(crate) mod consume;
pub(crate) mod dead;
pub(crate) mod groups;
pub(crate) mod messages;
pub(crate) mod pages;
pub(crate) mod schedules;
pub(crate) mod server;
pub(crate) mod topics;

use std::pin::Pin;

use hyper::header::{ALLOW, HeaderValue};
use hyper::{Method, StatusCode};
use laterq_core::{Error, Result, excerpt};

use crate::call::Call;
use crate::reply::{self, Response};

pub(crate) async fn answer(method: &Method, call: &Call<'_>) -> Response {
    // hyper leaves the body out of the reply to a HEAD.
    let method = if method == Method::HEAD { "GET" } else { method.as_str() };
    match route(method, call) {
        Some(reply) => reply.await.unwrap_or_else(reply::problem),
        None => no_route(method, call),
    }
}

/// Nothing happens until it is awaited.
type Reply<'a> = Pin<Box<dyn Future<Output = Result<Response>> + Send + 'a>>;

fn route<'a>(method: &str, call: &'a Call<'a>) -> Option<Reply<'a>> {
    Some(match (method, call.segments()) {
        (_, ["v1", "topics", _, "groups", _, rest @ ..]) => return group_route(method, rest, call),
        (_, ["v1", "topics", _, rest @ ..]) => return topic_route(method, rest, call),
        ("GET", ["v1", "topics"]) => Box::pin(topics::list_topics(call)),
        ("GET", ["v1", "clock"]) => Box::pin(server::get_clock(call)),
        ("POST", ["v1", "clock"]) => Box::pin(server::move_clock(call)),
        ("GET", ["v1", "backup"]) => Box::pin(server::backup(call)),
        ("GET", ["healthz"]) => Box::pin(server::liveness()),
        ("GET", ["readyz"]) => Box::pin(server::readiness(call)),
        ("GET", ["openapi.json"]) => Box::pin(pages::openapi()),
        ("GET", ["docs"] | ["docs", ""]) => Box::pin(pages::docs()),
        ("GET", ["docs", file]) => Box::pin(pages::docs_file(file)),
        ("GET", [""]) => Box::pin(pages::home()),
        _ => return None,
    })
}

fn topic_route<'a>(method: &str, rest: &[&str], call: &'a Call<'a>) -> Option<Reply<'a>> {
    Some(match (method, rest) {
        ("POST", ["messages"]) => Box::pin(messages::publish(call)),
        ("GET", ["messages"]) => Box::pin(messages::list_messages(call)),
        ("GET", ["messages", _]) => Box::pin(messages::get_message(call)),
        ("POST", ["cancel"]) => Box::pin(messages::cancel(call)),
        ("POST", ["reschedule"]) => Box::pin(messages::reschedule(call)),
        ("GET", []) => Box::pin(topics::get_topic(call)),
        ("PUT", []) => Box::pin(topics::put_topic(call)),
        ("DELETE", []) => Box::pin(topics::delete_topic(call)),
        ("GET", ["forecast"]) => Box::pin(topics::forecast(call)),
        ("GET", ["schedules"]) => Box::pin(schedules::list_schedules(call)),
        ("GET", ["schedules", _]) => Box::pin(schedules::get_schedule(call)),
        ("PUT", ["schedules", _]) => Box::pin(schedules::put_schedule(call)),
        ("DELETE", ["schedules", _]) => Box::pin(schedules::delete_schedule(call)),
        _ => return None,
    })
}

fn group_route<'a>(method: &str, rest: &[&str], call: &'a Call<'a>) -> Option<Reply<'a>> {
    Some(match (method, rest) {
        ("POST", ["receive"]) => Box::pin(consume::receive(call)),
        ("POST", ["ack"]) => Box::pin(consume::ack(call)),
        ("POST", ["nack"]) => Box::pin(consume::nack(call)),
        ("POST", ["snooze"]) => Box::pin(consume::snooze(call)),
        ("POST", ["extend"]) => Box::pin(consume::extend(call)),
        ("GET", ["dead"]) => Box::pin(dead::list_dead_letters(call)),
        ("POST", ["redrive"]) => Box::pin(dead::redrive(call)),
        ("POST", ["discard"]) => Box::pin(dead::discard(call)),
        ("POST", ["seek"]) => Box::pin(groups::seek(call)),
        ("POST", ["pause"]) => Box::pin(groups::pause(call)),
        ("POST", ["resume"]) => Box::pin(groups::resume(call)),
        ("GET", []) => Box::pin(groups::get_group(call)),
        ("PUT", []) => Box::pin(groups::put_group(call)),
        ("DELETE", []) => Box::pin(groups::delete_group(call)),
        _ => return None,
    })
}

fn no_route(method: &str, call: &Call<'_>) -> Response {
    let mut allowed = vec!["GET", "POST", "PUT", "DELETE"];
    allowed.retain(|other| route(other, call).is_some());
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
