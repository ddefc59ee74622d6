//! `list` and `show`.

use anyhow::Result;
use clap::Args;
use laterq_api::{Event, GroupTrace, Message, MessageQuery, MessageState};
use laterq_client::Client;

use crate::arguments::{FilterArgs, one_of};
use crate::output::listing::{Listed, PageArgs};
use crate::output::text::{self, or_dash, shortened};
use crate::output::{self, Output};

#[derive(Args)]
pub struct ListArgs {
    topic: String,
    #[command(flatten)]
    filter: FilterArgs,
    /// Only messages in this state
    #[arg(long, value_parser = one_of::<MessageState>(&["scheduled", "due"]))]
    state: Option<MessageState>,
    #[command(flatten)]
    page: PageArgs,
}

#[derive(Args)]
pub struct ShowArgs {
    topic: String,
    /// The message's id, as send and list print it
    id: String,
}

impl ListArgs {
    pub async fn run(self, client: &Client, out: Output) -> Result<()> {
        let filter = MessageQuery { state: self.state, ..self.filter.into() };
        self.page.print(client.topic(&self.topic).messages(filter.into()), out).await
    }
}

impl ShowArgs {
    pub async fn run(self, client: &Client, out: Output) -> Result<()> {
        out.report(&client.topic(&self.topic).message(&self.id).await?, print_message)
    }
}

impl Listed for Message {
    const FIELD: &str = "messages";
    const EMPTY: &str = "No messages";
    const HEADER: &[&str] = &["ID", "DUE AT", "STATE", "KEY", "TAG", "BODY"];

    fn row(&self) -> Vec<String> {
        vec![
            self.id.clone(),
            self.due_at.to_string(),
            self.state.to_string(),
            or_dash(self.key.as_deref().map(shortened)),
            or_dash(self.tag.as_deref().map(shortened)),
            shortened(&text::body(self.body.as_deref(), self.body_base64.as_deref())),
        ]
    }
}

fn print_message(message: &Message) -> Result<()> {
    let mut fields = vec![
        ("id", message.id.clone()),
        ("topic", message.topic.clone()),
        ("state", message.state.to_string()),
        ("key", or_dash(message.key.as_ref())),
        ("tag", or_dash(message.tag.as_ref())),
    ];
    fields.extend(text::flow(&message.order_key, &message.tenant, message.priority));
    fields.push(("created at", message.created_at.to_string()));
    fields.push(("due at", message.due_at.to_string()));
    fields.extend(message.expires_after.clone().map(|after| ("expires after", after)));
    fields.extend(text::headers(&message.headers));
    fields.push(("body", text::body(message.body.as_deref(), message.body_base64.as_deref())));
    output::fields(fields)?;
    print_groups(message.groups.as_deref().unwrap_or_default())?;
    print_history(message.history.as_deref().unwrap_or_default())
}

fn print_groups(groups: &[GroupTrace]) -> Result<()> {
    let rows = groups.iter().map(|group| {
        let state = match &group.outcome {
            Some(outcome) => format!("{} ({outcome})", group.state),
            None => group.state.to_string(),
        };
        vec![group.name.clone(), state, or_dash(group.attempt), or_dash(group.error.as_ref())]
    });
    print_section(&["GROUP", "STATE", "ATTEMPT", "LAST ERROR"], rows.collect())
}

fn print_history(history: &[Event]) -> Result<()> {
    let rows = history.iter().map(|Event { at, event, by, group, attempt, error, .. }| {
        let [by, group, error] = [by, group, error].map(|text| or_dash(text.as_ref()));
        vec![at.to_string(), event.to_string(), by, group, or_dash(*attempt), error]
    });
    print_section(&["AT", "EVENT", "BY", "GROUP", "ATTEMPT", "ERROR"], rows.collect())
}

fn print_section(header: &[&str], rows: Vec<Vec<String>>) -> Result<()> {
    if rows.is_empty() {
        return Ok(());
    }
    output::line("")?;
    output::table(header, rows)
}
