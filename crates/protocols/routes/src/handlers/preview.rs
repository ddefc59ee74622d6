//! Checking the body of a PUT, and saying what it would change.

use indexmap::IndexMap;
use laterq_api as api;
use laterq_core::{GroupSettings, Result};
use laterq_engine::Etag;
use laterq_engine::schedules::{Definition, Schedule};
use serde::Serialize;
use serde_json::value::RawValue;

use super::{groups, schedules, topics};
use crate::call::Call;
use crate::reply::{self, Response};
use crate::route;
use crate::route::{ADMIN, Route};

const DETAILS: &str = "It refuses what the PUT would, apart from a quota, and stores nothing.";

/// The settings whose own fields are compared one by one.
const OBJECTS: [&str; 4] = ["webhook", "webhook.headers", "message", "message.headers"];

pub(super) const ROUTES: &[Route] = &[
    route!(POST "/v1/topics/{topic}/preview", ADMIN, preview_topic)
        .summary("See what a PUT of a topic would change")
        .details(DETAILS)
        .body::<api::TopicSettings>()
        .reply::<api::Preview>(200, "The changes"),
    route!(POST "/v1/topics/{topic}/groups/{group}/preview", ADMIN, preview_group)
        .summary("See what a PUT of a group would change")
        .details(DETAILS)
        .body::<api::GroupSettings>()
        .reply::<api::Preview>(200, "The changes"),
    route!(POST "/v1/topics/{topic}/schedules/{name}/preview", ADMIN, preview_schedule)
        .summary("See what a PUT of a schedule would change")
        .details(DETAILS)
        .body::<api::ScheduleSettings>()
        .reply::<api::Preview>(200, "The changes"),
];

async fn preview_topic(call: &Call<'_>) -> Result<Response> {
    let request = call.settings(api::TopicSettings::READ_ONLY)?;
    let both = call.topic()?.preview(|defaults| topics::settings(request, defaults)).await?;
    Ok(compare(both, api::TopicSettings::from))
}

async fn preview_group(call: &Call<'_>) -> Result<Response> {
    let request: api::GroupSettings = call.settings(api::GroupSettings::READ_ONLY)?;
    let edit = |present: Option<&GroupSettings>, defaults| {
        groups::settings(request.clone(), present, defaults)
    };
    Ok(compare(call.group()?.preview(edit).await?, with_secrets))
}

async fn preview_schedule(call: &Call<'_>) -> Result<Response> {
    let new = schedules::definition(call.settings(api::ScheduleSettings::READ_ONLY)?)?;
    let present = call.topic()?.preview_schedule(&call.name_in_topic(), &new).await?;
    Ok(compare((present, new), |definition: Definition| {
        let (topic, name, fired, upcoming) = Default::default();
        let schedule = Schedule { topic, name, definition, fired, upcoming };
        api::ScheduleSettings::from(schedules::describe(schedule))
    }))
}

fn with_secrets(settings: GroupSettings) -> api::GroupSettings {
    let stored = settings.webhook.clone();
    let mut shown = api::GroupSettings::from(settings);
    if let Some((shown, stored)) = shown.webhook.as_mut().zip(stored) {
        (shown.secret, shown.headers) = (Some(stored.secret), Some(stored.headers));
    }
    shown
}

fn compare<T: Etag, S: Serialize>(
    (present, new): (Option<T>, T),
    as_request: impl Fn(T) -> S,
) -> Response {
    let etag = present.as_ref().map(Etag::etag);
    let [from, to] = [present, Some(new)].map(|settings| {
        let (mut json, mut fields) = (Vec::new(), IndexMap::new());
        reply::write(&mut json, &settings.map(&as_request));
        flatten("", &json, &mut fields);
        fields
    });
    let names = to.keys().chain(from.keys().filter(|name| !to.contains_key(*name)));
    let changes = names.filter(|name| from.get(*name) != to.get(*name)).map(|name| {
        let [from, to] = [&from, &to].map(|side| side.get(name).map(|json| shown(name, json)));
        api::SettingChange::new(name.clone(), from, to)
    });
    reply::ok(&api::Preview::new(etag, changes.collect()))
}

fn flatten(prefix: &str, object: &[u8], fields: &mut IndexMap<String, String>) {
    let object: IndexMap<String, &RawValue> = serde_json::from_slice(object).unwrap_or_default();
    for (name, value) in object {
        let path = format!("{prefix}{name}");
        if OBJECTS.contains(&&*path) {
            flatten(&format!("{path}."), value.get().as_bytes(), fields);
        } else {
            fields.insert(path, value.get().to_owned());
        }
    }
}

fn shown(name: &str, json: &str) -> String {
    if name == "webhook.secret" || name.starts_with("webhook.headers.") {
        return "\"(secret)\"".to_owned();
    }
    // What follows the host may be a secret too.
    let mut ends = json.match_indices(['/', '?', '#']).map(|(end, _)| end);
    match ends.nth(2).filter(|_| name == "webhook.url") {
        Some(end) => format!("{}/...\"", &json[..end]),
        None => json.to_owned(),
    }
}
