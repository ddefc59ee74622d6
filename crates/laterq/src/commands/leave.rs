//! `leave`: makes a node's folder a single server's, with no server running.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use serde_json::json;

use crate::exit::Exit;
use crate::output::{self, Output};
use crate::signals::Signals;

#[derive(Args)]
pub struct LeaveArgs {
    /// The data folder of a stopped node
    folder: PathBuf,
    /// The set's journal: the folder takes its last changes, and the set is removed from it
    #[arg(long, env = "LATERQ_JOURNAL", value_name = "URL", hide_env_values = true)]
    #[arg(required_unless_present = "force")]
    journal: Option<String>,
    /// Do without the journal, and give up the changes that the folder lacks
    #[arg(long)]
    force: bool,
}

impl LeaveArgs {
    pub async fn run(self, out: Output) -> Result<()> {
        let Self { folder, journal, force } = self;
        let name = folder.display().to_string();
        if !folder.is_dir() {
            return Err(Exit::NotFound.because(format!("there is no folder {name}")));
        }
        let leave = move || match journal.filter(|_| !force) {
            Some(journal) => laterq_server::leave_set(&folder, &journal).map(|()| None),
            None => Ok(Some(laterq_embedded::leave_without_journal(&folder)?)),
        };
        let spinner = output::spinner("Leaving the set");
        let frame = Signals::catch()?.unless_stopped(leave).await??;
        drop(spinner);
        let holds = frame.map_or("all of the set's data".into(), |frame| {
            format!("the set's changes up to frame {frame}")
        });
        let report = json!({"folder": name, "frame": frame});
        out.confirm(&report, &format!("{name} is a single server's folder, and holds {holds}"))
    }
}
