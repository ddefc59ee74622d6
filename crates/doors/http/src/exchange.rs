//! One request: admitted on its head alone, then read, carried out and answered.

use hyper::body::Incoming;
use hyper::http::request::Parts;
use hyper::{Method, Request};
use laterq_core::Result;
use laterq_engine::{Priority, Role};

use crate::call::Call;
use crate::connection::Seat;
use crate::outgoing::{self, Outgoing};
use crate::pace::{Pace, Phase};
use crate::reply::{self, Response};
use crate::routes::{self, Need, Route};
use crate::{Door, body};

pub(crate) async fn answer(
    request: Request<Incoming>,
    door: &Door,
    seat: Seat,
    pace: &Pace,
) -> Outgoing {
    let (head, incoming) = request.into_parts();
    // hyper leaves the body out of the reply to a HEAD.
    let method = if head.method == Method::HEAD { "GET" } else { head.method.as_str() };
    let mut call = Call::new(&door.engine, &head.uri, seat);
    let route = routes::find(method, call.segments());
    let response = match (admit(door, &head, route.as_ref(), &mut call), route) {
        (Ok(()), Some(route)) => {
            carry_out(route, call, &head, incoming, pace).await.unwrap_or_else(reply::problem)
        }
        (admitted, _) => {
            body::discard(incoming, &head.headers);
            admitted.map_or_else(reply::problem, |()| routes::missing(method, &call))
        }
    };
    pace.enter(Phase::Reply);
    outgoing::prepare(response, door.engine.reply_budget(), method == "GET")
}

fn admit<'a>(
    door: &'a Door,
    head: &Parts,
    route: Option<&Route>,
    call: &mut Call<'a>,
) -> Result<()> {
    door.access.check_site(&head.headers)?;
    let need = route.map(|route| route.need);
    if need == Some(Need::Nothing) {
        return Ok(());
    }
    call.caller = door.access.caller(&head.headers)?;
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
    head: &Parts,
    incoming: Incoming,
    pace: &Pace,
) -> Result<Response> {
    let priority = match route.need {
        // A stranger gets to hold no memory: these routes read no body.
        Need::Nothing => {
            body::discard(incoming, &head.headers);
            pace.enter(Phase::Work);
            return (route.handle)(&call).await;
        }
        Need::OnTopic(Role::Publish) => Priority::Ordinary,
        _ => Priority::Urgent,
    };
    pace.enter(Phase::Body);
    let (body, _charge) = body::read(incoming, &head.headers, call.engine, priority).await?;
    pace.enter(Phase::Work);
    (route.handle)(&call.with_body(&body)).await
}
