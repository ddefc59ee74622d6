use laterq_api as api;
use laterq_core::{Error, Receive, Result, Settlement, parse_duration};
use laterq_engine::Polled;

use crate::call::{Call, duration};
use crate::reply::{self, Messages, Response};
use crate::route;
use crate::route::{CONSUME, Route};

const DEFAULT_WAIT_MS: i64 = 20_000;
const SETTLED: &str = "How many counted, and which did not";

pub(super) const ROUTES: &[Route] = &[
    route!(POST "/v1/topics/{topic}/groups/{group}/receive", CONSUME, receive)
        .summary("Receive due messages under a lease")
        .details("Answers as soon as anything is due, or empty after `wait`.")
        .body::<api::Receive>()
        .reply::<api::Received>(200, "The leased messages"),
    route!(POST "/v1/topics/{topic}/groups/{group}/ack", CONSUME, ack)
        .summary("Finish messages for this group")
        .body::<api::Ack>()
        .reply::<api::Settled>(200, SETTLED),
    route!(POST "/v1/topics/{topic}/groups/{group}/nack", CONSUME, nack)
        .summary("Report a failure, for a retry or a dead letter")
        .body::<api::Nack>()
        .reply::<api::Settled>(200, SETTLED),
    route!(POST "/v1/topics/{topic}/groups/{group}/snooze", CONSUME, snooze)
        .summary("Have messages come back later, spending no attempt")
        .body::<api::Snooze>()
        .reply::<api::Settled>(200, SETTLED),
    route!(POST "/v1/topics/{topic}/groups/{group}/extend", CONSUME, extend)
        .summary("Renew leases")
        .body::<api::Extend>()
        .reply::<api::Settled>(200, SETTLED),
];

async fn receive(call: &Call<'_>) -> Result<Response> {
    let group = call.group()?;
    let api::Receive { max, wait, lease } = call.json()?;
    let wait_ms = duration("wait", wait)?.unwrap_or(DEFAULT_WAIT_MS);
    let lease_ms = duration("lease", lease)?;
    let request = Receive { lease_ms, create: true, ..Receive::up_to(max.unwrap_or(1)) };
    let may_wait = if wait_ms > 0 { call.require_regular_connection() } else { Ok(()) };
    let wait_ms = if may_wait.is_ok() { wait_ms } else { 0 };
    let Polled { deliveries, charge } = group.poll(request, wait_ms).await?;
    if deliveries.is_empty() {
        may_wait?;
    }
    let sizes = deliveries.iter().map(|delivery| reply::size_of(&delivery.message));
    match Messages::make_room(call.engine, sizes, charge) {
        Ok(out) => Ok(out.end_with(group.topic().name(), &deliveries)),
        Err(no_room) => group.hand_back(deliveries).await.and(Err(no_room)),
    }
}

async fn ack(call: &Call<'_>) -> Result<Response> {
    let api::Ack { receipts } = call.json()?;
    settle(call, receipts, Settlement::Ack).await
}

async fn nack(call: &Call<'_>) -> Result<Response> {
    let api::Nack { receipts, error, delay, dead } = call.json()?;
    let delay_ms = delay.map(delay_ms).transpose()?;
    settle(call, receipts, Settlement::Nack { error, delay_ms, dead: dead == Some(true) }).await
}

async fn snooze(call: &Call<'_>) -> Result<Response> {
    let api::Snooze { receipts, delay } = call.json()?;
    let delay = delay.ok_or_else(|| {
        Error::invalid("delay: is missing; say when the message comes back, such as \"5s\"")
    })?;
    settle(call, receipts, Settlement::Snooze { delay_ms: delay_ms(delay)? }).await
}

async fn extend(call: &Call<'_>) -> Result<Response> {
    let api::Extend { receipts, lease } = call.json()?;
    settle(call, receipts, Settlement::Extend { lease_ms: duration("lease", lease)? }).await
}

async fn settle(call: &Call<'_>, receipts: Vec<String>, how: Settlement) -> Result<Response> {
    Ok(reply::ok(&api::Settled::from(call.group()?.settle(receipts, &how).await?)))
}

/// A negative delay counts as none.
fn delay_ms(text: String) -> Result<i64> {
    Ok(parse_duration("delay", &text)?.max(0))
}
