use laterq_api as api;
use laterq_core::{
    DAY_MS, DEFAULT_PAGE, Error, GroupInfo, GroupSettings, Result, Start, Steer, Webhook, excerpt,
    parse_duration, parse_time,
};
use laterq_engine::{Etag, Group, webhook_key};

use crate::call::{Call, duration};
use crate::reply::{self, Response};
use crate::route;
use crate::route::{ADMIN, MERGE_PATCH, READ, Route};

const WEBHOOK_TIMEOUT_MS: i64 = 15_000;
const WEBHOOK_CONCURRENCY: u32 = 16;

pub(super) const ROUTES: &[Route] = &[
    route!(GET "/v1/topics/{topic}/groups/{group}", READ, get_group)
        .summary("Read a group's settings and counts")
        .reply::<api::Group>(200, "The group"),
    route!(PUT "/v1/topics/{topic}/groups/{group}", ADMIN, put_group)
        .summary("Create a group, or replace its settings")
        .details("A pause stays, and so do a webhook's secret and headers that are left out.")
        .body::<api::GroupSettings>()
        .reply::<api::Group>(200, "The group"),
    route!(PATCH "/v1/topics/{topic}/groups/{group}", ADMIN, patch_group)
        .summary("Change some of a group's settings")
        .details(MERGE_PATCH)
        .body::<api::GroupSettings>()
        .reply::<api::Group>(200, "The group"),
    route!(DELETE "/v1/topics/{topic}/groups/{group}", ADMIN, delete_group)
        .summary("Delete a group with its dead letters")
        .details("It answers 404 until it is PUT again."),
    route!(POST "/v1/topics/{topic}/groups/{group}/seek", ADMIN, seek)
        .summary("Replay what is retained, or skip a backlog")
        .details("Leases and retries are dropped; dead letters stay.")
        .body::<api::Seek>()
        .reply::<api::Group>(200, "The group"),
    route!(POST "/v1/topics/{topic}/groups/{group}/pause", ADMIN, pause)
        .summary("Stop handing out messages")
        .reply::<api::Group>(200, "The group"),
    route!(POST "/v1/topics/{topic}/groups/{group}/resume", ADMIN, resume)
        .summary("Hand out messages again")
        .reply::<api::Group>(200, "The group"),
    route!(POST "/v1/topics/{topic}/groups/{group}/rotate-secret", ADMIN, rotate_secret)
        .summary("Give a webhook a new secret")
        .details("During the overlap, requests carry a signature by each of the two secrets.")
        .body::<api::RotateSecret>()
        .reply::<api::RotatedSecret>(200, "The new secret"),
    route!(GET "/v1/topics/{topic}/groups/{group}/tenants", READ, list_tenants)
        .summary("List the tenants with the most waiting")
        .query::<api::TenantQuery>()
        .reply::<api::TenantList>(200, "The tenants"),
];

async fn get_group(call: &Call<'_>) -> Result<Response> {
    let group = call.group()?;
    call.no_input()?;
    Ok(describe(&group, (group.info().await?, None)))
}

async fn put_group(call: &Call<'_>) -> Result<Response> {
    let group = call.group()?;
    let request: api::GroupSettings = call.settings(api::GroupSettings::READ_ONLY)?;
    let edit =
        |present: Option<&GroupSettings>, defaults| settings(request.clone(), present, defaults);
    Ok(describe(&group, group.edit(&call.condition, edit).await?))
}

async fn patch_group(call: &Call<'_>) -> Result<Response> {
    let group = call.group()?;
    let missing = || Error::no_group(group.topic().name(), group.name());
    let edit = |present: Option<&GroupSettings>, defaults| {
        let shown = present.cloned().map(api::GroupSettings::from);
        settings(call.patched(shown, api::GroupSettings::READ_ONLY, missing)?, present, defaults)
    };
    Ok(describe(&group, group.edit(&call.condition, edit).await?))
}

async fn delete_group(call: &Call<'_>) -> Result<Response> {
    let group = call.group()?;
    call.no_input()?;
    group.delete(&call.condition).await.map(reply::deleted)
}

async fn seek(call: &Call<'_>) -> Result<Response> {
    let api::Seek { to } = call.json()?;
    steer(call, Steer::Seek(start("to", &to)?)).await
}

