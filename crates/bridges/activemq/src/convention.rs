//! What a message asks for by the properties of ActiveMQ's own scheduler.

#[cfg(test)]
mod tests;

use data_encoding::HEXLOWER;
use jiff::Timestamp;
use laterq_core::{check_name, excerpt};
use laterq_engine::schedules::{Dialect, Rule, from_activemq};
use laterq_relay::{Arrival, Due, Recurring, Repeat, header};
use sha2::{Digest, Sha256};

use crate::message;
use crate::options::Setup;
use crate::stomp::Frame;

const DELAY: &str = "AMQ_SCHEDULED_DELAY";
const PERIOD: &str = "AMQ_SCHEDULED_PERIOD";
const REPEAT: &str = "AMQ_SCHEDULED_REPEAT";
pub const CRON: &str = "AMQ_SCHEDULED_CRON";
/// ActiveMQ's own default limit.
const MAX_REPEAT: i64 = 1_000;
const FOR_EVER: i64 = -1;
/// Far past any limit on delays, and far from overflow.
const MAX_MILLIS: i64 = 1 << 50;

/// `Err` is the reason to refuse it.
pub fn read(frame: &Frame, setup: &Setup) -> Result<Arrival, String> {
    if frame.cut {
        return Err("message: is over `max_frame_bytes`, or has a property that does not fit a \
                    STOMP header of 10 KiB; send less"
            .into());
    }
    let mut arrival = Arrival {
        id: frame.header("message-id").map(str::to_owned),
        claimed_at: message::timestamp(frame),
        body: message::body(frame),
        headers: message::headers(frame),
        ..Arrival::default()
    };
    if frame.header(header::CANCEL).is_some() {
        return Ok(arrival);
    }
    if message::is_empty_text(frame) && !setup.forward_empty_text {
        return Err("body: is empty, or a map, object or stream, which STOMP does not show; send \
                    text or bytes, or set `forward_empty_text` if no producer sends those"
            .into());
    }
    message::check_shown(frame)?;
    arrival.headers.extend(message::original_timestamp(frame));
    arrival.headers.extend(message::time_to_live(frame));
    if setup.has_targets {
        message::check(&arrival.headers, &arrival.body, setup.max_frame_bytes)?;
    }
    Timing::read(frame)?.apply(frame, setup, &mut arrival)?;
    Ok(arrival)
}

/// A delivered message has none of these, or the broker might delay it again.
pub fn is_scheduling(name: &str) -> bool {
    [DELAY, PERIOD, REPEAT, CRON].contains(&name)
}

/// The schedule of the recurring message with this key.
pub fn schedule_name(key: &str) -> String {
    let readable = format!("activemq.{key}");
    match check_name("schedule", &readable) {
        Ok(()) => readable,
        Err(_) => format!("activemq-{}", HEXLOWER.encode(&Sha256::digest(key)[..16])),
    }
}

struct Timing<'a> {
    delay_ms: i64,
    period_ms: i64,
    repeat: i64,
    cron: Option<&'a str>,
}

impl<'a> Timing<'a> {
    fn read(frame: &'a Frame) -> Result<Self, String> {
        let number = |name: &str, least: i64, most: i64, fix: &str| {
            let text = frame.header(name).unwrap_or("0");
            let number = text.trim().parse().ok().filter(|it| (least..=most).contains(it));
            number.ok_or_else(|| format!("{name}: {} is not valid; give {fix}", excerpt(text)))
        };
        let repeats = format!("0 to {MAX_REPEAT} more deliveries, or {FOR_EVER} for no end");
        Ok(Self {
            delay_ms: number(DELAY, i64::MIN, MAX_MILLIS, "milliseconds")?,
            period_ms: number(PERIOD, 0, MAX_MILLIS, "milliseconds")?,
            repeat: number(REPEAT, FOR_EVER, MAX_REPEAT, &repeats)?,
            cron: frame.header(CRON).filter(|cron| !cron.trim().is_empty()),
        })
    }

    fn apply(&self, frame: &Frame, setup: &Setup, arrival: &mut Arrival) -> Result<(), String> {
        let is_series = self.delay_ms > 0 || self.period_ms > 0 || self.repeat != 0;
        // Such a tick keeps its properties. It goes through the intake again, to start its series.
        if self.cron.is_none() || !is_series {
            arrival.headers.retain(|(name, _)| !is_scheduling(name));
        } else if !setup.has_targets {
            return Err(format!("{CRON}: needs a bridge with a target to be delayed or repeated"));
        }
        if self.cron.is_some() || self.repeat != 0 {
            // Without a key, nothing could stop it.
            arrival.key = frame.header(header::KEY).map(str::to_owned).or(arrival.id.clone());
        }
        let Some(rule) = self.rule(setup)? else {
            arrival.due = Some(match self.delay_ms {
                1.. => Due::After { field: DELAY, delay_ms: self.delay_ms },
                _ => Due::After { field: PERIOD, delay_ms: self.period_ms },
            });
            let times = u32::try_from(self.repeat).ok().filter(|&times| times > 0);
            arrival.repeat = times.map(|times| Repeat { times, period_ms: self.period_ms });
            return Ok(());
        };
        let own_times = [header::DELAY, header::DELAY_MS, header::DUE_AT, header::DUE_AT_MS];
        if let Some(name) = own_times.into_iter().find(|name| frame.header(name).is_some()) {
            return Err(format!(
                "{name}: cannot delay a message that recurs without end; use {DELAY}"
            ));
        }
        let name = schedule_name(arrival.key.as_deref().unwrap_or_default());
        let after_delay = Timestamp::now().as_millisecond().saturating_add(self.delay_ms + 1);
        let start_at = (self.cron.is_none() && self.delay_ms > 0).then_some(after_delay);
        arrival.recurring = Some(Box::new(Recurring { name, rule, start_at }));
        Ok(())
    }

    /// `None` if the deliveries have an end.
    fn rule(&self, setup: &Setup) -> Result<Option<Rule>, String> {
        match (self.cron, self.repeat) {
            (Some(_), FOR_EVER) => {
                Err(format!("{REPEAT}: cannot be endless beside {CRON}; give a number"))
            }
            (Some(cron), _) => Ok(Some(Rule::Cron {
                expression: from_activemq(cron)
                    .map_err(|it| it.detail.replacen("cron", CRON, 1))?,
                time_zone: setup.time_zone.clone().unwrap_or_else(|| "UTC".to_owned()),
                dialect: Some(Dialect::Unix),
            })),
            (None, FOR_EVER) => Ok(Some(Rule::Every { interval_ms: self.period_ms })),
            (None, _) => Ok(None),
        }
    }
}
