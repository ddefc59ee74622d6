//! The ways in which Spring and Quartz name a day.

use jiff::civil::{Date, Weekday};

use super::field::Values;

/// Weekdays count from Sunday = 0.
pub(super) enum Days {
    OfMonth(Values),
    /// `L-2`
    BeforeLast(i16),
    /// `15W`
    WeekdayNear(i16),
    /// `LW` and `L-2W`
    WeekdayNearBeforeLast(i16),
    OfWeek(Values),
    /// `FRI#2`
    InWeek {
        weekday: i16,
        week: i16,
    },
    /// `FRIL`
    Last {
        weekday: i16,
    },
}

impl Days {
    pub fn include(&self, date: Date) -> bool {
        let (day, last) = (i16::from(date.day()), i16::from(date.days_in_month()));
        let today = i16::from(date.weekday().to_sunday_zero_offset());
        match *self {
            Self::OfMonth(ref days) => days.contains(day),
            Self::BeforeLast(by) => day == last - by,
            Self::WeekdayNear(aim) => weekday_near(date, aim) == Some(day),
            Self::WeekdayNearBeforeLast(by) => weekday_near(date, last - by) == Some(day),
            Self::OfWeek(ref weekdays) => weekdays.contains(today),
            Self::InWeek { weekday, week } => today == weekday && (day + 6) / 7 == week,
            Self::Last { weekday } => today == weekday && day + 7 > last,
        }
    }
}

/// The nearest day from Monday to Friday within the month, if that has the day `aim`.
fn weekday_near(month: Date, aim: i16) -> Option<i16> {
    let date = Date::new(month.year(), month.month(), aim.try_into().ok()?).ok()?;
    Some(match date.weekday() {
        Weekday::Saturday if aim == 1 => 3,
        Weekday::Saturday => aim - 1,
        Weekday::Sunday if date == date.last_of_month() => aim - 2,
        Weekday::Sunday => aim + 1,
        _ => aim,
    })
}
