use anyhow::Result;
use clap::Args;
use laterq_api::{IfExists, Publish, PublishOutcome};
use laterq_client::Client;

use crate::arguments::{ContentArgs, DueArgs, duration, one_of};
use crate::output::Output;

#[derive(Args)]
pub struct SendArgs {
    topic: String,
    #[command(flatten)]
    content: ContentArgs,
    #[command(flatten)]
    due: DueArgs,
    /// Move the due time later by a random part of this
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    spread: Option<String>,
    /// Dead-letter it instead of delivering it, from this long after its due time
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    expires_after: Option<String>,
    /// What to do when a scheduled message has the same key and tag [default: add]
    #[arg(long, value_name = "ACTION", value_parser = one_of::<IfExists>(IfExists::WORDS))]
    if_exists: Option<IfExists>,
    /// With --if-exists replace: be due at the latest this long after the first one replaced was sent
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    max_wait: Option<String>,
    /// Makes a retry safe: a repeat with the same key, tag and id stores nothing
    #[arg(long, value_name = "ID")]
    dedup_id: Option<String>,
}

impl SendArgs {
    pub async fn run(self, client: &Client, out: Output) -> Result<()> {
        let message = Publish {
            delay: self.due.delay,
            delay_level: self.due.delay_level,
            due_at: self.due.at,
            time_zone: self.due.time_zone,
            spread: self.spread,
            expires_after: self.expires_after,
            if_exists: self.if_exists,
            max_wait: self.max_wait,
            dedup_id: self.dedup_id,
            ..self.content.read()?
        };
        let sent = client.topic(&self.topic).send(message.into()).await?;
        let what = match sent.outcome {
            PublishOutcome::Kept => "Kept the earlier message",
            PublishOutcome::Duplicate => "Already sent as",
            PublishOutcome::Replaced => "Replaced with",
            _ => "Sent",
        };
        out.confirm(&sent, &format!("{what} {}, due at {}", sent.id, sent.due_at))
    }
}
