//! The rule behind a group's `rate`.

use crate::{Millis, Now};

/// Unused allowance is saved for this long: enough to batch, too little to burst.
pub const RATE_SAVED_SECONDS: f64 = 0.1;

/// A token bucket that starts with one message's allowance.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct RateLimiter {
    tokens: f64,
    filled_at: Now,
}

impl RateLimiter {
    pub fn new(now: Now) -> Self {
        Self { tokens: 1.0, filled_at: now }
    }

    /// How many messages may go out at `now`.
    pub fn allowance(&mut self, rate: f64, now: Now) -> usize {
        let elapsed_seconds = (now.micros - self.filled_at.micros).max(0) as f64 / 1e6;
        self.tokens = (self.tokens + elapsed_seconds * rate).min(1.0 + rate * RATE_SAVED_SECONDS);
        self.filled_at = now;
        self.tokens as usize
    }

    pub fn spend(&mut self, messages: usize) {
        self.tokens -= messages as f64;
    }

    /// When the allowance next reaches one message.
    pub fn next_at(&self, rate: f64) -> Millis {
        self.filled_at.after(((1.0 - self.tokens) / rate * 1e3).ceil() as i64)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn drain(rate: f64, from: Millis, until: Millis, limiter: &mut RateLimiter) -> usize {
        let (mut at, mut sent) = (from, 0);
        while at <= until {
            let allowed = limiter.allowance(rate, Now::from_millis(at));
            limiter.spend(allowed);
            sent += allowed;
            at = limiter.next_at(rate);
        }
        sent
    }

    #[test]
    fn an_eager_consumer_gets_the_rate() {
        for rate in [0.5, 3.0, 700.0, 50_000.0] {
            let sent = drain(rate, 0, 10_000, &mut RateLimiter::new(Now::from_millis(0)));
            assert!((sent as f64 - rate * 10.0).abs() <= 1.0, "{sent} at {rate}/s");
        }
    }

    #[test]
    fn neither_a_rest_nor_a_clock_put_back_changes_the_pace() {
        let mut limiter = RateLimiter::new(Now::from_millis(0));
        assert_eq!(drain(100.0, 1_000_000, 1_000_000, &mut limiter), 11);
        assert_eq!(drain(100.0, 0, 1_005, &mut limiter), 100);
    }
}
