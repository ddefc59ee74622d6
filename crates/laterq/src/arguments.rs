//! Arguments that several commands take.

use std::io::Read;

use anyhow::{Context, Result};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, ValueEnum};
use laterq_api::{MessageQuery, Publish, ScheduleMessage, encode_body};
use laterq_client::{Client, Group};
use laterq_core::{Body, BodyKind, MAX_PRIORITY, parse_duration};

use crate::exit::Exit;
use crate::import::MAX_ROW_BYTES;

/// Checks a duration, so that a mistake is reported under its flag's name.
pub fn duration(text: &str) -> Result<String, String> {
    duration_ms(text).map(|_| text.to_owned())
}

pub fn duration_ms(text: &str) -> Result<i64, String> {
    parse_duration("", text).map_err(|error| error.detail.trim_start_matches(": ").to_owned())
}

/// One of the words of an API enum.
pub fn one_of<T>(words: &'static [&'static str]) -> impl TypedValueParser<Value = T>
where
    T: for<'a> From<&'a str> + Clone + Send + Sync + 'static,
{
    PossibleValuesParser::new(words).map(|word| T::from(&word))
}

#[derive(Args)]
pub struct GroupName {
    pub topic: String,
    /// The consumer group
    #[arg(long, short, default_value = "default")]
    pub group: String,
}

impl GroupName {
    pub fn on(&self, client: &Client) -> Group {
        client.topic(&self.topic).group(&self.group)
    }
}

#[derive(Args)]
pub struct DueArgs {
    /// Due after this long, such as 30m or "1h 30m"
    #[arg(long = "in", group = "due", value_name = "DURATION", value_parser = duration)]
    pub delay: Option<String>,
    /// Due at this time, such as 2027-01-05T10:30:00Z
    #[arg(long, group = "due", value_name = "TIME")]
    pub at: Option<String>,
    /// Due after one of the server's fixed delays, from 1 to 18
    #[arg(long, group = "due", value_name = "LEVEL")]
    pub delay_level: Option<i64>,
    /// The IANA zone of an --at without an offset, such as Asia/Shanghai
    #[arg(long, value_name = "ZONE")]
    pub time_zone: Option<String>,
}

#[derive(Args)]
pub struct FilterArgs {
    /// Only this key
    #[arg(long)]
    key: Option<String>,
    /// Only keys that start with this
    #[arg(long, value_name = "TEXT")]
    key_prefix: Option<String>,
    /// Only this tag
    #[arg(long)]
    tag: Option<String>,
    /// Only this tenant
    #[arg(long)]
    tenant: Option<String>,
    /// Due at or after this time
    #[arg(long, value_name = "TIME")]
    from: Option<String>,
    /// Due before this time
    #[arg(long, value_name = "TIME")]
    until: Option<String>,
}

impl From<FilterArgs> for MessageQuery {
    fn from(FilterArgs { key, key_prefix, tag, tenant, from, until }: FilterArgs) -> Self {
        Self { key, key_prefix, tag, tenant, from, until, ..Self::default() }
    }
}

#[derive(Args)]
pub struct ContentArgs {
    /// The body; `-` reads it from stdin
    body: Option<String>,
    /// What the body is [default: text]
    #[arg(long, value_name = "TYPE", requires = "body")]
    body_type: Option<BodyType>,
    /// The business key, such as an order number
    #[arg(long)]
    key: Option<String>,
    /// A label that groups filter on
    #[arg(long)]
    tag: Option<String>,
    /// What an ordered group orders by [default: the key]
    #[arg(long, value_name = "KEY")]
    order_key: Option<String>,
    /// Whose work this is; a group serves tenants in turn
    #[arg(long)]
    tenant: Option<String>,
    /// From 0 to 9; among due messages, a higher one goes first [default: 0]
    #[arg(long, value_name = "N")]
    #[arg(value_parser = clap::value_parser!(u8).range(..=i64::from(MAX_PRIORITY)))]
    priority: Option<u8>,
    /// A header; repeat for more
    #[arg(long = "header", value_name = "NAME=VALUE", value_parser = header)]
    headers: Vec<(String, String)>,
}

#[derive(Clone, Copy, ValueEnum)]
enum BodyType {
    Text,
    Json,
    Binary,
}

impl ContentArgs {
    /// Only the content is set, and the body only if one was given.
    pub fn read(self) -> Result<Publish> {
        let Self { body, body_type, key, tag, order_key, tenant, priority, headers } = self;
        let (body, body_base64) = match body {
            Some(body) => encode_body(&read_body(body, body_type.unwrap_or(BodyType::Text))?),
            None => (None, None),
        };
        Ok(ScheduleMessage { body, body_base64, key, tag, order_key, tenant, priority, headers }
            .into())
    }
}

fn read_body(argument: String, body_type: BodyType) -> Result<Body> {
    let bytes = if argument == "-" { read_stdin()? } else { argument.into_bytes() };
    let refuse = |cause: String| Exit::BadInput.because(format!("body: {cause}"));
    Ok(match body_type {
        BodyType::Binary => Body { kind: BodyKind::Binary, bytes: bytes.into() },
        BodyType::Text => Body::text(
            String::from_utf8(bytes)
                .map_err(|_| refuse("not UTF-8 text; pass --body-type binary".to_owned()))?,
        ),
        BodyType::Json => {
            serde_json::from_slice::<&serde_json::value::RawValue>(&bytes)
                .map_err(|error| refuse(format!("not JSON ({error})")))?;
            Body { kind: BodyKind::Json, bytes: bytes.into() }
        }
    })
}

fn read_stdin() -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let mut stdin = std::io::stdin().take(MAX_ROW_BYTES as u64 + 1);
    stdin.read_to_end(&mut bytes).context("cannot read stdin")?;
    if bytes.len() > MAX_ROW_BYTES {
        return Err(Exit::BadInput.because(format!("body: over {} MiB", MAX_ROW_BYTES >> 20)));
    }
    Ok(bytes)
}

fn header(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once('=').ok_or("write it as NAME=VALUE")?;
    Ok((name.to_owned(), value.to_owned()))
}
