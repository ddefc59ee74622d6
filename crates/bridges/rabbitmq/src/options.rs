//! The bridge's settings, checked.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use lapin::types::is_sendable_short_string;
use laterq_core::{Error, Result, excerpt, parse_duration};
use laterq_relay::BridgeSettings;
use serde::Deserialize;

use crate::connection::Dialer;

/// The most that a quorum queue grants.
const MOST_PREFETCH: u16 = 2_000;

pub(crate) struct Plan {
    pub dialer: Arc<Dialer>,
    pub intake: Option<Arc<Intake>>,
    /// The default exchange if the settings name none.
    pub target: String,
    /// Instead of each message's own.
    pub routing_key: Option<String>,
}

pub(crate) struct Intake {
    pub queue: String,
    pub mode: Mode,
    /// An exchange, and the queue behind it.
    pub dead_letter: String,
    /// Those that the settings name in full.
    pub targets: Vec<String>,
    pub prefetch: u16,
    pub unique_message_ids: bool,
    /// Set by a message that the client cannot parse. It outlives the connection, which that ends.
    pub is_isolating: AtomicBool,
}

pub(crate) enum Mode {
    /// The bridge's own queue, behind an exchange of the same name.
    Exchange,
    /// The application's queue, where messages wait for their time to live to end.
    WaitQueue { ttl_ms: Option<i64>, has_routing_key: bool },
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Options {
    routing_key: Option<String>,
    queue_ttl: Option<String>,
    prefetch: Option<u16>,
    #[serde(default)]
    unique_message_ids: bool,
}

impl Plan {
    pub fn new(settings: &BridgeSettings) -> Result<Self> {
        let options: Options = settings.options()?;
        let intake = settings.intake.as_ref().map(|name| Intake::new(name, settings, &options));
        let intake = intake.transpose()?;
        let takes_over =
            intake.as_ref().is_some_and(|it| matches!(it.mode, Mode::WaitQueue { .. }));
        if options.queue_ttl.is_some() && !takes_over {
            return Err(Error::invalid(
                "queue_ttl: describes a wait queue; write intake = \"queue:NAME\", or leave it out",
            ));
        }
        Ok(Self {
            dialer: Arc::new(Dialer::new(settings)?),
            intake: intake.map(Arc::new),
            target: settings.target.clone().unwrap_or_default(),
            routing_key: options.routing_key.map(|key| named("routing_key", key)).transpose()?,
        })
    }
}

impl Intake {
    fn new(name: &str, settings: &BridgeSettings, options: &Options) -> Result<Self> {
        let ttl = options.queue_ttl.as_ref().map(|text| parse_duration("queue_ttl", text));
        let ttl_ms = ttl.transpose()?;
        let has_routing_key = options.routing_key.is_some();
        let (queue, mode) = match name.strip_prefix("queue:") {
            Some(queue) => (queue, Mode::WaitQueue { ttl_ms, has_routing_key }),
            None => (name, Mode::Exchange),
        };
        let dead_letter = settings.dead_letter.clone().unwrap_or_else(|| format!("{queue}.dead"));
        let prefetch = options.prefetch.unwrap_or(MOST_PREFETCH);
        let refusal = if queue.is_empty() {
            "intake: names no queue; write \"queue:NAME\"".into()
        } else if dead_letter.is_empty() || dead_letter == queue {
            "dead_letter: is empty or the intake; name another".into()
        } else if ttl_ms.is_some_and(i64::is_negative) {
            "queue_ttl: is negative; give the queue's x-message-ttl".into()
        } else if !(1..=MOST_PREFETCH).contains(&prefetch) {
            format!("prefetch: {prefetch} is out of range; give 1 to {MOST_PREFETCH}")
        } else {
            let named_targets = settings.allowed_targets.iter().filter(|it| !it.ends_with('*'));
            return Ok(Self {
                targets: settings.target.iter().chain(named_targets).cloned().collect(),
                queue: named("intake", queue.to_owned())?,
                mode,
                dead_letter: named("dead_letter", dead_letter)?,
                prefetch,
                unique_message_ids: options.unique_message_ids,
                is_isolating: AtomicBool::new(false),
            });
        };
        Err(Error::invalid(refusal))
    }
}

/// Of an exchange, a queue, a routing key or a header.
pub(crate) fn check_name(name: &str) -> Result<(), String> {
    if is_sendable_short_string(name) {
        return Ok(());
    }
    Err("does not fit AMQP; give at most 255 bytes, without NUL".into())
}

fn named(field: &str, name: String) -> Result<String> {
    match check_name(&name) {
        Ok(()) => Ok(name),
        Err(cause) => Err(Error::invalid(format!("{field}: {} {cause}", excerpt(&name)))),
    }
}
