//! `move --call-off`. The old server alone decides, so it works while the new one is away.

use std::collections::BTreeSet;

use anyhow::Result;
use laterq_api::TransferStep;

use super::pair::{Pair, Server};
use super::{Outcome, Report};
use crate::exit::Exit;
use crate::output::note;

pub async fn all(
    old: &Server,
    new: &Server,
    names: BTreeSet<String>,
    force: bool,
    mut report: impl FnMut(Report) -> Result<()>,
) -> Result<()> {
    old.answer(old.client.ready().await)?;
    let new_is_there = new.answer(new.client.ready().await).inspect_err(|error| {
        note(&format!("Going on without {error}"));
        note("A partial copy there stays closed. Delete it, or let the next move replace it.");
    });
    let mut too_late = Vec::new();
    for name in names {
        let pair = Pair::new(old, new, &name);
        match one(&pair, new_is_there.is_ok(), force).await? {
            Some(outcome) => report(Report { topic: name, outcome, messages: 0 })?,
            None => too_late.push(name),
        }
    }
    if too_late.is_empty() {
        return Ok(());
    }
    Err(Exit::TooLate.because(format!(
        "too late for {}, which the old server has handed over\n\
         Run the move again to be sure that it has finished. To go back, move the other way.",
        too_late.join(", ")
    )))
}

/// `None` if it is too late.
async fn one(pair: &Pair<'_>, new_is_there: bool, force: bool) -> Result<Option<Outcome>> {
    // A name that is mistyped must not pass for a topic that is not moving.
    pair.info().await?;
    let old = pair.on_old(TransferStep::Inspect {}).await?;
    let copy = async || {
        let new =
            if new_is_there { Some(pair.on_new(TransferStep::Inspect {}).await?) } else { None };
        let arrival = new.and_then(|it| it.arrival);
        anyhow::Ok(arrival.filter(|it| Some(it.origin.id) == old.origin.map(|it| it.id)))
    };
    if old.handed_over && !force {
        return Ok(None);
    } else if old.handed_over && copy().await?.is_some() {
        return Err(
            pair.refusal("is whole on the new server; to give that copy up, delete it there")
        );
    }
    if old.leaving.is_some() {
        pair.on_old(TransferStep::CallOff { force }).await?;
    }
    // Another mover may have taken the topic afresh meanwhile. Its copy stays.
    let reopened = pair.on_old(TransferStep::Inspect {}).await?;
    let copy = copy().await?.filter(|it| {
        !it.finished && (Some(it.origin) != reopened.origin || reopened.leaving.is_none())
    });
    if let Some(copy) = &copy {
        pair.on_new(TransferStep::Abandon { number: copy.number }).await?;
    }
    let has_acted = old.leaving.is_some() || copy.is_some();
    Ok(Some(if has_acted { Outcome::CalledOff } else { Outcome::NotMoving }))
}
