//! Finding out that the new server can take a topic, before the old one stops serving it.

use std::cell::Cell;
use std::collections::BTreeSet;

use anyhow::Result;
use laterq_api::{Group, GroupSettings, Readiness, TransferLimits};
use laterq_core::{Durability, MAX_PAGE, MINUTE_MS};

use super::pair::{Pair, Server, Stage, Standing};
use crate::exit::Exit;
use crate::output::note;
use crate::output::text::rough_span;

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

    pub async fn check(&self, old: &Server, new: &Server, names: &BTreeSet<String>) -> Result<()> {
        let (mut unfinished, mut limits) = (BTreeSet::new(), None);
        for name in names {
            let pair = Pair::new(old, new, name);
            let standing = pair.standing().await?;
            match standing.stage {
                Stage::Finished { .. } => continue,
                // It has passed the checks already, but its copy may have yet to fill the quotas.
                Stage::Taken(_) => {}
                Stage::Open | Stage::Remains { .. } => {
                    limits = Some(standing.new.limits);
                    self.check_topic(&pair, standing).await?;
                }
            }
            unfinished.insert(name.clone());
        }
        let Some(limits) = limits else { return Ok(()) };
        quotas(old, new, &unfinished, limits).await
    }

    async fn check_topic(&self, pair: &Pair<'_>, standing: Standing) -> Result<()> {
        let Standing { stage, old, new, .. } = standing;
        if let Some(objection) = &self.objection {
            return Err(Exit::BadInput.because(format!("the new server: {objection}")));
        }
        let apart_ms = new.now.as_millis() - old.now.as_millis();
        if !self.has_compared_clocks.replace(true) && apart_ms.abs() > MINUTE_MS {
            let side = if apart_ms > 0 { "ahead of" } else { "behind" };
            let apart = rough_span(apart_ms.abs());
            note(&format!("The new server's clock is {apart} {side} the old one's."));
        }
        let groups = pair.info().await?.groups;
        within("max_groups_per_topic", groups.len(), new.limits.groups_per_topic).map_err(
            |cause| pair.refusal(&format!("has too many groups for the new server: {cause}")),
        )?;
        if !matches!(stage, Stage::Remains { .. }) && new.arrival.is_none() {
            settings(pair, groups).await?;
        }
        Ok(())
    }
}

async fn settings(pair: &Pair<'_>, groups: Vec<Group>) -> Result<()> {
    for group in groups {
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

/// The quotas that all topics share. It counts what the new server's token may see.
async fn quotas(
    old: &Server,
    new: &Server,
    names: &BTreeSet<String>,
    limits: TransferLimits,
) -> Result<()> {
    let refusal = |cause| Exit::BadInput.because(format!("the new server: {cause}"));
    let present = new.topic_names().await?;
    let others = &present - names;
    if !names.is_subset(&present) {
        within("max_topics", others.len() + names.len(), limits.topics).map_err(refusal)?;
    }
    let coming = count_schedules(old, names).await?;
    if coming > 0 {
        let all = coming + count_schedules(new, &others).await?;
        within("max_schedules", all, limits.schedules).map_err(refusal)?;
    }
    Ok(())
}

async fn count_schedules(server: &Server, topics: &BTreeSet<String>) -> Result<usize> {
    let mut count = 0;
    for topic in topics {
        let mut pages = server.client.topic(topic).schedules().page_size(MAX_PAGE);
        while let Some(page) = server.answer(pages.next_page().await)? {
            count += page.len();
        }
    }
    Ok(count)
}

fn within(setting: &str, needed: usize, most: usize) -> Result<(), String> {
    match needed <= most {
        true => Ok(()),
        false => Err(format!("its {setting} is {most}; raise that to at least {needed}")),
    }
}
