use laterq_api as api;
use laterq_core::{
    Error, IfExists, Listed, MessageFilter, MessageState, Millis, Result, SelectBy, Selection,
    parse_time,
};
use laterq_engine::{Draft, When};
use utoipa::ToSchema;

use crate::call::{Call, OneOrMany, page};
use crate::reply::{self, Messages, Response};
use crate::route;
use crate::route::{PUBLISH, READ, Route};

pub(super) const ROUTES: &[Route] = &[
    route!(POST "/v1/topics/{topic}/messages", PUBLISH, publish)
        .summary("Publish a message, or an array of them")
        .details("The reply has the same shape. One invalid entry refuses the whole array.")
        .body::<PublishRequest>()
        .reply::<PublishReply>(201, "Stored durably"),
    route!(GET "/v1/topics/{topic}/messages", READ, list_messages)
        .summary("List messages in due order")
        .query::<api::MessageQuery>()
        .reply::<api::MessageList>(200, "One page"),
    route!(GET "/v1/topics/{topic}/messages/{id}", READ, get_message)
        .summary("Look up a message, and how far each group has come with it")
        .reply::<api::Message>(200, "The message"),
    route!(POST "/v1/topics/{topic}/cancel", PUBLISH, cancel)
        .summary("Cancel scheduled messages by key or id")
        .details(
            "A message reported `cancelled` was never handed out and never will be. No match is no \
             error.\n`force` needs the role `admin`.",
        )
        .body::<api::Cancel>()
        .reply::<api::CancelReport>(200, "What happened to each match"),
    route!(POST "/v1/topics/{topic}/reschedule", PUBLISH, reschedule)
        .summary("Move scheduled messages to another time")
        .body::<api::Reschedule>()
        .reply::<api::RescheduleReport>(200, "What happened to each match"),
];

/// A message of the API as the engine takes it.
pub fn draft(mut request: api::Publish) -> Result<Draft> {
    let content = request.take_content()?;
    let api::Publish { delay, delay_ms, delay_level, due_at, due_at_ms, time_zone, .. } = request;
    Ok(Draft {
        content,
        when: When { delay, delay_ms, delay_level, due_at, due_at_ms, time_zone },
        spread: request.spread,
        expires_after: request.expires_after,
        if_exists: request.if_exists.map_or(Ok(IfExists::Add), |word| word.known("if_exists"))?,
        dedup_id: request.dedup_id,
    })
}

async fn publish(call: &Call<'_>) -> Result<Response> {
    let topic = call.topic()?;
    let traced = |mut message: api::Publish| {
        if let Some(trace) = &call.trace {
            trace.add_to(&mut message.headers, call.engine.limits());
        }
        draft(message)
    };
    Ok(match call.messages()? {
        OneOrMany::One(one) => reply::published_one(&topic.publish_one(traced(one)?).await?),
        OneOrMany::Many(all) => {
            reply::published(&topic.publish(all.into_iter().map(traced)).await?)
        }
    })
}

async fn list_messages(call: &Call<'_>) -> Result<Response> {
    let topic = call.topic()?;
    let api::MessageQuery { key, tag, state, from, until, limit, cursor } = call.query()?;
    let state = state.map(|state| state.known("state")).transpose()?;
    let (from, until) = (time("from", from)?, time("until", until)?);
    let filter = MessageFilter { key, tag, state, from, until, ..MessageFilter::default() };
    let page = topic.messages(&filter, page(limit, cursor)).await?;
    let sizes = page.items.iter().map(|listed| reply::size_of(&listed.message));
    let mut out = Messages::make_room(call.engine, sizes, None)?;
    for Listed { message, state } in page.items {
        let (fields, body) = api::Message::beside_body(topic.name(), message, state.into(), None);
        out.push(&fields, (state != MessageState::Cancelled).then_some(&body));
    }
    Ok(out.end_page(page.next))
}

async fn get_message(call: &Call<'_>) -> Result<Response> {
    let topic = call.topic()?;
    call.no_input()?;
    let traced = topic.message(&call.name_in_topic()).await?;
    let groups = traced.groups.into_iter().map(api::GroupTrace::from).collect();
    let (fields, body) =
        api::Message::beside_body(topic.name(), traced.message, traced.state.into(), Some(groups));
    Ok(reply::message(&fields, (traced.state != MessageState::Cancelled).then_some(&body)))
}

async fn cancel(call: &Call<'_>) -> Result<Response> {
    let api::Cancel { keys, ids, tag, force } = call.json()?;
    let report = call.topic()?.cancel(selection(keys, ids, tag)?, force == Some(true)).await?;
    Ok(reply::changes("cancelled", &report))
}

async fn reschedule(call: &Call<'_>) -> Result<Response> {
    let request: api::Reschedule = call.json()?;
    let selection = selection(request.keys, request.ids, request.tag)?;
    let api::Reschedule { delay, delay_ms, delay_level, due_at, due_at_ms, time_zone, .. } =
        request;
    let when = When { delay, delay_ms, delay_level, due_at, due_at_ms, time_zone };
    Ok(reply::changes("rescheduled", &call.topic()?.reschedule(selection, &when).await?))
}

fn selection(
    keys: Option<Vec<String>>,
    ids: Option<Vec<String>>,
    tag: Option<String>,
) -> Result<Selection> {
    match (keys, ids) {
        (Some(keys), None) => Ok(Selection { by: SelectBy::Keys(keys), tag }),
        (None, Some(ids)) => Ok(Selection { by: SelectBy::Ids(ids), tag }),
        _ => {
            Err(Error::invalid("keys, ids: give one of the two, such as {\"keys\": [\"A-1001\"]}"))
        }
    }
}

fn time(field: &str, text: Option<String>) -> Result<Option<Millis>> {
    let Some(text) = text else { return Ok(None) };
    parse_time(field, &text, None).map(Some).map_err(|error| match text.contains(' ') {
        true => Error::invalid(format!("{error}; in a URL, write + as %2B")),
        false => error,
    })
}

/// One message, or an array of up to 1,000.
#[derive(serde::Serialize, ToSchema)]
#[serde(untagged)]
#[expect(dead_code, reason = "it only describes what is read in a faster way")]
enum PublishRequest {
    One(Box<api::Publish>),
    Many(Vec<api::Publish>),
}

/// One answer, or an array in the order of the request.
#[derive(serde::Serialize, ToSchema)]
#[serde(untagged)]
#[expect(dead_code, reason = "it only describes the two shapes")]
enum PublishReply {
    One(api::Published),
    Many(Vec<api::Published>),
}
