//! Finding out that the new server can take a topic, before the old one stops serving it.

use std::cell::Cell;

use anyhow::Result;
use laterq_api::{GroupSettings, Publish, Readiness, TransferLimits};
use laterq_client::MessageFilter;
use laterq_core::{Durability, Limits, MAX_PAGE, MINUTE_MS, Now};

use super::pair::{Pair, Server, Stage, Standing};
use crate::exit::Exit;
use crate::output::text::rough_span;
use crate::output::{self, note};

/// What a message's id, times and progress add to it in a request.
const SLACK_BYTES: usize = 1024;

pub struct Servers {
    /// Why the new server should get no further topic.
    objection: Option<String>,
    has_compared_clocks: Cell<bool>,
}

impl Servers {
    pub async fn read(old: &Server, new: &Server, allows_lower_durability: bool) -> Result<Self> {
        let (old, new) =
            (old.answer(old.client.ready().await)?, new.answer(new.client.ready().await)?);
        if old.version != new.version {
            return Err(Exit::BadInput.because(format!(
                "the old server runs laterq {}, and the new one {}; upgrade to one release first",
                old.version, new.version
            )));
        }
        let level = |server: &Readiness| server.durability.parse::<Durability>().ok();
        let weakness = (level(&new) < level(&old) && !allows_lower_durability).then(|| {
            format!(
                "its durability is `{}`, and the old one's is `{}`; raise it, or add --allow-lower-durability",
                new.durability, old.durability
            )
        });
        Ok(Self { objection: new.refusal.or(weakness), has_compared_clocks: false.into() })
    }

    /// A move that has taken its topic has passed this already.
    pub async fn check(&self, pair: &Pair<'_>) -> Result<()> {
        let Standing { stage, old, new, .. } = pair.standing().await?;
        if matches!(stage, Stage::Taken(_) | Stage::Finished { .. }) {
            return Ok(());
        }
        if let Some(objection) = &self.objection {
            return Err(Exit::BadInput.because(format!("the new server: {objection}")));
        }
        let apart_ms = new.now.as_millis() - old.now.as_millis();
        if !self.has_compared_clocks.replace(true) && apart_ms.abs() > MINUTE_MS {
            let side = if apart_ms > 0 { "ahead of" } else { "behind" };
            let apart = rough_span(apart_ms.abs());
            note(&format!("The new server's clock is {apart} {side} the old one's."));
        }
        if !matches!(stage, Stage::Remains { .. }) && new.arrival.is_none() {
            groups(pair).await?;
        }
        match takes_all(&new.limits, &old.limits) {
            true => Ok(()),
            false => {
                messages(pair, &new.limits.into(), Now::from_millis(new.now.as_millis())).await
            }
        }
    }
}

async fn groups(pair: &Pair<'_>) -> Result<()> {
    for group in pair.info().await?.groups {
        let name = group.name.clone();
        // A start is not used again, and the values of headers are not shown.
        let mut settings = GroupSettings { start: None, ..group.into() };
        settings.webhook.iter_mut().for_each(|webhook| webhook.headers = None);
        match pair.new_topic().group(&name).preview(settings.into()).await {
            Err(error) if matches!(error.status(), Some(400 | 413)) => {
                let cause = format!("has a group `{name}` that the new server refuses: {error}");
                return Err(pair.refusal(&cause));
            }
            // Another mover has come first.
            Err(error) if error.status() == Some(409) => break,
            previewed => drop(pair.new.answer(previewed)?),
        }
    }
    Ok(())
}

fn takes_all(new: &TransferLimits, old: &TransferLimits) -> bool {
    let each = |it: &TransferLimits| {
        [it.body_bytes, it.key_bytes, it.tag_bytes, it.headers, it.header_bytes]
    };
    each(new).into_iter().zip(each(old)).all(|(new, old)| new >= old)
        && new.request_bytes >= each(old).into_iter().sum::<usize>() + SLACK_BYTES
}

/// Reads the whole topic, so it is only for a new server with lower limits.
async fn messages(pair: &Pair<'_>, limits: &Limits, now: Now) -> Result<()> {
    let _spinner = output::spinner("Checking against the new server's lower limits");
    let check = |noun: &str, name: &str, message: Publish| {
        fits(message, limits, now).map_err(|cause| {
            pair.refusal(&format!("has a {noun} `{name}` beyond the new server's limits: {cause}"))
        })
    };
    let mut pages = pair.old_topic().messages(MessageFilter::new()).page_size(MAX_PAGE);
    while let Some(page) = pair.old.answer(pages.next_page().await)? {
        for message in page {
            let id = message.id.clone();
            check("message", &id, message.into())?;
        }
    }
    let mut pages = pair.old_topic().schedules().page_size(MAX_PAGE);
    while let Some(page) = pair.old.answer(pages.next_page().await)? {
        page.into_iter().try_for_each(|it| check("schedule", &it.name, it.message.into()))?;
    }
    Ok(())
}

fn fits(message: Publish, limits: &Limits, now: Now) -> Result<(), String> {
    let checked = laterq_routes::draft(message).and_then(|draft| draft.check(limits, now));
    // The server's own fix is for a producer.
    let cause = |detail: String| detail.split(';').next().unwrap_or_default().to_owned();
    let checked = checked.map_err(|error| cause(error.detail) + "; raise that limit")?;
    match checked.content.size() + SLACK_BYTES <= limits.request_bytes {
        true => Ok(()),
        false => Err("it does not fit a request; raise max_request_size".to_owned()),
    }
}
