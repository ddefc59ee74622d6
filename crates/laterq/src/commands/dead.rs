use anyhow::Result;
use clap::{ArgGroup, Args, Subcommand};
use laterq_api::{DeadLetter, DeadQuery, DeadReason, DeadSummary, Resolved};
use laterq_client::{Client, DeadFilter, DeadSelection};

use crate::arguments::{GroupName, duration, one_of};
use crate::exit::Exit;
use crate::output::listing::{Listed, PageArgs};
use crate::output::text::{counted, number, or_dash, shortened};
use crate::output::{self, Output};

#[derive(Subcommand)]
pub enum DeadCommand {
    /// List the messages that a group gave up on
    List {
        #[command(flatten)]
        name: GroupName,
        #[command(flatten)]
        filter: FilterArgs,
        #[command(flatten)]
        page: PageArgs,
    },
    /// Count dead letters by their error
    Summary {
        #[command(flatten)]
        name: GroupName,
        #[command(flatten)]
        filter: FilterArgs,
    },
    /// Start dead letters again at attempt 1; expired ones only by --id or --reason expired
    Redrive {
        #[command(flatten)]
        name: GroupName,
        #[command(flatten)]
        selection: SelectionArgs,
        /// Bring each back after a random part of this
        #[arg(long, value_name = "DURATION", value_parser = duration)]
        spread: Option<String>,
    },
    /// Remove dead letters
    Discard {
        #[command(flatten)]
        name: GroupName,
        #[command(flatten)]
        selection: SelectionArgs,
    },
}

#[derive(Args)]
pub struct FilterArgs {
    /// Those with this key
    #[arg(long)]
    key: Option<String>,
    /// Those with this tag
    #[arg(long)]
    tag: Option<String>,
    /// Those that died for this reason
    #[arg(long, value_parser = one_of::<DeadReason>(DeadReason::WORDS))]
    reason: Option<DeadReason>,
    /// Those of this tenant
    #[arg(long)]
    tenant: Option<String>,
    /// Those whose whole error is this; "" also takes those without any
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    error: Option<String>,
    /// Those that died at or before this time, such as the one that summary prints
    #[arg(long, value_name = "TIME")]
    died_by: Option<String>,
}

const FILTERS: [&str; 6] = ["key", "tag", "reason", "tenant", "error", "died_by"];

#[derive(Args)]
#[command(group(
    ArgGroup::new("which").required(true).multiple(true).args(["ids", "all"]).args(FILTERS)
))]
pub struct SelectionArgs {
    /// The one with this id; repeat for more
    #[arg(long = "id", value_name = "ID", conflicts_with = "all", conflicts_with_all = FILTERS)]
    ids: Option<Vec<String>>,
    /// All of them
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    filter: FilterArgs,
}

impl DeadCommand {
    pub async fn run(self, client: &Client, out: Output) -> Result<()> {
        let (verb, by_id, done) = match self {
            Self::List { name, filter, page } => {
                return page.print(name.on(client).dead_letters(filter.into()), out).await;
            }
            Self::Summary { name, filter } => {
                let summary = name.on(client).dead_summary(filter.into()).await?;
                return out.report(&summary, print_summary);
            }
            Self::Redrive { name, selection, spread } => {
                let (group, by_id) = (name.on(client), selection.ids.is_some());
                let done = match spread {
                    Some(spread) => group.redrive_spread(selection.into(), spread).await?,
                    None => group.redrive(selection.into()).await?,
                };
                ("Redrove", by_id, done)
            }
            Self::Discard { name, selection } => {
                let by_id = selection.ids.is_some();
                ("Discarded", by_id, name.on(client).discard(selection.into()).await?)
            }
        };
        out.confirm(&Resolved::new(done), &format!("{verb} {}", counted(done, "dead letter")))?;
        if by_id && done == 0 {
            return Err(Exit::NotFound.because("the group has no dead letter with such an id"));
        }
        Ok(())
    }
}

fn print_summary(DeadSummary { count, died_by, complete, errors, .. }: &DeadSummary) -> Result<()> {
    if *count == 0 {
        return output::line(DeadLetter::EMPTY);
    }
    let rows = errors
        .iter()
        .map(|it| vec![number(it.count), it.reason.to_string(), or_dash(it.error.as_ref())]);
    output::table(&["COUNT", "REASON", "ERROR"], rows)?;
    let rest = if *complete { "" } else { "; the rarer errors are not shown" };
    output::line(&format!("{} died by {died_by}{rest}", counted(*count, "dead letter")))
}

impl From<FilterArgs> for DeadFilter {
    fn from(FilterArgs { key, tag, reason, tenant, error, died_by }: FilterArgs) -> Self {
        DeadQuery { key, tag, reason, tenant, error, died_by, ..Default::default() }.into()
    }
}

impl From<SelectionArgs> for DeadSelection {
    fn from(selection: SelectionArgs) -> Self {
        selection.ids.map_or_else(|| Self::matching(selection.filter.into()), Self::ids)
    }
}

impl Listed for DeadLetter {
    const FIELD: &str = "messages";
    const EMPTY: &str = "No dead letters";
    const HEADER: &[&str] = &["ID", "DIED AT", "REASON", "ATTEMPT", "KEY", "TAG", "ERROR"];

    fn row(&self) -> Vec<String> {
        let text = |text: &Option<String>| or_dash(text.as_deref().map(shortened));
        vec![
            self.id.clone(),
            self.died_at.to_string(),
            self.reason.to_string(),
            self.attempt.to_string(),
            text(&self.key),
            text(&self.tag),
            text(&self.error),
        ]
    }
}
