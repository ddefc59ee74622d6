//! The body of the webhook.

use std::fmt::{self, Display, Formatter};

use laterq_core::format_duration;
use serde::Serialize;

use super::set::SetAlert;
use super::store::StoreAlert;
use super::watch::{Alert, Trouble};

/// More would not be read, and chat services cut long messages.
const MOST_LINES: usize = 20;
const MOST_ALERTS: usize = 1000;

#[derive(Serialize)]
pub(crate) struct Report<'a, T> {
    /// For people; Slack and Mattermost show this field.
    text: String,
    alerts: &'a [T],
    /// How many did not fit `alerts`.
    more: usize,
}

impl<'a, T: Display> Report<'a, T> {
    pub fn new(all: &'a [T]) -> Self {
        let mut lines: Vec<_> =
            all.iter().take(MOST_LINES).map(|it| format!("laterq: {it}")).collect();
        if all.len() > MOST_LINES {
            lines.push(format!("laterq: and {} more", all.len() - MOST_LINES));
        }
        let alerts = &all[..all.len().min(MOST_ALERTS)];
        Self { text: lines.join("\n"), alerts, more: all.len() - alerts.len() }
    }
}

impl Display for StoreAlert {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::DataLoss { detail } => write!(out, "the store has lost confirmed data: {detail}"),
            Self::StoreUnsafe { detail } => write!(out, "new messages are refused: {detail}"),
            Self::StoreSafe => out.write_str("new messages are accepted again"),
        }
    }
}

impl Display for SetAlert {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::NoLeader { detail } => write!(out, "a node reaches no leader: {detail}"),
            Self::OneNode { url } => write!(out, "{url} is the only running node of its set"),
            Self::FollowerLag { url, lag_ms } => {
                write!(out, "the follower {url} is {} behind", rough(*lag_ms))
            }
            Self::JournalGrowing { journal_bytes } => {
                write!(out, "the journal keeps growing, and takes {} MiB", journal_bytes >> 20)
            }
            Self::SetHealthy => out.write_str("the set is healthy again"),
        }
    }
}

impl Display for Alert {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let Self { topic, group, trouble } = self;
        let what = match *trouble {
            Trouble::DeadLetters { gained: 1, dead } => {
                format!("gained a dead letter, and has {dead}")
            }
            Trouble::DeadLetters { gained, dead } => {
                format!("gained {gained} dead letters, and has {dead}")
            }
            Trouble::Lag { lag_ms, ready, paused } => {
                let lag = rough(lag_ms);
                let cause = if paused { "is paused and" } else { "is" };
                format!("{cause} {lag} behind, with {ready} ready")
            }
            Trouble::CaughtUp => "has caught up".to_owned(),
        };
        write!(out, "group {group} of topic {topic} {what}")
    }
}

fn rough(lag_ms: i64) -> String {
    format_duration(if lag_ms < 1000 { lag_ms } else { lag_ms / 1000 * 1000 })
}
