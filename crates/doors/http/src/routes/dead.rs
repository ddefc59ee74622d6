use laterq_api::{self as api, Time};
use laterq_core::{DeadLetter, Result};

use crate::call::Call;
use crate::reply::{self, Messages, Response};

/// List a group's dead letters
#[utoipa::path(
    get,
    path = "/v1/topics/{topic}/groups/{group}/dead",
    tag = "Dead letters",
    params(api::DeadQuery),
    responses((status = 200, description = "One page", body = api::DeadList)),
)]
pub async fn list_dead_letters(call: &Call<'_>) -> Result<Response> {
    let (topic, group) = call.group()?;
    let page = call.engine.dead_letters(&topic, &group, call.query()?).await?;
    let mut out =
        Messages::make_room(call.engine, page.items.iter().map(|letter| &letter.message))?;
    for DeadLetter { message, reason, attempt, error, died_at } in page.items {
        let (reason, died_at) = (reason.into(), Time::from_millis(died_at));
        let (fields, body) =
            api::DeadLetter::beside_body(&topic, message, reason, attempt, error, died_at);
        out.push(&fields, Some(&body));
    }
    Ok(out.end_page(page.next))
}

/// Deliver dead letters again, from attempt 1
#[utoipa::path(
    post,
    path = "/v1/topics/{topic}/groups/{group}/redrive",
    tag = "Dead letters",
    request_body = api::Redrive,
    responses((status = 200, description = "How many", body = api::Resolved)),
)]
pub async fn redrive(call: &Call<'_>) -> Result<Response> {
    let (topic, group) = call.group()?;
    Ok(reply::ok(&api::Resolved::new(call.engine.redrive(&topic, &group, call.json()?).await?)))
}

/// Remove dead letters
#[utoipa::path(
    post,
    path = "/v1/topics/{topic}/groups/{group}/discard",
    tag = "Dead letters",
    request_body = api::Discard,
    responses((status = 200, description = "How many", body = api::Resolved)),
)]
pub async fn discard(call: &Call<'_>) -> Result<Response> {
    let (topic, group) = call.group()?;
    Ok(reply::ok(&api::Resolved::new(call.engine.discard(&topic, &group, call.json()?).await?)))
}
