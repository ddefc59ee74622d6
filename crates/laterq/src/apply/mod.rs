//! `apply`: has the server preview every entry of a file, and only then PUTs those that differ.

mod file;

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use laterq_api::{ErrorCode, Preview, SettingChange};
use laterq_client::{Client, Condition, Error};
use serde_json::{Value, json};

use crate::exit::{Exit, describe, exit_for};
use crate::output::text::{counted, harmless, or_dash, shortened};
use crate::output::{self, Output, note};
use file::{Entry, Settings};

const MAX_REPORTED: usize = 10;

#[derive(Args)]
pub struct ApplyArgs {
    /// TOML with [topics.NAME], [topics.NAME.groups.NAME] and [topics.NAME.schedules.NAME]
    file: PathBuf,
    /// Only check the file, and show what would change
    #[arg(long)]
    dry_run: bool,
}

impl ApplyArgs {
    pub async fn run(self, client: &Client, out: Output) -> Result<()> {
        let (differing, unchanged) = self.check(client).await?;
        let (mut done, mut result) = (Vec::new(), Ok(()));
        for (entry, preview) in &differing {
            if !self.dry_run {
                result = put(client, entry, preview.etag.clone()).await;
            }
            if let Err(error) = &result {
                let (count, total) = (done.len(), counted(differing.len() as u64, "change"));
                note(&format!("Stopped at {entry}, after {count} of {total}."));
                if error.code() == Some(&ErrorCode::Stale) {
                    let cause = "someone else has changed it meanwhile; run the command again";
                    return Err(Exit::Failed.because(cause));
                }
                break;
            }
            if !out.json {
                print_changes(entry, preview)?;
            }
            done.push(as_json(entry, preview));
        }
        result?;
        let created = differing.iter().filter(|(_, preview)| preview.etag.is_none()).count();
        let changed = differing.len() - created;
        let summary = match self.dry_run {
            true => format!("{created} to create, {changed} to change, {unchanged} unchanged"),
            false => format!("{created} created, {changed} changed, {unchanged} unchanged"),
        };
        out.confirm(
            &json!({"dry_run": self.dry_run, "changes": done, "unchanged": unchanged}),
            &summary,
        )
    }

    /// Gives the entries that differ from the server's, and counts the others.
    async fn check(&self, client: &Client) -> Result<(Vec<(Entry, Preview)>, usize)> {
        let name = self.file.display();
        let text = std::fs::read_to_string(&self.file)
            .map_err(|error| Exit::BadInput.because(format!("cannot read {name}: {error}")))?;
        let (entries, mut problems) = file::read(&text);
        let (mut differing, mut unchanged) = (Vec::new(), 0);
        for entry in entries {
            match preview(client, &entry).await {
                Ok(Preview { etag: Some(_), changes, .. })
                    if changes.is_empty() || matches!(entry.settings, Settings::Topic(None)) =>
                {
                    unchanged += 1;
                }
                Ok(preview) => differing.push((entry, preview)),
                Err(error) if exit_for(&error) == Exit::BadInput || error.status() == Some(409) => {
                    problems.push(format!("{entry}: {}", describe(&error)));
                }
                Err(error) => return Err(error.into()),
            }
        }
        if problems.is_empty() {
            return Ok((differing, unchanged));
        }
        let mut lines = vec![format!("nothing was applied from {name}")];
        lines.extend(problems.iter().take(MAX_REPORTED).map(|problem| harmless(problem)));
        lines.extend((problems.len() > MAX_REPORTED).then(|| "There are more.".to_owned()));
        Err(Exit::BadInput.because(lines.join("\n")))
    }
}

async fn preview(client: &Client, entry: &Entry) -> Result<Preview, Error> {
    let topic = client.topic(&entry.topic);
    match &entry.settings {
        Settings::Topic(settings) => {
            topic.preview(settings.clone().unwrap_or_default().into()).await
        }
        Settings::Group(name, it) => topic.group(name).preview((**it).clone().into()).await,
        Settings::Schedule(name, it) => topic.preview_schedule(name, (**it).clone().into()).await,
    }
}

async fn put(client: &Client, entry: &Entry, etag: Option<String>) -> Result<(), Error> {
    let topic = client.topic(&entry.topic);
    let condition = etag.map_or(Condition::Absent, Condition::Matches);
    match &entry.settings {
        Settings::Topic(settings) => {
            topic.put_if(settings.clone().unwrap_or_default().into(), condition).await?;
        }
        Settings::Group(name, settings) => {
            let group = topic.group(name).put_if((**settings).clone().into(), condition).await?;
            if group.webhook.is_some_and(|webhook| webhook.secret.is_some()) {
                note(&format!(
                    "The webhook of {entry} has a secret that nobody knows yet. \
                     `laterq group rotate-secret {} {name}` shows a new one.",
                    entry.topic
                ));
            }
        }
        Settings::Schedule(name, settings) => {
            topic.put_schedule_if(name, (**settings).clone().into(), condition).await?;
        }
    }
    Ok(())
}

fn print_changes(entry: &Entry, preview: &Preview) -> Result<()> {
    output::line(&format!("{} {entry}", if preview.etag.is_some() { '~' } else { '+' }))?;
    preview.changes.iter().try_for_each(|SettingChange { setting, from, to, .. }| {
        let [from, to] = [from, to].map(|value| or_dash(value.as_deref().map(shortened)));
        match preview.etag {
            Some(_) => output::line(&format!("    {setting}: {from} -> {to}")),
            None => output::line(&format!("    {setting}: {to}")),
        }
    })
}

fn as_json(entry: &Entry, preview: &Preview) -> Value {
    let (kind, name) = entry.kind_and_name();
    let action = if preview.etag.is_some() { "change" } else { "create" };
    json!({"action": action, "kind": kind, "topic": entry.topic, "name": name, "settings": preview.changes})
}
