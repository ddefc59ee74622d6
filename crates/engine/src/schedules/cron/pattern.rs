//! The times on a wall clock that an expression names, and the instants at which they occur.

use jiff::civil::{Date, DateTime};
use jiff::tz::{AmbiguousOffset, TimeZone};
use jiff::{SignedDuration, Timestamp};
use laterq_core::Millis;

use super::field::{HOUR, Values};

/// Any day of the year falls on any weekday within this time, the 29th of February included.
const YEARS_TO_SEARCH: i16 = 40;
const ONE_SECOND: SignedDuration = SignedDuration::from_secs(1);

pub(crate) struct Pattern {
    pub(super) seconds: Values,
    pub(super) minutes: Values,
    pub(super) hours: Values,
    /// Both the day of the month and that of the week.
    pub(super) days: Box<dyn Fn(Date) -> bool + Send + Sync>,
    pub(super) months: Values,
    /// `None` is every year.
    pub(super) years: Option<Values>,
    pub(super) clock_change: ClockChange,
}

/// What becomes of a time that the clocks skip or repeat.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum ClockChange {
    /// A skipped time ticks at the end of the gap, and a repeated one the first time.
    Once,
    /// A skipped time does not tick, and a repeated one ticks twice.
    AsItOccurs,
    /// A skipped time does not tick, and a repeated one ticks the second time.
    LastOccurrence,
}

impl ClockChange {
    pub fn once_if(names_fixed_times: bool) -> Self {
        if names_fixed_times { Self::Once } else { Self::AsItOccurs }
    }
}

impl Pattern {
    /// The first tick after `time`.
    pub fn after(&self, time: Millis, zone: &TimeZone) -> Option<Millis> {
        let now = Timestamp::from_second(time.div_euclid(1000)).ok()?;
        let local = zone.to_datetime(now);
        let ahead = self.first_from(local.checked_add(ONE_SECOND).ok()?, now, zone);
        // The clocks are about to go back, so earlier times of the day lie ahead as well.
        let repeated = match zone.to_ambiguous_timestamp(local).offset() {
            AmbiguousOffset::Fold { before, .. } if before == zone.to_offset(now) => {
                let change = zone.following(now).next()?.timestamp();
                self.first_from(zone.to_datetime(change), change - ONE_SECOND, zone)
            }
            _ => None,
        };
        Some(ahead.into_iter().chain(repeated).min()?.as_millisecond())
    }

    pub(super) fn has_date(&self, date: Date) -> bool {
        self.has_month(date) && (self.days)(date)
    }

    pub(super) fn has_every_hour(&self) -> bool {
        self.hours.all().len() == HOUR.count() as usize
    }

    pub(super) fn times_of_day(&self) -> [&Values; 3] {
        [&self.hours, &self.minutes, &self.seconds]
    }

    /// The instant of the first named time from `local` on that occurs after `now`.
    fn first_from(
        &self,
        mut local: DateTime,
        now: Timestamp,
        zone: &TimeZone,
    ) -> Option<Timestamp> {
        let last_year = match &self.years {
            Some(years) => *years.all().last()?,
            None => local.year() + YEARS_TO_SEARCH,
        };
        loop {
            local = self.named_from(local, last_year)?;
            let offsets = match zone.to_ambiguous_timestamp(local).offset() {
                AmbiguousOffset::Unambiguous { offset } => return offset.to_timestamp(local).ok(),
                AmbiguousOffset::Gap { after, .. } => {
                    let end = zone.following(after.to_timestamp(local).ok()?).next()?.timestamp();
                    if self.clock_change == ClockChange::Once {
                        return Some(end);
                    }
                    local = zone.to_datetime(end);
                    continue;
                }
                AmbiguousOffset::Fold { before, after } => match self.clock_change {
                    ClockChange::Once => [before, before],
                    ClockChange::AsItOccurs => [before, after],
                    ClockChange::LastOccurrence => [after, after],
                },
            };
            let mut instants = offsets.iter().filter_map(|it| it.to_timestamp(local).ok());
            if let Some(tick) = instants.find(|&tick| tick > now) {
                return Some(tick);
            }
            local = local.checked_add(ONE_SECOND).ok()?;
        }
    }

    fn named_from(&self, from: DateTime, last_year: i16) -> Option<DateTime> {
        let (mut date, mut time) = (from.date(), [from.hour(), from.minute(), from.second()]);
        while date.year() <= last_year {
            if !self.has_month(date) {
                date = date.last_of_month();
            } else if (self.days)(date)
                && let Some([hour, minute, second]) = self.time_from(time)
            {
                return Some(date.at(hour, minute, second, 0));
            }
            (date, time) = (date.tomorrow().ok()?, [0; 3]);
        }
        None
    }

    fn time_from(&self, [hour, minute, second]: [i8; 3]) -> Option<[i8; 3]> {
        self.hours.starting_at(hour).iter().find_map(|&at_hour| {
            let is_same_hour = at_hour == i16::from(hour);
            let minutes = self.minutes.starting_at(if is_same_hour { minute } else { 0 });
            minutes.iter().find_map(|&at_minute| {
                let is_same_minute = is_same_hour && at_minute == i16::from(minute);
                let seconds = self.seconds.starting_at(if is_same_minute { second } else { 0 });
                Some([at_hour, at_minute, *seconds.first()?].map(|value| value as i8))
            })
        })
    }

    fn has_month(&self, date: Date) -> bool {
        self.months.contains(date.month())
            && self.years.as_ref().is_none_or(|years| years.contains(date.year()))
    }
}
