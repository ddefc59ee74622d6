//! The body of the webhook.

use laterq_core::format_duration;
use serde::Serialize;

use crate::watch::{Alert, Trouble};

/// More would not be read, and chat services cut long messages.
const MOST_LINES: usize = 20;
const MOST_ALERTS: usize = 1000;

#[derive(Serialize)]
pub(crate) struct Report<'a> {
    /// For people; Slack and Mattermost show this field.
    text: String,
    alerts: &'a [Alert],
    /// How many did not fit `alerts`.
    more: usize,
}

impl<'a> Report<'a> {
    pub fn new(all: &'a [Alert]) -> Self {
        let mut lines: Vec<_> = all.iter().take(MOST_LINES).map(sentence).collect();
        if all.len() > MOST_LINES {
            lines.push(format!("laterq: and {} more", all.len() - MOST_LINES));
        }
        let alerts = &all[..all.len().min(MOST_ALERTS)];
        Self { text: lines.join("\n"), alerts, more: all.len() - alerts.len() }
    }
}

fn sentence(Alert { topic, group, trouble }: &Alert) -> String {
    let what = match *trouble {
        Trouble::DeadLetters { gained: 1, dead } => format!("gained a dead letter, and has {dead}"),
        Trouble::DeadLetters { gained, dead } => {
            format!("gained {gained} dead letters, and has {dead}")
        }
        Trouble::Lag { lag_ms, ready, paused } => {
            let lag = format_duration(if lag_ms < 1000 { lag_ms } else { lag_ms / 1000 * 1000 });
            let cause = if paused { "is paused and" } else { "is" };
            format!("{cause} {lag} behind, with {ready} ready")
        }
        Trouble::CaughtUp => "has caught up".to_owned(),
    };
    format!("laterq: group {group} of topic {topic} {what}")
}
