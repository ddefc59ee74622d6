use anyhow::Result;
use clap::{Args, Subcommand};
use laterq_api::Group;
use laterq_client::{Client, GroupSettings, Position};

use super::deleted;
use super::group_settings::SettingsArgs;
use crate::output::text::{number, or_dash, rough_span};
use crate::output::{self, Output};

#[derive(Subcommand)]
pub enum GroupCommand {
    /// Show a group's settings and counts
    Show(Name),
    /// Create a group, or change the settings that are named
    Set {
        #[command(flatten)]
        name: Name,
        #[command(flatten)]
        settings: Box<SettingsArgs>,
    },
    /// Remove a group with its progress and dead letters
    Delete(Name),
    /// Stop handing out messages
    Pause(Name),
    /// End a pause
    Resume(Name),
    /// Replay what is retained, or skip a backlog
    Seek {
        #[command(flatten)]
        name: Name,
        /// `earliest`, `now` or a time
        to: String,
    },
}

#[derive(Args)]
pub struct Name {
    topic: String,
    group: String,
}

impl GroupCommand {
    pub async fn run(self, client: &Client, out: Output) -> Result<()> {
        let on = |name: &Name| client.topic(&name.topic).group(&name.group);
        match self {
            Self::Show(name) => out.report(&on(&name).info().await?, print_group),
            Self::Set { name, settings } => {
                let group = on(&name);
                match group.info().await {
                    Err(error) if error.is_not_found() => settings.check(None)?,
                    current => settings.check(Some(&current?))?,
                }
                let change = |current: GroupSettings| settings.clone().over(current.into()).into();
                out.report(&group.edit(change).await?, print_group)
            }
            Self::Delete(name) => {
                on(&name).delete().await?;
                out.confirm(&deleted(&name.group), &format!("Deleted group {}", name.group))
            }
            Self::Pause(name) => confirm(out, "Paused", &on(&name).pause().await?),
            Self::Resume(name) => confirm(out, "Resumed", &on(&name).resume().await?),
            Self::Seek { name, to } => {
                let position = match to.as_str() {
                    "earliest" => Position::Earliest,
                    "now" => Position::Now,
                    time => Position::At(time.into()),
                };
                confirm(out, "Moved", &on(&name).seek(position).await?)
            }
        }
    }
}

fn confirm(out: Output, done: &str, group: &Group) -> Result<()> {
    out.confirm(group, &format!("{done} group {}: {} ready", group.name, number(group.ready)))
}

fn print_group(group: &Group) -> Result<()> {
    let yes_or_no = |yes| if yes { "yes" } else { "no" }.to_owned();
    let reason = group.pause_reason.as_ref().map(|reason| format!("yes: {reason}"));
    let mut fields = vec![
        ("group", group.name.clone()),
        ("topic", group.topic.clone()),
        ("paused", reason.unwrap_or_else(|| yes_or_no(group.paused))),
        ("ready", number(group.ready)),
        ("leased", number(group.leased)),
        ("retrying", number(group.retrying)),
        ("dead", number(group.dead)),
        ("lag", rough_span(group.lag_ms)),
        ("", String::new()),
        ("start", group.start.clone()),
        ("tags", group.tags.as_ref().map_or_else(|| "(all)".to_owned(), |tags| tags.join(", "))),
        ("lease", group.lease.clone()),
        ("max attempts", group.max_attempts.to_string()),
        ("backoff", group.backoff.join(", ")),
        ("jitter", group.jitter.to_string()),
        ("ordered", yes_or_no(group.ordered)),
        ("rate", or_dash(group.rate.map(|rate| format!("{rate}/s")))),
        ("webhook", or_dash(group.webhook.as_ref().map(|webhook| &webhook.url))),
    ];
    if let Some(webhook) = &group.webhook {
        fields.push(("  timeout", webhook.timeout.clone()));
        fields.push(("  concurrency", webhook.concurrency.to_string()));
        let secret = webhook.secret.as_ref();
        fields.extend(secret.map(|secret| ("  secret", format!("{secret} (shown only now)"))));
    }
    output::fields(fields)
}
