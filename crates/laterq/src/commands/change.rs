//! `cancel` and `reschedule`.

use anyhow::Result;
use clap::{ArgGroup, Args};
use laterq_api::{Cancel, Change, Reschedule, Where};
use laterq_client::{Client, Error, Selection};

use crate::arguments::{DueArgs, duration};
use crate::exit::{Exit, describe};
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
    /// Move each message from its own due time, such as 1h or -30m
    #[arg(long, group = "due", value_name = "DURATION", value_parser = duration)]
    #[arg(allow_hyphen_values = true, conflicts_with = "time_zone")]
    shift: Option<String>,
}

#[derive(Args)]
#[command(group(ArgGroup::new("by").required(true).multiple(true)))]
#[command(group(
    ArgGroup::new("named").args(["keys", "ids"]).conflicts_with_all(["key_prefix", "tenant", "from", "until"])
))]
struct SelectionArgs {
    /// The messages with this key; repeat for more
    #[arg(long = "key", group = "by", value_name = "KEY")]
    keys: Option<Vec<String>>,
    /// The message with this id; repeat for more
    #[arg(long = "id", group = "by", value_name = "ID")]
    ids: Option<Vec<String>>,
    /// Only those with this tag; to take every one of them, add --all
    #[arg(long)]
    tag: Option<String>,
    /// Every scheduled message with the --tag
    #[arg(long, group = "by", requires = "tag", conflicts_with = "named")]
    all: bool,
    /// The scheduled messages whose key starts with this
    #[arg(long, group = "by", value_name = "TEXT")]
    key_prefix: Option<String>,
    /// The scheduled messages of this tenant
    #[arg(long, group = "by")]
    tenant: Option<String>,
    /// The scheduled messages that are due at or after this time
    #[arg(long, group = "by", value_name = "TIME")]
    from: Option<String>,
    /// The scheduled messages that are due before this time
    #[arg(long, group = "by", value_name = "TIME")]
    until: Option<String>,
    /// Change nothing, and only count
    #[arg(long)]
    dry_run: bool,
}

impl CancelArgs {
    pub async fn run(self, client: &Client, out: Output) -> Result<()> {
        let (topic, dry_run) = (client.topic(&self.topic), self.selection.dry_run);
        let expects_due = self.force || !self.selection.is_named();
        let report = if self.force {
            topic.force_cancel(self.selection.into()).await?
        } else {
            topic.cancel(self.selection.into()).await?
        };
        let late = if self.force { "already due and removed" } else { "too late" };
        let (changed, too_late) = (report.cancelled, report.too_late);
        let summary = Summary { changed, too_late, listed: &report.messages, dry_run };
        out.report(&report, |_| summary.print("cancelled", late))?;
        summary.verdict(expects_due)
    }
}

impl RescheduleArgs {
    pub async fn run(self, client: &Client, out: Output) -> Result<()> {
        let (DueArgs { delay, at, delay_level, time_zone }, shift) = (self.due, self.shift);
        let dry_run = self.selection.dry_run;
        let is_safe_to_repeat = shift.is_none() || dry_run;
        let is_named = self.selection.is_named();
        let due =
            Reschedule { delay, due_at: at, delay_level, time_zone, shift, ..Default::default() };
        let topic = client.topic(&self.topic);
        let report = match topic.reschedule(self.selection.into(), due.into()).await {
            Err(error) if !is_safe_to_repeat && leaves_doubt(&error, is_named) => {
                return Err(Exit::Failed.because(format!(
                    "{}\nSome or all of the messages may have been shifted, and a repeat would \
                     shift those again. Look at them with `laterq list` first.",
                    describe(&error)
                )));
            }
            report => report?,
        };
        let (changed, too_late) = (report.rescheduled, report.too_late);
        let summary = Summary { changed, too_late, listed: &report.messages, dry_run };
        out.report(&report, |_| summary.print("rescheduled", "too late"))?;
        summary.verdict(!is_named)
    }
}

impl SelectionArgs {
    fn is_named(&self) -> bool {
        self.keys.is_some() || self.ids.is_some()
    }
}

impl From<SelectionArgs> for Selection {
    fn from(args: SelectionArgs) -> Self {
        let is_named = args.is_named();
        let SelectionArgs { keys, ids, tag, key_prefix, tenant, from, until, .. } = args;
        let dry_run = args.dry_run.then_some(true);
        if is_named {
            return Cancel { keys, ids, tag, dry_run, ..Default::default() }.into();
        }
        let conditions = Where { key_prefix, tag, tenant, from, until };
        Cancel { r#where: Some(conditions), dry_run, ..Default::default() }.into()
    }
}

/// Of the failures that would otherwise exit with "try again". A server that fails midway through
/// a `where` remembers how far it came.
fn leaves_doubt(error: &Error, is_named: bool) -> bool {
    match error {
        Error::Unreachable { .. } => false,
        Error::Server(problem) => is_named && problem.status >= 500,
        _ => error.is_retryable(),
    }
}

struct Summary<'a> {
    changed: u64,
    too_late: u64,
    listed: &'a [Change],
    dry_run: bool,
}

impl Summary<'_> {
    fn print(&self, done: &str, late: &str) -> Result<()> {
        if self.is_empty() {
            return Ok(());
        }
        print_changes(self.listed)?;
        let (changed, too_late) = (number(self.changed), number(self.too_late));
        let would_be = if self.dry_run { "would be " } else { "" };
        output::line(&format!("{changed} {would_be}{done}, {too_late} {late}"))
    }

    /// Conditions also match all that was delivered and is retained, which is no failure.
    fn verdict(&self, expects_due: bool) -> Result<()> {
        if self.is_empty() {
            return Err(Exit::NotFound.because("no message matched"));
        }
        if self.too_late > 0 && !expects_due {
            let late = counted(self.too_late, "message");
            return Err(Exit::TooLate.because(format!("too late for {late}, already due")));
        }
        Ok(())
    }

    fn is_empty(&self) -> bool {
        self.changed + self.too_late == 0 && self.listed.is_empty()
    }
}

fn print_changes(changes: &[Change]) -> Result<()> {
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
    output::table(&["ID", "DUE AT", "KEY", "TAG", "OUTCOME"], rows)
}