async fn pause(call: &Call<'_>) -> Result<Response> {
    call.no_input()?;
    steer(call, Steer::Pause).await
}

async fn resume(call: &Call<'_>) -> Result<Response> {
    call.no_input()?;
    steer(call, Steer::Resume).await
}

async fn rotate_secret(call: &Call<'_>) -> Result<Response> {
    let api::RotateSecret { overlap } = call.json()?;
    let overlap_ms = duration("overlap", overlap)?.unwrap_or(DAY_MS);
    let (secret, until) = call.group()?.rotate_secret(overlap_ms).await?;
    Ok(reply::ok(&api::RotatedSecret::new(secret, api::Time::from_millis(until))))
}

async fn list_tenants(call: &Call<'_>) -> Result<Response> {
    let api::TenantQuery { limit } = call.query()?;
    let tenants = call.group()?.tenants(limit.unwrap_or(DEFAULT_PAGE)).await?;
    Ok(reply::ok(&api::TenantList::from(tenants)))
}

async fn steer(call: &Call<'_>, steer: Steer) -> Result<Response> {
    let group = call.group()?;
    Ok(describe(&group, (group.steer(steer).await?, None)))
}

fn describe(group: &Group<'_>, (info, new_secret): (GroupInfo, Option<String>)) -> Response {
    let etag = info.settings.etag();
    let mut described = api::Group::new(group.topic().name(), info);
    if let Some(webhook) = &mut described.webhook {
        webhook.secret = new_secret;
    }
    reply::with_etag(&described, etag)
}

pub(super) fn settings(
    request: api::GroupSettings,
    present: Option<&GroupSettings>,
    defaults: GroupSettings,
) -> Result<GroupSettings> {
    let present = present.and_then(|it| it.webhook.as_ref());
    let backoff = |steps: Vec<String>| -> Result<_> {
        let steps = steps.iter().enumerate();
        steps.map(|(index, text)| parse_duration(&format!("backoff[{index}]"), text)).collect()
    };
    Ok(GroupSettings {
        start: request.start.map_or(Ok(defaults.start), |text| start("start", &text))?,
        tags: request.tags,
        lease_ms: duration("lease", request.lease)?.unwrap_or(defaults.lease_ms),
        max_attempts: request.max_attempts.unwrap_or(defaults.max_attempts),
        backoff_ms: request.backoff.map_or(Ok(defaults.backoff_ms), backoff)?,
        jitter: request.jitter.unwrap_or(defaults.jitter),
        ordered: request.ordered.unwrap_or(defaults.ordered),
        rate: request.rate,
        tenant_concurrency: request.tenant_concurrency,
        tenant_rate: request.tenant_rate,
        timeout_ms: duration("timeout", request.timeout)?,
        webhook: request.webhook.map(|request| webhook(request, present)).transpose()?,
        pause_reason: None,
    })
}

fn start(field: &str, text: &str) -> Result<Start> {
    match text {
        "earliest" => Ok(Start::Earliest),
        "now" => Ok(Start::Now),
        _ if text.starts_with(|first: char| first.is_ascii_digit()) => {
            parse_time(field, text, None).map(Start::At)
        }
        _ => Err(Error::invalid(format!(
            "{field}: {} is not known; write \"earliest\", \"now\" or a time",
            excerpt(text)
        ))),
    }
}

fn webhook(request: api::WebhookSettings, present: Option<&Webhook>) -> Result<Webhook> {
    // To the engine an empty secret is one that was left out, so one that is given must hold a key.
    request.secret.as_deref().map(webhook_key).transpose()?;
    let kept =
        present.iter().flat_map(|it| &it.headers).map(|(name, _)| (name.clone(), String::new()));
    Ok(Webhook {
        url: request.url,
        secret: request.secret.unwrap_or_default(),
        timeout_ms: duration("webhook.timeout", request.timeout)?.unwrap_or(WEBHOOK_TIMEOUT_MS),
        concurrency: request.concurrency.unwrap_or(WEBHOOK_CONCURRENCY),
        headers: request.headers.unwrap_or_else(|| kept.collect()),
        old_secret: None,
    })
}
