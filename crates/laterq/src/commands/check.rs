//! `check`: reads a data folder itself, with no server.

use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::Args;
use laterq_embedded::{Checked, OpenError};
use serde_json::json;

use crate::exit::Exit;
use crate::new_folder::{has_entries, refuse_if_used};
use crate::output::text::counted;
use crate::output::{self, Output, note};
use crate::signals::Signals;

const AFTER_SALVAGE: &str = "\
What the damaged parts held is lost, cancellations and acks included: messages may be missing \
or passed over, and cancelled or acked ones may be delivered. A deleted topic may be back under another name.
`laterq group seek TOPIC GROUP earliest` replays all that is retained.";

#[derive(Args)]
pub struct CheckArgs {
    /// A data folder or a backup; it is not changed
    folder: PathBuf,
    /// Copy all that is intact into this new or empty folder
    #[arg(long, value_name = "NEW_FOLDER")]
    salvage: Option<PathBuf>,
}

impl CheckArgs {
    pub async fn run(self, out: Output) -> Result<()> {
        if !self.folder.is_dir() {
            let name = self.folder.display();
            return Err(Exit::NotFound.because(format!("there is no folder {name}")));
        }
        let signals = Signals::catch()?;
        match &self.salvage {
            None => check(&self.folder, &signals, out).await,
            Some(into) => salvage(&self.folder, into, &signals, out).await,
        }
    }
}

pub async fn verify(folder: &Path, signals: &Signals) -> Result<Checked> {
    let (_spinner, folder) = (output::spinner("Checking"), folder.to_owned());
    signals.unless_stopped(move || laterq_embedded::check(&folder)).await?.map_err(reworded)
}

async fn check(folder: &Path, signals: &Signals, out: Output) -> Result<()> {
    let Checked { files, problems, .. } = verify(folder, signals).await?;
    let name = folder.display();
    let report = json!({"files": files, "problems": problems});
    if problems.is_empty() {
        let files = counted(files as u64, "data file");
        return out.confirm(&report, &format!("{name} is sound: {files} checked"));
    }
    out.report(&report, |_| problems.iter().try_for_each(|problem| output::line(problem)))?;
    Err(Exit::Damaged.because(format!(
        "{name} has {}; restore a backup, or save what is intact with --salvage NEW_FOLDER",
        counted(problems.len() as u64, "problem")
    )))
}

async fn salvage(folder: &Path, into: &Path, signals: &Signals, out: Output) -> Result<()> {
    // So the advice to delete `into` is never about a folder that holds anything else.
    refuse_if_used(into)?;
    let spinner = output::spinner("Salvaging");
    let (old, new) = (folder.to_owned(), into.to_owned());
    let outcome = signals.unless_stopped(move || laterq_embedded::salvage(&old, &new)).await;
    drop(spinner);

    let name = into.display();
    let was_interrupted = outcome.is_err();
    let saved = outcome.and_then(|saved| saved.map_err(reworded)).inspect_err(|_| {
        if was_interrupted || has_entries(into) {
            note(&format!("The salvage did not finish. Delete {name}: it is incomplete."));
        }
    })?;
    let Checked { files, problems, .. } = &saved.checked;
    let (topics, messages) = (saved.topics, saved.messages);
    let report =
        json!({"files": files, "problems": problems, "topics": topics, "messages": messages});
    out.report(&report, |_| {
        problems.iter().try_for_each(|problem| output::line(problem))?;
        let (messages, topics) = (counted(messages, "message"), counted(topics, "topic"));
        output::line(&format!("Saved {messages} of {topics} in {name}"))
    })?;
    if !problems.is_empty() {
        AFTER_SALVAGE.lines().for_each(note);
    }
    Ok(())
}

/// Restates a fix that the store words for `serve`.
fn reworded(error: OpenError) -> anyhow::Error {
    let fix = ("choose another folder with --data", "make a verified copy with `laterq backup`");
    Exit::Failed.because(error.to_string().replace(fix.0, fix.1))
}
