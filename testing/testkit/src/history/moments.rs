//! The order of things. A moment is the number of a clock reading, so it never goes back.

use std::fmt;

use laterq_core::{Clock, Millis};

#[derive(Default)]
pub struct Moments {
    pub restarts: Vec<Span>,
    pub takeovers: Vec<Span>,
    readings: Vec<Millis>,
    /// The moments right after which the clock was put back.
    peaks: Vec<usize>,
}

/// The moments between which a call took effect.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Span {
    pub start: usize,
    pub end: usize,
}

impl Moments {
    pub fn read(&mut self, clock: &dyn Clock) -> usize {
        let (now, moment) = (clock.now().millis(), self.readings.len());
        if self.readings.last().is_some_and(|&last| last > now) {
            self.peaks.push(moment - 1);
        }
        self.readings.push(now);
        moment
    }

    pub fn reading(&self, moment: usize) -> Millis {
        self.readings[moment.min(self.readings.len() - 1)]
    }

    pub fn highest(&self, span: Span) -> Millis {
        self.peaks_in(span).map(|peak| self.reading(peak)).fold(self.reading(span.end), Millis::max)
    }

    pub fn is_put_back(&self, span: Span) -> bool {
        self.peaks_in(span).next().is_some()
    }

    pub fn has_restart(&self, span: Span) -> bool {
        let mut restarts = self.restarts.iter().chain(&self.takeovers);
        restarts.any(|restart| restart.start < span.end && span.start < restart.end)
    }

    /// A call with an unknown outcome may take effect for as long as its server lives.
    pub fn lingering(&self, span: Span) -> Span {
        let next_restart = self.restarts.iter().find(|restart| span.is_before(**restart));
        Span { end: next_restart.map_or(usize::MAX, |restart| restart.end), ..span }
    }

    fn peaks_in(&self, span: Span) -> impl Iterator<Item = usize> {
        self.peaks.iter().copied().filter(move |peak| (span.start..span.end).contains(peak))
    }
}

impl Span {
    pub fn is_before(self, other: Self) -> bool {
        self.end < other.start
    }

    /// From the start of this to the end of `other`.
    pub fn through(self, other: Self) -> Self {
        Self { start: self.start, end: other.end }
    }
}

impl fmt::Display for Span {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "#{}-{}", self.start, self.end)
    }
}
