//! One request: admitted on its head alone, then read, carried out and answered.

use hyper::body::Incoming;
use hyper::http::request::Parts;
use hyper::{HeaderMap, Method, Request};
use laterq_core::Result;
use laterq_engine::{Priority, Role};

use crate::call::Call;
use crate::connection::Seat;
use crate::outgoing::{self, Outgoing};
use crate::pace::{Pace, Phase};
use crate::reply::{self, Response};
use crate::routes::{self, Need, Route};
use crate::{Door, body};

/// From here on, the work of a request outweighs the cost of lining up.
const BULKY_BYTES: usize = 8 << 10;

pub(crate) async fn answer(
    request: Request<Incoming>,
    door: &Door,
    seat: Seat,
    pace: &Pace,
) -> Outgoing {
    let (Parts { method, uri, headers, .. }, incoming) = request.into_parts();
    // hyper leaves the body out of the reply to a HEAD.
    let method = if method == Method::HEAD { "GET" } else { method.as_str() };
    // The URL, the headers and a short body all lie in one read buffer. A poll that kept any of
    // them would hold 8 KiB while it waits.
    let target = uri.path_and_query().map_or("", |target| target.as_str()).to_owned();
    drop(uri);
    let mut call = Call::new(&door.engine, &target, seat);
    call.trace = crate::trace::Trace::of(&headers);
    let route = routes::find(method, call.segments());
    let response = match (admit(door, &headers, route.as_ref(), &mut call), route) {
        (Ok(()), Some(route)) => {
            carry_out(route, call, headers, incoming, pace).await.unwrap_or_else(reply::problem)
        }
        (admitted, _) => {
            body::discard(incoming, &headers);
            admitted.map_or_else(reply::problem, |()| routes::missing(method, &call))
        }
    };
    pace.enter(Phase::Reply);
    outgoing::prepare(response, door.engine.reply_budget(), method == "GET")
}

fn admit<'a>(
    door: &'a Door,
    headers: &HeaderMap,
    route: Option<&Route>,
    call: &mut Call<'a>,
) -> Result<()> {
    door.access.check_site(headers)?;
    let need = route.map(|route| route.need);
    if need == Some(Need::Nothing) {
        return Ok(());
    }
    call.caller = door.access.caller(headers)?;
    let Some(need) = need else { return Ok(()) };
    need.check(call)?;
    // Consumers are what ends an overload.
    match need {
        Need::OnTopic(Role::Consume) => Ok(()),
        _ => call.require_regular_seat(),
    }
}

async fn carry_out(
    route: Route,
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
    let (body, _charge) = body::read(incoming, &headers, call.engine, priority).await?;
    drop(headers);
    pace.enter(Phase::Work);
    let call = call.with_body(&body);
    let work = (route.handle)(&call);
    match priority == Priority::Ordinary && body.len() > BULKY_BYTES {
        // Boxed, so that other requests do not carry the state of the line.
        true => Box::pin(call.engine.in_bulk_line(work)).await,
        false => work.await,
    }
}
