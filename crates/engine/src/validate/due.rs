//! The time fields.

use laterq_core::{
    ClockMove, EARLIEST_DUE_AT, Error, Limits, Millis, Now, Result, format_duration, format_time,
    parse_duration, parse_time, parse_time_zone,
};

use super::field::{duration, number};

/// The test clock stays between 1970 and this, the year 3000.
const LATEST_CLOCK: Millis = 32_503_680_000_000;

/// When a message is due, as its producer says it. At most one of the first five may be set.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct When {
    pub delay: Option<String>,
    pub delay_ms: Option<i64>,
    pub delay_level: Option<i64>,
    pub due_at: Option<String>,
    pub due_at_ms: Option<i64>,
    pub time_zone: Option<String>,
}

#[derive(Clone, Copy)]
pub(super) struct Due {
    pub at: Millis,
    /// The present, rounded as `at` was, so that the two differ by exactly the delay.
    pub counted_from: Millis,
}

impl When {
    /// For a reschedule, which needs a time.
    pub(crate) fn new_due_time(&self, limits: &Limits, now: Now) -> Result<Millis> {
        let detail = "delay: no new time is given; give `delay`, `delay_ms`, `delay_level`, `due_at` or `due_at_ms`";
        Ok(self.resolve(limits, now)?.ok_or_else(|| Error::invalid(detail))?.at)
    }

    /// `None` if no field is set.
    pub(super) fn resolve(&self, limits: &Limits, now: Now) -> Result<Option<Due>> {
        self.check_combination()?;
        let due = if let Some(text) = &self.delay {
            let delay_ms = parse_duration("delay", text)?.max(0);
            Due::after(duration("delay", delay_ms, 0..=limits.delay_ms)?, now)
        } else if let Some(delay_ms) = self.delay_ms {
            Due::after(check_delay_ms(delay_ms, limits)?, now)
        } else if let Some(level) = self.delay_level {
            Due::after(level_delay_ms(level, limits)?, now)
        } else if let Some(text) = &self.due_at {
            let zone = self.time_zone.as_ref().map(|name| parse_time_zone("time_zone", name));
            let at = parse_time("due_at", text, zone.transpose()?.as_ref())?;
            check_is_set("due_at", at, "leave it out to deliver at once")?;
            Due::at(at, limits, now).ok_or_else(|| {
                too_far("due_at", &format_time(at), limits, "give an earlier time")
            })?
        } else if let Some(at) = self.due_at_ms {
            epoch_millis(at, limits, now)?
        } else {
            return Ok(None);
        };
        Ok(Some(due))
    }

    fn check_combination(&self) -> Result<()> {
        let fields = [
            ("delay", self.delay.is_some()),
            ("delay_ms", self.delay_ms.is_some()),
            ("delay_level", self.delay_level.is_some()),
            ("due_at", self.due_at.is_some()),
            ("due_at_ms", self.due_at_ms.is_some()),
        ];
        let mut given = fields.into_iter().filter(|&(_, is_set)| is_set);
        if let (Some((first, _)), Some((second, _))) = (given.next(), given.next()) {
            return Err(Error::invalid(format!(
                "{second}: cannot stand beside `{first}`; give one time field"
            )));
        }
        if self.time_zone.is_some() && self.due_at.is_none() {
            return Err(Error::invalid(
                "time_zone: applies to `due_at` only; give a `due_at`, or leave it out",
            ));
        }
        Ok(())
    }
}

impl Due {
    pub fn after(delay_ms: i64, now: Now) -> Self {
        let at = now.after(delay_ms);
        Self { at, counted_from: at - delay_ms.max(0) }
    }

    /// Moves the due time later by a random part of a duration, all of which must fit the limit.
    pub fn spread(&mut self, spread_ms: i64, limits: &Limits) -> Result<()> {
        let room_ms = limits.delay_ms - (self.at - self.counted_from).max(0);
        self.at += fastrand::i64(0..=duration("spread", spread_ms, 0..=room_ms)?);
        Ok(())
    }

    fn at(at: Millis, limits: &Limits, now: Now) -> Option<Self> {
        let counted_from = now.millis();
        (at <= counted_from + limits.delay_ms).then_some(Self { at, counted_from })
    }
}

/// Refuses the times that programs write for "no time", such as the years 1 and 1970.
pub(crate) fn check_is_set(field: &str, at: Millis, otherwise: &str) -> Result<()> {
    if at >= EARLIEST_DUE_AT {
        return Ok(());
    }
    Err(Error::invalid(format!(
        "{field}: {} is before March 1973, so it was probably never set, or made from seconds \
         taken as milliseconds; give the real time, or {otherwise}",
        format_time(at)
    )))
}

pub(crate) fn clock_move(change: ClockMove, now: Now) -> Result<()> {
    match change {
        ClockMove::Advance { by_ms } => {
            duration("advance", by_ms, 0..=LATEST_CLOCK - now.millis()).map(drop)
        }
        ClockMove::Set(0..=LATEST_CLOCK) => Ok(()),
        ClockMove::Set(_) => {
            Err(Error::invalid("set: is out of range; give a year from 1970 to 2999"))
        }
    }
}

fn check_delay_ms(delay_ms: i64, limits: &Limits) -> Result<i64> {
    if delay_ms <= limits.delay_ms {
        return Ok(delay_ms);
    }
    let fix = match delay_ms {
        EARLIEST_DUE_AT.. => {
            "it looks like a time in epoch milliseconds, which goes in `due_at_ms`"
        }
        _ => "give a shorter delay",
    };
    Err(too_far("delay_ms", &delay_ms.to_string(), limits, fix))
}

fn level_delay_ms(level: i64, limits: &Limits) -> Result<i64> {
    let level = number("delay_level", level, 1..=limits.delay_levels_ms.len() as i64)?;
    match limits.delay_levels_ms[level as usize - 1] {
        delay_ms if delay_ms <= limits.delay_ms => Ok(delay_ms),
        _ => Err(too_far("delay_level", &level.to_string(), limits, "give a lower level")),
    }
}

fn epoch_millis(at: i64, limits: &Limits, now: Now) -> Result<Due> {
    if at < EARLIEST_DUE_AT {
        return Err(Error::invalid(format!(
            "due_at_ms: {at} is probably in seconds; give milliseconds since 1970, \
             or put a delay in `delay_ms`"
        )));
    }
    let fix = "give an earlier time, in milliseconds rather than micro- or nanoseconds";
    Due::at(at, limits, now).ok_or_else(|| too_far("due_at_ms", &at.to_string(), limits, fix))
}

fn too_far(field: &str, value: &str, limits: &Limits, fix: &str) -> Error {
    let limit = format_duration(limits.delay_ms);
    Error::invalid(format!("{field}: {value} lies more than {limit} ahead; {fix}"))
}
