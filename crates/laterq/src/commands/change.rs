//! `cancel` and `reschedule`.

use anyhow::Result;
use clap::{ArgGroup, Args};
use laterq_api::{Cancel, Change, Reschedule};
use laterq_client::{Client, Selection};

use crate::arguments::DueArgs;
use crate::exit::Exit;
use crate::output::text::{counted, number, or_dash, shortened};
use crate::output::{self, Output};

#[derive(Args)]
pub struct CancelArgs {
    topic: String,
    #[command(flatten)]
    selection: SelectionArgs,
    /// Also remove messages that are already due, which ends their deliveries and retries
    #[arg(long)]
    force: bool,
}

#[derive(Args)]
#[command(group(ArgGroup::new("due").required(true)))]
pub struct RescheduleArgs {
    topic: String,
    #[command(flatten)]
    selection: SelectionArgs,
    #[command(flatten)]
    due: DueArgs,
}

#[derive(Args)]
#[command(group(ArgGroup::new("by").required(true)))]
struct SelectionArgs {
    /// The messages with this key; repeat for more
    #[arg(long = "key", group = "by", value_name = "KEY")]
    keys: Option<Vec<String>>,
    /// The message with this id; repeat for more
    #[arg(long = "id", group = "by", value_name = "ID")]
    ids: Option<Vec<String>>,
    /// Only those with this tag
    #[arg(long)]
    tag: Option<String>,
}

impl CancelArgs {
    pub async fn run(self, client: &Client, out: Output) -> Result<()> {
        let (topic, selection) = (client.topic(&self.topic), self.selection.into());
        let report = if self.force {
            topic.force_cancel(selection).await?
        } else {
            topic.cancel(selection).await?
        };
        let late = if self.force { "already due and removed" } else { "too late" };
        let (cancelled, too_late) = (number(report.cancelled), number(report.too_late));
        let summary = format!("{cancelled} cancelled, {too_late} {late}");
        out.report(&report, |report| print_changes(&report.messages, &summary))?;
        verdict(&report.messages, if self.force { 0 } else { report.too_late })
    }
}

impl RescheduleArgs {
    pub async fn run(self, client: &Client, out: Output) -> Result<()> {
        let DueArgs { delay, at, delay_level, time_zone } = self.due;
        let due = Reschedule { delay, due_at: at, delay_level, time_zone, ..Default::default() };
        let topic = client.topic(&self.topic);
        let report = topic.reschedule(self.selection.into(), due.into()).await?;
        let (rescheduled, too_late) = (number(report.rescheduled), number(report.too_late));
        let summary = format!("{rescheduled} rescheduled, {too_late} too late");
        out.report(&report, |report| print_changes(&report.messages, &summary))?;
        verdict(&report.messages, report.too_late)
    }
}

impl From<SelectionArgs> for Selection {
    fn from(SelectionArgs { keys, ids, tag }: SelectionArgs) -> Self {
        Cancel { keys, ids, tag, ..Default::default() }.into()
    }
}

fn print_changes(changes: &[Change], summary: &str) -> Result<()> {
    if changes.is_empty() {
        return Ok(());
    }
    let rows = changes.iter().map(|change| {
        vec![
            change.id.clone(),
            change.due_at.to_string(),
            or_dash(change.key.as_deref().map(shortened)),
            or_dash(change.tag.as_deref().map(shortened)),
            change.outcome.to_string(),
        ]
    });
    output::table(&["ID", "DUE AT", "KEY", "TAG", "OUTCOME"], rows)?;
    output::line(summary)
}

fn verdict(changes: &[Change], too_late: u64) -> Result<()> {
    if changes.is_empty() {
        return Err(Exit::NotFound.because("no message matched"));
    }
    if too_late > 0 {
        let late = counted(too_late, "message");
        return Err(Exit::TooLate.because(format!("too late for {late}, already due")));
    }
    Ok(())
}
