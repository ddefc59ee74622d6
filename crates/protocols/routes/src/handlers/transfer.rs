use http::StatusCode;
use http::header::HeaderValue;
use laterq_api::{self as api, Frame, TransferStep as Step};
use laterq_core::{Dumped, Result, TopicSettings, Transfer};
use laterq_engine::{
    Copied, Engine, Moved, MovedPage, Origin, TransferState, TransferStep, no_room_for_reply,
};

use crate::call::Call;
use crate::reply::{self, Payload, Response};
use crate::route::{ADMIN, Route};
use crate::{route, transfer_items};

const FRAMES: &str = "application/octet-stream";
const FOR_THE_COMMAND: &str = "Only for `laterq move`. Its form may change in any release.";

pub(super) const ROUTES: &[Route] = &[
    route!(POST "/v1/topics/{topic}/transfer", ADMIN, transfer)
        .summary("Take one step of a move")
        .details(FOR_THE_COMMAND)
        .body::<Step>()
        .reply::<api::TransferState>(200, "The state afterwards"),
    route!(POST "/v1/topics/{topic}/transfer/dump", ADMIN, dump)
        .summary("Read a page of all that a leaving topic holds")
        .details(FOR_THE_COMMAND)
        .body::<api::Dump>()
        .reply_as(FRAMES, "One page"),
    route!(POST "/v1/topics/{topic}/transfer/restore", ADMIN, restore)
        .summary("Store a page of a dump in an arriving topic")
        .details(FOR_THE_COMMAND)
        .of_any_size()
        .reply_as(reply::JSON, "Stored"),
];

async fn transfer(call: &Call<'_>) -> Result<Response> {
    let (step, topic) = (call.json()?, call.topic()?);
    let known = |api::Origin { id, round }| Origin { id, round };
    let step = match step {
        Step::Inspect {} => None,
        Step::Prepare {} => Some(TransferStep::Prepare),
        Step::Arrive { origin, retention_ms, dedup_window_ms } => {
            let settings = TopicSettings { retention_ms, dedup_window_ms, transfer: None };
            Some(TransferStep::Arrive(known(origin), settings))
        }
        Step::Leave { origin, number } => Some(TransferStep::Leave(known(origin), number)),
        Step::HandOver { origin, number } => Some(TransferStep::HandOver(known(origin), number)),
        Step::Finish { number } => Some(TransferStep::Finish(number)),
        Step::CallOff { force } => Some(TransferStep::CallOff { force }),
        Step::Abandon { number } => Some(TransferStep::Abandon(number)),
    };
    if let Some(step) = step {
        topic.transfer(step).await?;
    }
    Ok(reply::ok(&describe(topic.transfer_state().await?, call.engine)))
}

async fn dump(call: &Call<'_>) -> Result<Response> {
    let api::Dump { cursor } = call.json()?;
    let MovedPage { page, charge: _reading } = call.topic()?.dump(cursor.as_deref()).await?;
    let is_message = |item: &&Moved| matches!(item, Moved::Dumped(Dumped::Message(_)));
    let (items, messages) = (page.items.len(), page.items.iter().filter(is_message).count());
    let mut bytes = Vec::new();
    let head = api::DumpPage { next: page.next, items: items as u64, messages: messages as u64 };
    reply::write(&mut bytes, &head);
    bytes.push(b'\n');
    page.items.into_iter().for_each(|item| transfer_items::write(&mut bytes, item));
    let charge = Some(call.engine.charge_reply(bytes.len(), None).ok_or_else(no_room_for_reply)?);
    let head = reply::bytes(StatusCode::OK, HeaderValue::from_static(FRAMES), []);
    Ok(head.map(|_| Payload::Whole { bytes, charge }))
}

async fn restore(call: &Call<'_>) -> Result<Response> {
    let (api::Restore { number, after, copied }, frames) = call.json_line()?;
    let (mut count, mut json_bytes, mut rest) = (0, 0, frames);
    while !rest.is_empty() {
        json_bytes += Frame::take(&mut rest).ok_or_else(transfer_items::damaged)?.json.len();
        count += 1_usize;
    }
    let mut rest = frames;
    let items = (0..count).map(move |_| {
        transfer_items::read(Frame::take(&mut rest).ok_or_else(transfer_items::damaged)?)
    });
    let copied = copied.map(|api::Copied { cursor, items, messages, complete }| Copied {
        cursor,
        items,
        messages,
        is_complete: complete,
    });
    call.topic()?.restore(number, after, copied, json_bytes, items).await?;
    Ok(reply::ok(&serde_json::Map::new()))
}

fn describe(state: TransferState, engine: &Engine) -> api::TransferState {
    let TransferState { transfer, record, is_in_use } = state;
    let shown = |Origin { id, round }| api::Origin { id, round };
    let arrival = record.arrival.map(|arrival| {
        let Copied { cursor, items, messages, is_complete } = arrival.copied;
        api::Arrival {
            number: arrival.number,
            origin: shown(arrival.origin),
            copied: api::Copied { cursor, items, messages, complete: is_complete },
            finished: transfer != Some(Transfer::Arriving(arrival.number)),
        }
    });
    api::TransferState {
        origin: record.origin.map(shown),
        leaving: match transfer {
            Some(Transfer::Leaving(number)) => Some(number),
            _ => None,
        },
        handed_over: record.is_handed_over,
        arrival,
        in_use: is_in_use,
        limits: api::TransferLimits::new(engine.limits(), engine.quotas()),
        now: api::Time::from_millis(engine.now().millis()),
    }
}
