//! Between the client's types and the model's, which the history holds.

use laterq_api::{Publish, decode_body, encode_body};
use laterq_client as client;
use laterq_core::*;
use laterq_testkit::history::LookedUp;

/// The replies that show a message share their fields, but no type.
macro_rules! seen {
    ($reply:ident) => {
        Message {
            id: $reply.id,
            content: Content {
                key: $reply.key,
                tag: $reply.tag,
                order_key: $reply.order_key,
                tenant: $reply.tenant,
                priority: $reply.priority.unwrap_or(0),
                headers: $reply.headers,
                body: decode_body($reply.body, $reply.body_base64.as_deref()).unwrap(),
                ..Content::default()
            },
            created_at: $reply.created_at.as_millis(),
            due_at: $reply.due_at.as_millis(),
            expires_after_ms: None,
        }
    };
}

pub fn message(message: &NewMessage) -> client::Message {
    let NewMessage { content, due_at, if_exists, dedup_id, .. } = message.clone();
    let (body, body_base64) = encode_body(&content.body);
    client::Message::from(Publish {
        body,
        body_base64,
        key: content.key,
        tag: content.tag,
        order_key: content.order_key,
        tenant: content.tenant,
        priority: Some(content.priority).filter(|&priority| priority > 0),
        headers: content.headers,
        due_at_ms: Some(due_at),
        if_exists: Some(if_exists.into()),
        dedup_id,
        ..Publish::default()
    })
}

pub fn selection(Selection { by, tag }: &Selection) -> client::Selection {
    let selection = match by {
        SelectBy::Keys(keys) => client::Selection::keys(keys),
        SelectBy::Ids(ids) => client::Selection::ids(ids),
    };
    tag.iter().fold(selection, client::Selection::tag)
}

pub fn due(to: NewDue) -> client::Due {
    match to {
        NewDue::At(at) => client::Due::at(client::Time::from_millis(at)),
        NewDue::Shift(by_ms) => client::Due::shift(format!("{by_ms}ms")),
    }
}

pub fn published(reply: client::Published) -> Published {
    let outcome = reply.outcome.known("outcome").unwrap();
    Published { id: reply.id, due_at: reply.due_at.as_millis(), outcome }
}

pub fn report(changed: u64, too_late: u64, changes: Vec<client::Change>) -> ChangeReport {
    let change = |reply: client::Change| Change {
        outcome: reply.outcome.known("outcome").unwrap(),
        id: reply.id,
        key: reply.key,
        tag: reply.tag,
        due_at: reply.due_at.as_millis(),
    };
    ChangeReport { changed, too_late, messages: changes.into_iter().map(change).collect() }
}

pub fn delivery(reply: client::Delivery) -> Delivery {
    let (attempt, lease_until) = (reply.attempt, reply.lease_until.as_millis());
    Delivery { message: seen!(reply), attempt, receipt: reply.receipt, lease_until }
}

pub fn listed(reply: client::StoredMessage) -> Message {
    seen!(reply)
}

pub fn looked_up(reply: client::StoredMessage) -> LookedUp {
    let event = |client::Event { at, event, by, group, attempt, error, .. }| Event {
        at: at.as_millis(),
        kind: event.known("event").unwrap(),
        by,
        group,
        attempt,
        error,
    };
    let outcome =
        |group: client::GroupTrace| Some((group.name, group.outcome?.known("outcome").unwrap()));
    LookedUp {
        id: reply.id,
        history: reply.history.into_iter().flatten().map(event).collect(),
        outcomes: reply.groups.into_iter().flatten().filter_map(outcome).collect(),
    }
}

pub fn dead(reply: client::DeadLetter) -> Message {
    seen!(reply)
}

pub fn counts(group: &client::GroupInfo) -> GroupCounts {
    let &client::GroupInfo { ready, leased, retrying, dead, lag_ms, .. } = group;
    GroupCounts { ready, leased, retrying, dead, lag_ms }
}
