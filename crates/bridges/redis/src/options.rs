//! The bridge's settings, checked.

use laterq_core::{Error, Result, excerpt};
use laterq_redis_conn::slot;
use laterq_relay::BridgeSettings;
use serde::Deserialize;

use crate::redisson;

/// A target.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Destination<'a> {
    List(&'a str),
    Stream(&'a str),
    Channel(&'a str),
}

impl<'a> Destination<'a> {
    pub fn parse(text: &'a str) -> Result<Self, String> {
        match split(text) {
            ("list", name) => Ok(Self::List(name)),
            ("stream", name) => Ok(Self::Stream(name)),
            ("channel", name) => Ok(Self::Channel(name)),
            _ => {
                Err("is not a place in Redis; write list:NAME, stream:NAME or channel:NAME".into())
            }
        }
    }
}

/// Every intake is read as a stream, whose entries have ids and stay until they are deleted. What
/// waits in a list is first moved to a stream of the bridge's own.
#[derive(Clone)]
pub(crate) struct Intake {
    pub form: Form,
    pub stream: String,
    /// The keys that feed the stream, a list first.
    pub feeders: Vec<String>,
    pub dead_letter: String,
    /// Whether the bridge's target takes nothing but a body.
    pub needs_body: bool,
}

#[derive(Clone, Copy)]
pub(crate) enum Form {
    Stream,
    List,
    Redisson,
}

/// This kind has no keys of its own.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Options {}

impl Intake {
    pub fn from_settings(settings: &BridgeSettings, is_cluster: bool) -> Result<Option<Self>> {
        let Options {} = settings.options()?;
        let Some(text) = &settings.intake else { return Ok(None) };
        let (kind, name) = split(text);
        let (form, stream, feeders) = match kind {
            "stream" => (Form::Stream, name.to_owned(), Vec::new()),
            "list" => (Form::List, beside(name, "staged"), vec![name.to_owned()]),
            "redisson" => (Form::Redisson, beside(name, "imported"), redisson::keys(&tagged(name))),
            _ => {
                return Err(Error::invalid(format!(
                    "intake: {} is not a place in Redis; write list:NAME, stream:NAME or \
                     redisson:NAME",
                    excerpt(text)
                )));
            }
        };
        let dead_letter = match settings.dead_letter.as_deref().map(split) {
            None => beside(name, "dead"),
            Some(("stream", name)) => name.to_owned(),
            Some(_) => return Err(Error::invalid("dead_letter: is no stream; write stream:NAME")),
        };
        let target = settings.target.as_deref().map(Destination::parse);
        let needs_body = matches!(target, Some(Ok(Destination::List(_) | Destination::Channel(_))));
        let intake = Self { form, stream, feeders, dead_letter, needs_body };
        intake.check(is_cluster).map(|()| Some(intake))
    }

    pub fn reads(&self, key: &str) -> bool {
        self.stream == key || self.feeders.iter().any(|feeder| feeder == key)
    }

    fn check(&self, is_cluster: bool) -> Result<()> {
        let is_apart = |key: &String| is_cluster && slot(key) != slot(&self.stream);
        let refusal = if self.reads(&self.dead_letter) {
            "dead_letter: is a key of the intake, so messages would circle; name another"
        } else if self.feeders.iter().any(is_apart) {
            "intake: has braces that make no hash tag; leave them out, or write {TAG}"
        } else if is_apart(&self.dead_letter) {
            "dead_letter: is in another slot than the intake; write it like stream:{INTAKE}.dead"
        } else {
            return Ok(());
        };
        Err(Error::invalid(refusal))
    }
}

/// `name` as a hash tag, unless it has one: a key that holds it is in the slot of `name`.
fn tagged(name: &str) -> String {
    if name.contains('{') { name.to_owned() } else { format!("{{{name}}}") }
}

fn beside(name: &str, suffix: &str) -> String {
    format!("{}.{suffix}", tagged(name))
}

/// The kind is empty if the kind or the name is missing.
fn split(text: &str) -> (&str, &str) {
    text.split_once(':').filter(|(_, name)| !name.is_empty()).unwrap_or_default()
}
