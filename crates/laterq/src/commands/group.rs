use anyhow::Result;
use clap::{Args, Subcommand};
use laterq_api::{Group, Tenant};
use laterq_client::{Client, GroupSettings, Position};

use super::deleted;
use super::group_settings::SettingsArgs;
use crate::arguments::duration;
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
    /// List the tenants with the most waiting
    Tenants {
        #[command(flatten)]
        name: Name,
        /// The most tenants to show, up to 1,000
        #[arg(long, default_value_t = 100, value_name = "N")]
        limit: usize,
    },
    /// Give the webhook a new secret, and show it once
    RotateSecret {
        #[command(flatten)]
        name: Name,
        /// How long requests are signed with the old secret too
        #[arg(long, default_value = "24h", value_name = "DURATION", value_parser = duration)]
        overlap: String,
    },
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
            Self::Tenants { name, limit } => {
                let tenants = on(&name).tenants(limit).await?;
                out.report(&serde_json::json!({ "tenants": tenants }), |_| print_tenants(&tenants))
            }
            Self::RotateSecret { name, overlap } => {
                out.report(&on(&name).rotate_secret(overlap).await?, |rotated| {
                    output::fields([
                        ("secret", format!("{} (shown only now)", rotated.secret)),
                        ("old secret until", rotated.old_secret_until.to_string()),
                    ])
                })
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

fn print_tenants(tenants: &[Tenant]) -> Result<()> {
    if tenants.is_empty() {
        return output::line("Nothing is ready or leased");
    }
    let rows = tenants
        .iter()
        .map(|it| vec![or_dash(it.tenant.as_ref()), number(it.ready), number(it.leased)]);
    output::table(&["TENANT", "READY", "LEASED"], rows)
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
        ("timeout", or_dash(group.timeout.as_ref())),
        ("max attempts", group.max_attempts.to_string()),
        ("backoff", group.backoff.join(", ")),
        ("jitter", group.jitter.to_string()),
        ("ordered", yes_or_no(group.ordered)),
        ("rate", or_dash(group.rate.map(|rate| format!("{rate}/s")))),
        ("tenant rate", or_dash(group.tenant_rate.map(|rate| format!("{rate}/s")))),
        ("tenant concurrency", or_dash(group.tenant_concurrency)),
        ("webhook", or_dash(group.webhook.as_ref().map(|webhook| &webhook.url))),
    ];
    if let Some(webhook) = &group.webhook {
        fields.push(("  timeout", webhook.timeout.clone()));
        fields.push(("  concurrency", webhook.concurrency.to_string()));
        fields.extend(webhook.headers.iter().map(|(name, _)| ("  header", name.clone())));
        let secret = webhook.secret.as_ref();
        fields.extend(secret.map(|secret| ("  secret", format!("{secret} (shown only now)"))));
    }
    output::fields(fields)
}
