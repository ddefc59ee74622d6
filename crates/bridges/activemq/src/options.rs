//! The keys of an ActiveMQ bridge.

use std::sync::Arc;

use laterq_core::{Error, Result, excerpt, parse_time_zone};
use laterq_relay::{Address, BridgeSettings};
use serde::Deserialize;
use tokio_rustls::TlsConnector;

const DEFAULT_PORT: u16 = 61613;
/// The `wireFormat.maxFrameSize` of the configuration that ActiveMQ comes with.
const DEFAULT_MAX_FRAME_BYTES: usize = 10 << 20;
const MAX_NAME_BYTES: usize = 250;
const QUEUE: &str = "/queue/";
const TOPIC: &str = "/topic/";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Options {
    time_zone: Option<String>,
    max_frame_bytes: Option<usize>,
    #[serde(default)]
    forward_empty_text: bool,
}

/// A bridge's checked settings.
pub struct Setup {
    pub address: Address,
    pub tls: Option<TlsConnector>,
    /// STOMP destinations; empty if the bridge has no intake.
    pub intake: String,
    pub dead_letter: String,
    pub has_targets: bool,
    /// Of cron expressions.
    pub time_zone: Option<String>,
    pub max_frame_bytes: usize,
    pub forward_empty_text: bool,
}

impl Setup {
    pub fn new(settings: &BridgeSettings) -> Result<Self> {
        let Options { time_zone, max_frame_bytes, forward_empty_text } = settings.options()?;
        time_zone.as_deref().map(|name| parse_time_zone("time_zone", name)).transpose()?;
        let address = Address::new(settings, "stomp", DEFAULT_PORT)?;
        let tls = address.tls.clone().map(|config| Arc::new(config).into());

        let intake = settings.intake.as_deref().map(|name| queue("intake", name)).transpose()?;
        let default = intake.as_ref().map(|intake| intake.replacen(QUEUE, "DLQ.", 1));
        let dead_letter = settings.dead_letter.clone().or(default);
        let dead_letter = dead_letter.map(|name| queue("dead_letter", &name)).transpose()?;
        if intake.is_some() && dead_letter == intake {
            return Err(Error::invalid("dead_letter: is the intake; name another"));
        }
        Ok(Self {
            address,
            tls,
            intake: intake.unwrap_or_default(),
            dead_letter: dead_letter.unwrap_or_default(),
            has_targets: settings.has_targets(),
            time_zone,
            max_frame_bytes: max_frame_bytes.unwrap_or(DEFAULT_MAX_FRAME_BYTES),
            forward_empty_text,
        })
    }
}

/// A bare name is a queue. To ActiveMQ, the refused characters would mean several destinations, or
/// options, which would lead past `allowed_targets`.
pub fn destination(name: &str) -> Result<String, String> {
    let prefixed = [QUEUE, TOPIC].into_iter().find_map(|it| Some((it, name.strip_prefix(it)?)));
    let (prefix, name) = prefixed.unwrap_or((QUEUE, name));
    let is_special = |it: char| it.is_control() || ",*>?".contains(it);
    if !(1..=MAX_NAME_BYTES).contains(&name.len())
        || name.contains(is_special)
        || name.trim() != name
        || name.starts_with('/')
        || name.contains("://")
    {
        return Err(format!(
            "is not one destination; write QUEUE or /topic/NAME, in 1 to {MAX_NAME_BYTES} bytes \
             without , * > or ?"
        ));
    }
    Ok(format!("{prefix}{name}"))
}

fn queue(key: &str, name: &str) -> Result<String> {
    let checked = destination(name).and_then(|destination| match destination.starts_with(QUEUE) {
        true => Ok(destination),
        false => Err("is a topic, which keeps no messages; name a queue".into()),
    });
    checked.map_err(|cause| Error::invalid(format!("{key}: {} {cause}", excerpt(name))))
}

#[cfg(test)]
pub mod tests {
    use super::*;

    pub fn settings(keys: &str) -> BridgeSettings {
        format!("kind = 'activemq'\ntopic = 't'\nurl = 'stomp://a'\n{keys}").parse().unwrap()
    }

    #[test]
    fn a_name_means_exactly_one_destination() {
        assert_eq!(destination("订单 a/b").unwrap(), "/queue/订单 a/b");
        assert_eq!(destination("/topic/a").unwrap(), "/topic/a");
        for name in [
            "",
            "/queue/",
            "a,b",
            "a.>",
            "a.*",
            "a?x=1",
            "a ",
            "a\nb",
            "/temp-queue/a",
            "topic://a",
        ] {
            assert!(destination(name).is_err(), "{name:?}");
        }
    }

    #[test]
    fn a_bad_key_is_named() {
        for (keys, named) in [
            ("intake = '/topic/a'", "intake: "),
            ("intake = 'a'\ndead_letter = '/queue/a'", "dead_letter: "),
            ("intake = 'a'\ntarget = '/queue/a'", "target: "),
            ("intake = 'a'\ntime_zone = 'Mars'", "time_zone: "),
            ("intake = 'a'\nzone = 'UTC'", "`zone`"),
        ] {
            let refusal = crate::bridge(settings(keys)).err().unwrap().detail;
            assert!(refusal.contains(named), "{refusal}");
        }
    }
}
