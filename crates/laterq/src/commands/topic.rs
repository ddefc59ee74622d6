use anyhow::Result;
use clap::Subcommand;
use laterq_api::{Bucket, Group, Topic, TopicSettings};
use laterq_client::Client;

use super::deleted;
use crate::arguments::duration;
use crate::output::chart::bar_chart;
use crate::output::listing::{Listed, PageArgs};
use crate::output::text::{counted, number, rough_span};
use crate::output::{self, Output};

#[derive(Subcommand)]
pub enum TopicCommand {
    /// List topics with their counts
    List(PageArgs),
    /// Show a topic's settings, and each group's counts
    Show { topic: String },
    /// Create a topic, or change the settings that are named
    Set {
        topic: String,
        /// How long messages stay after the last group has finished them
        #[arg(long, value_name = "DURATION", value_parser = duration)]
        retention: Option<String>,
        /// How long a dedup id is remembered
        #[arg(long, value_name = "DURATION", value_parser = duration)]
        dedup_window: Option<String>,
    },
    /// Remove a topic with its messages, groups and schedules
    Delete { topic: String },
    /// Draw what falls due when
    Forecast {
        topic: String,
        /// How far to look ahead
        #[arg(long, default_value = "24h", value_name = "DURATION", value_parser = duration)]
        span: String,
        /// The length of a bar's period, in whole minutes
        #[arg(long, default_value = "1h", value_name = "DURATION", value_parser = duration)]
        step: String,
    },
}

impl TopicCommand {
    pub async fn run(self, client: &Client, out: Output) -> Result<()> {
        match self {
            Self::List(page) => page.print(client.topics(), out).await,
            Self::Show { topic } => out.report(&client.topic(topic).info().await?, print_topic),
            Self::Set { topic, retention, dedup_window } => {
                let change = |current: laterq_client::TopicSettings| {
                    let current = TopicSettings::from(current);
                    let retention = retention.clone().or(current.retention);
                    let dedup_window = dedup_window.clone().or(current.dedup_window);
                    TopicSettings { retention, dedup_window }.into()
                };
                out.report(&client.topic(topic).edit(change).await?, print_topic)
            }
            Self::Delete { topic } => {
                client.topic(&topic).delete().await?;
                out.confirm(&deleted(&topic), &format!("Deleted topic {topic}"))
            }
            Self::Forecast { topic, span, step } => {
                let buckets = client.topic(topic).forecast(span.as_str(), step).await?;
                let forecast = serde_json::json!({ "buckets": buckets });
                out.report(&forecast, |_| print_forecast(&buckets, &span))
            }
        }
    }
}

impl Listed for Topic {
    const FIELD: &str = "topics";
    const EMPTY: &str = "No topics";
    const HEADER: &[&str] =
        &["TOPIC", "SCHEDULED", "GROUPS", "READY", "LEASED", "RETRYING", "DEAD", "LAG"];

    fn row(&self) -> Vec<String> {
        let moving = self.moving.as_ref().map(|moving| format!(" ({moving})"));
        let name = self.name.clone() + &moving.unwrap_or_default();
        let own = [name, number(self.scheduled), number(self.groups.len() as u64)];
        own.into_iter().chain(counts(&self.groups)).collect()
    }
}

/// Ready, leased, retrying and dead of all `groups` together, and the longest lag.
fn counts(groups: &[Group]) -> [String; 5] {
    let sum = |count: fn(&Group) -> u64| number(groups.iter().map(count).sum());
    [
        sum(|group| group.ready),
        sum(|group| group.leased),
        sum(|group| group.retrying),
        sum(|group| group.dead),
        rough_span(groups.iter().map(|group| group.lag_ms).max().unwrap_or(0)),
    ]
}

fn print_topic(topic: &Topic) -> Result<()> {
    let moving = topic.moving.as_ref().map(|moving| ("moving", moving.to_string()));
    let fields = [
        ("topic", topic.name.clone()),
        ("scheduled", number(topic.scheduled)),
        ("retention", topic.retention.clone()),
        ("dedup window", topic.dedup_window.clone()),
    ];
    output::fields(fields.into_iter().chain(moving))?;
    output::line("")?;
    if topic.groups.is_empty() {
        return output::line("No groups");
    }
    let rows = topic.groups.iter().map(|group| {
        let state = if group.paused { "paused" } else { "active" };
        let own = [group.name.clone(), state.to_owned()];
        own.into_iter().chain(counts(std::slice::from_ref(group))).collect()
    });
    output::table(&["GROUP", "STATE", "READY", "LEASED", "RETRYING", "DEAD", "LAG"], rows)
}

fn print_forecast(buckets: &[Bucket], span: &str) -> Result<()> {
    let label = |bucket: &Bucket| format!("{:.16}Z", bucket.from).replace('T', " ");
    let bars: Vec<_> = buckets.iter().map(|bucket| (label(bucket), bucket.count)).collect();
    bar_chart(&bars).iter().try_for_each(|bar| output::line(bar))?;
    let total = counted(buckets.iter().map(|bucket| bucket.count).sum(), "message");
    output::line(&format!("{total} due in the next {span}"))
}
