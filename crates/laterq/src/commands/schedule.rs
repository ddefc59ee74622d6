use anyhow::Result;
use clap::{Args, Subcommand};
use laterq_api::{
    CronDialect, Missed, Overlap, Publish, Schedule, ScheduleMessage, ScheduleSettings,
};
use laterq_client::Client;

use super::deleted;
use crate::arguments::{ContentArgs, duration, one_of};
use crate::output::listing::{Listed, PageArgs};
use crate::output::text::{self, number, or_dash, shortened};
use crate::output::{self, Output};

#[derive(Subcommand)]
pub enum ScheduleCommand {
    /// Create a schedule, or change the settings that are named
    Set {
        #[command(flatten)]
        name: Name,
        #[command(flatten)]
        settings: Box<SettingsArgs>,
        #[command(flatten)]
        content: ContentArgs,
    },
    /// List a topic's schedules
    List {
        topic: String,
        #[command(flatten)]
        page: PageArgs,
    },
    /// Show a schedule and its next five ticks
    Show(Name),
    /// Remove a schedule; what it has published stays
    Delete(Name),
}

#[derive(Args)]
pub struct Name {
    topic: String,
    name: String,
}

#[derive(Args, Clone)]
pub struct SettingsArgs {
    /// Tick by a cron expression: 5 fields, 6 with seconds first, or Quartz's 7
    #[arg(long, value_name = "EXPRESSION")]
    cron: Option<String>,
    /// Read --cron as this scheduler does [default: refuse what they read differently]
    #[arg(long, conflicts_with = "every", value_name = "SCHEDULER")]
    #[arg(value_parser = one_of::<CronDialect>(CronDialect::WORDS))]
    cron_dialect: Option<CronDialect>,
    /// Tick after each interval
    #[arg(long, conflicts_with = "cron", value_name = "DURATION", value_parser = duration)]
    every: Option<String>,
    /// The IANA zone of --cron, and of its times without an offset [default: UTC]
    #[arg(long, value_name = "ZONE")]
    time_zone: Option<String>,
    /// No tick comes before this time
    #[arg(long, value_name = "TIME")]
    start_at: Option<String>,
    /// No tick comes after this time
    #[arg(long, value_name = "TIME")]
    end_at: Option<String>,
    /// End after this many messages
    #[arg(long, value_name = "N")]
    count: Option<u64>,
    /// What ticks missed during downtime publish [default: once]
    #[arg(long, value_name = "POLICY", value_parser = one_of::<Missed>(Missed::WORDS))]
    missed: Option<Missed>,
    /// With skip, a tick publishes nothing while a group has not finished the one before [default: allow]
    #[arg(long, value_name = "POLICY", value_parser = one_of::<Overlap>(Overlap::WORDS))]
    overlap: Option<Overlap>,
    /// Give every setting that is not named its default
    #[arg(long)]
    reset: bool,
}

impl ScheduleCommand {
    pub async fn run(self, client: &Client, out: Output) -> Result<()> {
        match self {
            Self::Set { name: Name { topic, name }, settings, content } => {
                // Once, as it may come from stdin.
                let content = content.read()?;
                let change = |current: laterq_client::Schedule| {
                    let current = if settings.reset { Default::default() } else { current.into() };
                    settings.clone().over(content.clone(), current).into()
                };
                let schedule = client.topic(topic).edit_schedule(name, change).await?;
                out.report(&schedule, print_schedule)
            }
            Self::List { topic, page } => page.print(client.topic(topic).schedules(), out).await,
            Self::Show(Name { topic, name }) => {
                out.report(&client.topic(topic).schedule(name).await?, print_schedule)
            }
            Self::Delete(Name { topic, name }) => {
                client.topic(topic).delete_schedule(&name).await?;
                out.confirm(&deleted(&name), &format!("Deleted schedule {name}"))
            }
        }
    }
}

impl SettingsArgs {
    fn over(self, content: Publish, current: ScheduleSettings) -> ScheduleSettings {
        let (cron, every) = match (self.cron, self.every) {
            (None, None) => (current.cron, current.every),
            named => named,
        };
        ScheduleSettings {
            time_zone: self.time_zone.or(current.time_zone.filter(|_| cron.is_some())),
            cron_dialect: self.cron_dialect.or(current.cron_dialect.filter(|_| cron.is_some())),
            cron,
            every,
            message: Some(message_over(content, current.message.unwrap_or_default())),
            start_at: self.start_at.or(current.start_at),
            end_at: self.end_at.or(current.end_at),
            count: self.count.or(current.count),
            missed: self.missed.or(current.missed),
            overlap: self.overlap.or(current.overlap),
        }
    }
}

fn message_over(named: Publish, current: ScheduleMessage) -> ScheduleMessage {
    let (body, body_base64) = match (named.body, named.body_base64) {
        (None, None) => (current.body, current.body_base64),
        named => named,
    };
    let mut headers = current.headers;
    headers.retain(|(name, _)| named.headers.iter().all(|(named, _)| named != name));
    headers.extend(named.headers);
    let (key, tag) = (named.key.or(current.key), named.tag.or(current.tag));
    let order_key = named.order_key.or(current.order_key);
    let (tenant, priority) = (named.tenant.or(current.tenant), named.priority.or(current.priority));
    ScheduleMessage { body, body_base64, key, tag, order_key, tenant, priority, headers }
}

impl Listed for Schedule {
    const FIELD: &str = "schedules";
    const EMPTY: &str = "No schedules";
    const HEADER: &[&str] = &["SCHEDULE", "TICKS", "NEXT", "FIRED", "BODY"];

    fn row(&self) -> Vec<String> {
        let next = self.upcoming.first().map_or_else(|| "ended".to_owned(), ToString::to_string);
        vec![self.name.clone(), ticks(self), next, number(self.fired), shortened(&body(self))]
    }
}

fn ticks(schedule: &Schedule) -> String {
    let zone = schedule.time_zone.as_deref().unwrap_or("UTC");
    match (&schedule.cron, &schedule.cron_dialect) {
        (Some(cron), Some(dialect)) => format!("{cron} ({dialect}, {zone})"),
        (Some(cron), None) => format!("{cron} ({zone})"),
        (None, _) => format!("every {}", or_dash(schedule.every.as_ref())),
    }
}

fn body(Schedule { message, .. }: &Schedule) -> String {
    text::body(message.body.as_deref(), message.body_base64.as_deref())
}

fn print_schedule(schedule: &Schedule) -> Result<()> {
    let mut fields = vec![
        ("schedule", schedule.name.clone()),
        ("topic", schedule.topic.clone()),
        ("ticks", ticks(schedule)),
        ("start at", or_dash(schedule.start_at)),
        ("end at", or_dash(schedule.end_at)),
        ("count", or_dash(schedule.count)),
        ("missed", schedule.missed.to_string()),
        ("overlap", schedule.overlap.to_string()),
        ("key", or_dash(schedule.message.key.as_ref())),
        ("tag", or_dash(schedule.message.tag.as_ref())),
    ];
    let ScheduleMessage { order_key, tenant, priority, headers, .. } = &schedule.message;
    fields.extend(text::flow(order_key, tenant, *priority).chain(text::headers(headers)));
    fields.extend([("body", body(schedule)), ("fired", number(schedule.fired))]);
    let mut upcoming = schedule.upcoming.iter().map(ToString::to_string);
    fields.push(("upcoming", upcoming.next().unwrap_or_else(|| "none: it has ended".to_owned())));
    fields.extend(upcoming.map(|tick| ("", tick)));
    output::fields(fields)
}
