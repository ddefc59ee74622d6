use std::io::IsTerminal;

use anyhow::Result;
use clap::Args;
use laterq_api::{Message, MessageQuery, MessageState, Publish};
use laterq_client::Client;
use laterq_core::MAX_PAGE;
use serde_json::value::RawValue;

use crate::arguments::FilterArgs;
use crate::output::text::counted;
use crate::output::{self, Progress};

#[derive(Args)]
pub struct ExportArgs {
    topic: String,
    #[command(flatten)]
    filter: FilterArgs,
}

impl ExportArgs {
    pub async fn run(self, client: &Client) -> Result<()> {
        let topic = client.topic(&self.topic);
        let filter = MessageQuery { state: Some(MessageState::Scheduled), ..self.filter.into() };
        let mut pages = topic.messages(filter.into()).page_size(MAX_PAGE);
        let bar = output::progress("Exporting", Progress::Messages(topic.info().await?.scheduled));
        if std::io::stdout().is_terminal() {
            bar.set_draw_target(indicatif::ProgressDrawTarget::hidden());
        }
        let mut exported = 0;
        while let Some(page) = pages.next_page().await? {
            exported += page.len() as u64;
            let lines = page.into_iter().map(line).collect::<Result<Vec<_>>>()?;
            output::write(&lines.concat())?;
            bar.set_position(exported);
        }
        drop(bar);
        output::note(&format!("Exported {} from {}", counted(exported, "message"), self.topic));
        Ok(())
    }
}

fn line(message: Message) -> Result<Vec<u8>> {
    let (due_at, expires_after) = (Some(message.due_at.to_string()), message.expires_after.clone());
    let mut publish = Publish { due_at, expires_after, ..message.into() };
    let broken_body = publish.body.take_if(|json| json.get().contains(['\r', '\n']));
    let fields = output::json_line(&publish)?;
    // A body is kept byte for byte, so one with line breaks travels as a string.
    match broken_body.as_deref().map(RawValue::get) {
        Some(json) => {
            Ok([b"{\"body_json\":", &serde_json::to_vec(json)?[..], b",", &fields[1..]].concat())
        }
        None => Ok(fields),
    }
}
