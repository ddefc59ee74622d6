use laterq_api as api;
use laterq_core::{
    ChangeReport, Error, IfExists, Listed, MessageFilter, MessageState, Result, SelectBy, Selection,
};
use laterq_engine::{Action, Draft, Target, When};
use utoipa::ToSchema;

use crate::call::{Call, OneOrMany, duration, page, time, time_in_url};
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
        .summary("Look up a message, with its history and how far each group has come")
        .reply::<api::Message>(200, "The message"),
    route!(POST "/v1/topics/{topic}/cancel", PUBLISH, cancel)
        .summary("Cancel scheduled messages by key, by id or by `where`")
        .details(
            "A message reported `cancelled` was never handed out and never will be. No match is no \
             error.\n`force` needs the role `admin`.",
        )
        .body::<api::Cancel>()
        .reply::<api::CancelReport>(200, "What happened to each match"),
    route!(POST "/v1/topics/{topic}/reschedule", PUBLISH, reschedule)
        .summary("Move scheduled messages to another time")
        .details(
            "A `shift` that is repeated moves its messages again, unless it goes on with a `where` \
             that failed midway.",
        )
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
        max_wait: request.max_wait,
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
    let query: api::MessageQuery = call.query()?;
    let api::MessageQuery { key, key_prefix, tag, tenant, limit, cursor, .. } = query;
    let state = query.state.map(|state| state.known("state")).transpose()?;
    let (from, until) = (time_in_url("from", query.from)?, time_in_url("until", query.until)?);
    let filter = MessageFilter { key, key_prefix, tag, tenant, state, from, until };
    let page = topic.messages(&filter, page(limit, cursor)).await?;
    let sizes = page.items.iter().map(|listed| reply::size_of(&listed.message));
    let mut out = Messages::make_room(call.engine, sizes, None)?;
    for Listed { message, state } in page.items {
        let (fields, body) =
            api::Message::beside_body(topic.name(), message, state.into(), None, None);
        out.push(&fields, (state != MessageState::Cancelled).then_some(&body));
    }
    Ok(out.end_page(page.next))
}

async fn get_message(call: &Call<'_>) -> Result<Response> {
    let topic = call.topic()?;
    call.no_input()?;
    let traced = topic.message(&call.name_in_topic()).await?;
    let groups = traced.groups.into_iter().map(api::GroupTrace::from).collect();
    let history = traced.message.history(traced.events).into_iter().map(api::Event::from).collect();
    let (message, state) = (traced.message, traced.state.into());
    let (fields, body) =
        api::Message::beside_body(topic.name(), message, state, Some(groups), Some(history));
    Ok(reply::message(&fields, (traced.state != MessageState::Cancelled).then_some(&body)))
}

async fn cancel(call: &Call<'_>) -> Result<Response> {
    let api::Cancel { keys, ids, r#where, tag, force, dry_run } = call.json()?;
    let (target, force) = (target(keys, ids, r#where, tag)?, force == Some(true));
    Ok(reply::changes("cancelled", &change(call, target, Action::Cancel { force }, dry_run).await?))
}

async fn reschedule(call: &Call<'_>) -> Result<Response> {
    let request: api::Reschedule = call.json()?;
    let target = target(request.keys, request.ids, request.r#where, request.tag)?;
    let api::Reschedule { delay, delay_ms, delay_level, due_at, due_at_ms, time_zone, .. } =
        request;
    let when = When { delay, delay_ms, delay_level, due_at, due_at_ms, time_zone };
    let action = match duration("shift", request.shift)? {
        None => Action::Reschedule(when),
        Some(by_ms) if when == When::default() => Action::Shift { by_ms },
        Some(_) => return Err(Error::invalid("shift: cannot stand beside a time field; give one")),
    };
    Ok(reply::changes("rescheduled", &change(call, target, action, request.dry_run).await?))
}

async fn change(
    call: &Call<'_>,
    target: Target,
    action: Action,
    dry_run: Option<bool>,
) -> Result<ChangeReport> {
    match dry_run {
        // Boxed, so that other calls do not carry its state.
        Some(true) => Box::pin(call.topic()?.preview_change(target, &action)).await,
        _ => call.topic()?.change(target, &action).await,
    }
}

fn target(
    keys: Option<Vec<String>>,
    ids: Option<Vec<String>>,
    conditions: Option<api::Where>,
    tag: Option<String>,
) -> Result<Target> {
    match (keys, ids, conditions) {
        (Some(keys), None, None) => Ok(Target::Named(Selection { by: SelectBy::Keys(keys), tag })),
        (None, Some(ids), None) => Ok(Target::Named(Selection { by: SelectBy::Ids(ids), tag })),
        (None, None, Some(_)) if tag.is_some() => {
            Err(Error::invalid("tag: cannot stand beside `where`; put it inside"))
        }
        (None, None, Some(api::Where { key_prefix, tag, tenant, from, until })) => {
            let (from, until) = (time("where.from", from)?, time("where.until", until)?);
            Ok(Target::Where(MessageFilter {
                key_prefix,
                tag,
                tenant,
                from,
                until,
                ..Default::default()
            }))
        }
        _ => Err(Error::invalid(
            "keys, ids, where: give one of the three, such as {\"keys\": [\"A-1001\"]}",
        )),
    }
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
