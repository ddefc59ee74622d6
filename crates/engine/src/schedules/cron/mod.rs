//! Cron expressions, as each scheduler reads them.

mod activemq;
mod agreement;
mod days;
mod field;
mod pattern;
mod quartz;
mod refusal;
mod spring;
mod unix;

use laterq_core::Result;

pub use activemq::from_activemq;
pub(crate) use agreement::check_agreement;
pub(crate) use pattern::Pattern;

use self::pattern::ClockChange;
use self::refusal::{Parsed, check_length, refusal};
use crate::schedules::Dialect;

pub(crate) fn parse(expression: &str, dialect: Option<Dialect>) -> Result<Pattern> {
    check_length(expression)?;
    let Some(dialect) = dialect else { return parse_without_dialect(expression) };
    dialect.read(expression).map_err(|cause| {
        let (name, fields) = (dialect.name(), dialect.fields());
        refusal(expression, &format!("is not valid for {name}: {cause}; write {fields}"))
    })
}

/// Stored schedules rest on the order in which the readings are tried.
fn parse_without_dialect(expression: &str) -> Result<Pattern> {
    let cause = match unix::parse_either_day(expression) {
        Ok(pattern) => return Ok(pattern),
        Err(cause) => cause,
    };
    match spring::parse(expression).or_else(|_| quartz::parse(expression)) {
        Ok(pattern) => {
            let mut times = expression.split_whitespace().take(3);
            let is_fixed = !times.any(|it| it.contains(['*', '/'])) && !pattern.has_every_hour();
            Ok(Pattern { clock_change: ClockChange::once_if(is_fixed), ..pattern })
        }
        Err(_) if expression.split_whitespace().count() == 7 => {
            parse(expression, Some(Dialect::Quartz))
        }
        Err(_) => {
            let fields = Dialect::Unix.fields();
            Err(refusal(expression, &format!("is not valid: {cause}; write {fields}")))
        }
    }
}

impl Dialect {
    fn read(self, expression: &str) -> Parsed<Pattern> {
        match self {
            Self::Unix => unix::parse(expression),
            Self::Spring => spring::parse(expression),
            Self::Quartz => quartz::parse(expression),
        }
    }

    fn name(self) -> &'static str {
        match self {
            Self::Unix => "unix",
            Self::Spring => "spring",
            Self::Quartz => "quartz",
        }
    }

    fn fields(self) -> &'static str {
        match self {
            Self::Unix => {
                "minute (0-59), hour (0-23), day (1-31), month (1-12) and weekday (0-7), with \
                 seconds before them if you need those"
            }
            Self::Spring => "second, minute, hour, day, month and weekday (0-7, Monday is 1)",
            Self::Quartz => {
                "second, minute, hour, day, month, weekday (1-7, Sunday is 1) and perhaps year"
            }
        }
    }
}

#[cfg(test)]
mod tests;
