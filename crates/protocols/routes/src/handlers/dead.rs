use laterq_api::{self as api, Time};
use laterq_core::{DeadAction, DeadFilter, DeadLetter, DeadSelection, Error, Result};

use crate::call::{Call, duration, page};
use crate::reply::{self, Messages, Response};
use crate::route;
use crate::route::{ADMIN, READ, Route};

pub(super) const ROUTES: &[Route] = &[
    route!(GET "/v1/topics/{topic}/groups/{group}/dead", READ, list_dead_letters)
        .summary("List a group's dead letters")
        .query::<api::DeadQuery>()
        .reply::<api::DeadList>(200, "One page"),
    route!(POST "/v1/topics/{topic}/groups/{group}/redrive", ADMIN, redrive)
        .summary("Deliver dead letters again, from attempt 1")
        .body::<api::Redrive>()
        .reply::<api::Resolved>(200, "How many"),
    route!(POST "/v1/topics/{topic}/groups/{group}/discard", ADMIN, discard)
        .summary("Remove dead letters")
        .body::<api::Discard>()
        .reply::<api::Resolved>(200, "How many"),
];

async fn list_dead_letters(call: &Call<'_>) -> Result<Response> {
    let group = call.group()?;
    let api::DeadQuery { key, tag, reason, limit, cursor } = call.query()?;
    let page = group.dead_letters(&filter(key, tag, reason)?, page(limit, cursor)).await?;
    let size =
        |it: &DeadLetter| reply::size_of(&it.message) + it.error.as_ref().map_or(0, String::len);
    let mut out = Messages::make_room(call.engine, page.items.iter().map(size), None)?;
    for DeadLetter { message, reason, attempt, error, died_at } in page.items {
        let (topic, died_at) = (group.topic().name(), Time::from_millis(died_at));
        let (fields, body) =
            api::DeadLetter::beside_body(topic, message, reason.into(), attempt, error, died_at);
        out.push(&fields, Some(&body));
    }
    Ok(out.end_page(page.next))
}

async fn redrive(call: &Call<'_>) -> Result<Response> {
    let api::Redrive { ids, all, key, tag, reason, spread } = call.json()?;
    let action = DeadAction::Redrive { spread_ms: duration("spread", spread)?.unwrap_or(0) };
    resolve(call, api::Discard { ids, all, key, tag, reason }, action).await
}

async fn discard(call: &Call<'_>) -> Result<Response> {
    resolve(call, call.json()?, DeadAction::Discard).await
}

async fn resolve(call: &Call<'_>, which: api::Discard, action: DeadAction) -> Result<Response> {
    let filter = filter(which.key, which.tag, which.reason)?;
    let selection = match (which.ids, which.all == Some(true)) {
        (None, true) => Ok(DeadSelection::All(filter)),
        (Some(ids), false) if filter == DeadFilter::default() => Ok(DeadSelection::Ids(ids)),
        (Some(_), false) => {
            Err("ids: cannot stand beside `key`, `tag` or `reason`; those go with \"all\": true")
        }
        _ => Err("ids, all: give one of the two, such as {\"all\": true}"),
    };
    let done = call.group()?.resolve_dead(selection.map_err(Error::invalid)?, action).await?;
    Ok(reply::ok(&api::Resolved::new(done)))
}

fn filter(
    key: Option<String>,
    tag: Option<String>,
    reason: Option<api::DeadReason>,
) -> Result<DeadFilter> {
    Ok(DeadFilter {
        key,
        tag,
        reason: reason.map(|reason| reason.known("reason")).transpose()?,
        ..DeadFilter::default()
    })
}
