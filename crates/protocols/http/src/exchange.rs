//! One request: admitted on its head alone, then read, carried out and answered.

use std::sync::LazyLock;

use hyper::body::{Body, Incoming};
use hyper::http::request::Parts;
use hyper::{HeaderMap, Method, Request, StatusCode};
use laterq_core::{Error, ErrorKind, Result};
use laterq_engine::{Priority, Role};
use laterq_routes::reply::{self, Response};
use laterq_routes::{Call, Need, Route, Router, Trace, condition};

use crate::access::Access;
use crate::outgoing::{self, Outgoing};
use crate::pace::{Pace, Phase};
use crate::port::Port;
use crate::read_buffer::HEAD_BYTES;
use crate::{body, pages};

static ROUTER: LazyLock<Router> = LazyLock::new(|| Router::with(pages::ROUTES));

/// From here on, the work of a request outweighs the cost of queueing.
const BULKY_BYTES: usize = 8 << 10;

pub(crate) async fn answer(
    request: Request<Incoming>,
    port: &Port,
    is_on_spare_connection: bool,
    pace: &Pace,
) -> Outgoing {
    let (Parts { method, uri, headers, .. }, incoming) = request.into_parts();
    pace.expect_body(incoming.size_hint().upper().unwrap_or(u64::MAX));
    // hyper leaves the body out of the reply to a HEAD.
    let method = if method == Method::HEAD { "GET" } else { method.as_str() };
    // The URL, the headers and a short body all lie in one read buffer. A poll that kept any of
    // them would hold 8 KiB while it waits.
    let target = uri.path_and_query().map_or("", |target| target.as_str()).to_owned();
    drop(uri);
    let access = port.access.get();
    let (path, query) = target.split_once('?').unwrap_or((&target, ""));
    let mut call = Call::new(&port.engine, path, query);
    (call.trace, call.is_on_spare_connection) = (Trace::of(&headers), is_on_spare_connection);
    let route = ROUTER.find(method, &call);
    let header_bytes = headers.iter().map(|(name, value)| name.as_str().len() + value.len());
    let is_too_long = target.len() + header_bytes.sum::<usize>() > HEAD_BYTES;
    let response = match (admit(&access, method, &headers, route, &mut call), route) {
        // hyper checks only a head that is still incomplete once its buffer is full.
        _ if is_too_long => {
            body::discard(incoming, &headers);
            head_too_large()
        }
        (Ok(()), Some(route)) => {
            carry_out(route, call, headers, incoming, pace).await.unwrap_or_else(reply::problem)
        }
        (admitted, _) => {
            body::discard(incoming, &headers);
            admitted.map_or_else(reply::problem, |()| ROUTER.missing(method, &call))
        }
    };
    pace.enter(Phase::Reply);
    outgoing::prepare(response, port.engine.reply_budget(), method == "GET")
}

fn admit<'a>(
    access: &'a Access,
    method: &str,
    headers: &HeaderMap,
    route: Option<&Route>,
    call: &mut Call<'a>,
) -> Result<()> {
    access.check_site(headers)?;
    let need = route.map(|route| route.need);
    if need == Some(Need::Nothing) {
        return Ok(());
    }
    call.caller = access.caller(headers)?;
    let Some(need) = need else { return Ok(()) };
    need.check(call)?;
    if matches!(method, "PUT" | "PATCH" | "DELETE") {
        call.condition = condition(headers)?;
    }
    // Consumers are what ends an overload.
    match need {
        Need::OnTopic(Role::Consume) => Ok(()),
        _ => call.require_regular_connection(),
    }
}

fn head_too_large() -> Response {
    let detail = format!("request: its URL and headers are over {HEAD_BYTES} bytes; shorten them");
    let error = Error::new(ErrorKind::TooLarge, detail);
    reply::problem_as(StatusCode::REQUEST_HEADER_FIELDS_TOO_LARGE, error)
}

async fn carry_out(
    route: &Route,
    call: Call<'_>,
    headers: HeaderMap,
    incoming: Incoming,
    pace: &Pace,
) -> Result<Response> {
    let priority = match route.need {
        // A stranger gets to hold no memory: these routes read no body.
        Need::Nothing => {
            body::discard(incoming, &headers);
            pace.enter(Phase::Work);
            return (route.handle)(&call).await;
        }
        Need::OnTopic(Role::Publish) => Priority::Ordinary,
        _ => Priority::Urgent,
    };
    pace.enter(Phase::Body);
    let limit = route.request_bytes(call.engine.limits());
    let (body, _charge) = body::read(incoming, &headers, call.engine, limit, priority).await?;
    drop(headers);
    pace.enter(Phase::Work);
    let call = call.with_body(&body);
    let work = (route.handle)(&call);
    match priority == Priority::Ordinary && body.len() > BULKY_BYTES {
        // Boxed, so that other requests do not carry the state of the queue.
        true => Box::pin(call.engine.in_bulk_queue(work)).await,
        false => work.await,
    }
}
