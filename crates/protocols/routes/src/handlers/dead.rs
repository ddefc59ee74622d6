use laterq_api::{self as api, Time};
use laterq_core::{DeadAction, DeadFilter, DeadLetter, DeadSelection, Error, Millis, Result};
use laterq_engine::DeadSummary;

use crate::call::{Call, duration, page, time, time_in_url};
use crate::reply::{self, Messages, Response};
use crate::route;
use crate::route::{ADMIN, READ, Route};

pub(super) const ROUTES: &[Route] = &[
    route!(GET "/v1/topics/{topic}/groups/{group}/dead", READ, list_dead_letters)
        .summary("List a group's dead letters")
        .query::<api::DeadQuery>()
        .reply::<api::DeadList>(200, "One page"),
    route!(GET "/v1/topics/{topic}/groups/{group}/dead-summary", READ, summarize_dead_letters)
        .summary("Count a group's dead letters by their error")
        .query::<api::DeadSummaryQuery>()
        .reply::<api::DeadSummary>(200, "The counts"),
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
    let mut query: api::DeadQuery = call.query()?;
    let page = page(query.limit, query.cursor.take());
    let filter = filter(api::DeadSummaryQuery::from(query).into(), time_in_url)?;
    let page = group.dead_letters(&filter, page).await?;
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

async fn summarize_dead_letters(call: &Call<'_>) -> Result<Response> {
    let filter = filter(call.query::<api::DeadSummaryQuery>()?.into(), time_in_url)?;
    let DeadSummary { count, died_by, errors } = call.group()?.dead_summary(filter).await?;
    let errors = errors.into_iter();
    let errors =
        errors.map(|(error, reason, count)| api::DeadCount::new(error, reason.into(), count));
    Ok(reply::ok(&api::DeadSummary::new(count, Time::from_millis(died_by), errors.collect())))
}

async fn redrive(call: &Call<'_>) -> Result<Response> {
    let api::Redrive { ids, all, key, tag, reason, tenant, error, died_by, spread } =
        call.json()?;
    let action = DeadAction::Redrive { spread_ms: duration("spread", spread)?.unwrap_or(0) };
    resolve(call, api::Discard { ids, all, key, tag, reason, tenant, error, died_by }, action).await
}

async fn discard(call: &Call<'_>) -> Result<Response> {
    resolve(call, call.json()?, DeadAction::Discard).await
}

async fn resolve(call: &Call<'_>, mut which: api::Discard, action: DeadAction) -> Result<Response> {
    let named = (which.ids.take(), which.all == Some(true));
    let filter = filter(which, time)?;
    let selection = match named {
        (None, true) => Ok(DeadSelection::All(filter)),
        (Some(ids), false) if filter == DeadFilter::default() => Ok(DeadSelection::Ids(ids)),
        (Some(_), false) => {
            Err("ids: cannot stand beside filters such as `key`; those go with \"all\": true")
        }
        _ => Err("ids, all: give one of the two, such as {\"all\": true}"),
    };
    let done = call.group()?.resolve_dead(selection.map_err(Error::invalid)?, action).await?;
    Ok(reply::ok(&api::Resolved::new(done)))
}

fn filter(
    api::Discard { key, tag, reason, tenant, error, died_by, .. }: api::Discard,
    time: fn(&str, Option<String>) -> Result<Option<Millis>>,
) -> Result<DeadFilter> {
    let reason = reason.map(|reason| reason.known("reason")).transpose()?;
    Ok(DeadFilter { key, tag, tenant, reason, error, died_by: time("died_by", died_by)? })
}
