//! The calls that can share a request, and how each caller gets its own answer from the reply.

use std::collections::{HashMap, HashSet};
use std::mem::take;

use laterq_api::Change;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::gather::Kind;
use crate::transport::Route;
use crate::{CancelReport, ChangeOutcome, Error, Published, RescheduleReport, Result, Settled};

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Sends;

impl Kind for Sends {
    /// A message as JSON.
    type Entry = Vec<u8>;
    type Answer = Published;
    const ACTION: &str = "messages";
    const DISTINCT: bool = false;

    async fn post(&self, route: &Route, messages: &[&Vec<u8>]) -> Result<Option<Vec<Published>>> {
        if let [message] = messages {
            // As an object, so that a refusal names no index.
            return Ok(Some(vec![route.post_json(message.to_vec()).await?]));
        }
        let mut json =
            Vec::with_capacity(messages.iter().map(|it| it.len() + 1).sum::<usize>() + 1);
        for message in messages {
            json.push(if json.is_empty() { b'[' } else { b',' });
            json.extend_from_slice(message);
        }
        json.push(b']');
        route.post_json(json).await.map(Some)
    }
}

/// Each answer says whether none of the key's messages was due.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct KeyCancels {
    pub tag: Option<String>,
}

impl Kind for KeyCancels {
    type Entry = String;
    type Answer = bool;
    const ACTION: &str = "cancel";
    const DISTINCT: bool = false;

    async fn post(&self, route: &Route, keys: &[&String]) -> Result<Option<Vec<bool>>> {
        #[derive(Serialize)]
        struct Request<'a> {
            keys: &'a [&'a String],
            #[serde(skip_serializing_if = "Option::is_none")]
            tag: Option<&'a str>,
        }
        let report: CancelReport = route.post(&Request { keys, tag: self.tag.as_deref() }).await?;
        if keys.len() == 1 {
            return Ok(Some(vec![report.too_late == 0]));
        }
        let late = || report.messages.iter().filter(|it| it.outcome == ChangeOutcome::TooLate);
        // A list that was cut short does not tell whose messages were due.
        let is_whole = late().count() as u64 == report.too_late;
        let late: HashSet<_> = late().filter_map(|change| change.key.as_ref()).collect();
        Ok(is_whole.then(|| keys.iter().map(|key| !late.contains(key)).collect()))
    }
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Cancels(pub Options);

impl Kind for Cancels {
    type Entry = String;
    type Answer = CancelReport;
    const ACTION: &str = "cancel";
    const DISTINCT: bool = true;

    async fn post(&self, route: &Route, ids: &[&String]) -> Result<Option<Vec<CancelReport>>> {
        let mut shared: CancelReport = self.0.post(route, ids).await?;
        let reports = by_id(take(&mut shared.messages), ids).map(|messages| {
            let mut own = shared.clone();
            own.cancelled = count(&messages, &ChangeOutcome::Cancelled);
            (own.too_late, own.messages) = (count(&messages, &ChangeOutcome::TooLate), messages);
            own
        });
        Ok(Some(reports.collect()))
    }
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Reschedules(pub Options);

impl Kind for Reschedules {
    type Entry = String;
    type Answer = RescheduleReport;
    const ACTION: &str = "reschedule";
    const DISTINCT: bool = true;

    async fn post(&self, route: &Route, ids: &[&String]) -> Result<Option<Vec<RescheduleReport>>> {
        let mut shared: RescheduleReport = self.0.post(route, ids).await?;
        let reports = by_id(take(&mut shared.messages), ids).map(|messages| {
            let mut own = shared.clone();
            own.rescheduled = count(&messages, &ChangeOutcome::Rescheduled);
            (own.too_late, own.messages) = (count(&messages, &ChangeOutcome::TooLate), messages);
            own
        });
        Ok(Some(reports.collect()))
    }
}

/// A cancel or a reschedule without its `ids`, as a JSON object.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Options(String);

impl Options {
    pub fn of(request: &impl Serialize) -> Result<Self> {
        serde_json::to_string(request).map(Self).map_err(Error::invalid)
    }

    async fn post<T: DeserializeOwned>(&self, route: &Route, ids: &[&String]) -> Result<T> {
        let ids = serde_json::to_string(ids).map_err(Error::invalid)?;
        let (rest, comma) = (&self.0[1..], if self.0 == "{}" { "" } else { "," });
        route.post_json(format!(r#"{{"ids":{ids}{comma}{rest}"#).into()).await
    }
}

/// An id has one match at most, so a report lists them all.
fn by_id(changes: Vec<Change>, ids: &[&String]) -> impl Iterator<Item = Vec<Change>> {
    let mut changes: HashMap<_, _> = changes.into_iter().map(|it| (it.id.clone(), it)).collect();
    ids.iter().map(move |&id| Vec::from_iter(changes.remove(id)))
}

fn count(changes: &[Change], outcome: &ChangeOutcome) -> u64 {
    changes.iter().filter(|change| change.outcome == *outcome).count() as u64
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Acks;

impl Kind for Acks {
    type Entry = String;
    type Answer = Settled;
    const ACTION: &str = "ack";
    const DISTINCT: bool = true;

    async fn post(&self, route: &Route, receipts: &[&String]) -> Result<Option<Vec<Settled>>> {
        let mut shared: Settled = route.post(&HashMap::from([("receipts", receipts)])).await?;
        let mut stale: HashSet<_> = shared.stale.drain(..).collect();
        let each = receipts.iter().map(|&receipt| {
            let mut own = shared.clone();
            own.stale.extend(stale.take(receipt));
            own.done = own.stale.is_empty().into();
            own
        });
        Ok(Some(each.collect()))
    }
}
