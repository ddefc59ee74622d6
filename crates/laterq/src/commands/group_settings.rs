//! The flags of `group set`.

use anyhow::Result;
use clap::Args;
use laterq_api::{Group, GroupSettings, WebhookSettings};

use crate::arguments::duration;
use crate::exit::Exit;
use crate::output::note;

#[derive(Args, Clone)]
pub struct SettingsArgs {
    /// Where a new group starts: `earliest`, `now` or a time
    #[arg(long, value_name = "POSITION")]
    start: Option<String>,
    /// Take only messages with one of these tags, separated by commas
    #[arg(long, value_delimiter = ',')]
    tags: Option<Vec<String>>,
    /// Take every message, whatever its tag
    #[arg(long, conflicts_with = "tags")]
    all_tags: bool,
    /// How long a consumer holds a message
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    lease: Option<String>,
    /// The longest that one attempt may be extended to; past it, the attempt has failed
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    timeout: Option<String>,
    /// Let an attempt be extended for ever
    #[arg(long, conflicts_with = "timeout")]
    no_timeout: bool,
    /// The deliveries after which a failing message becomes a dead letter
    #[arg(long, value_name = "N")]
    max_attempts: Option<u32>,
    /// The wait after each nack, such as 1s,5s,30s; the last one repeats
    #[arg(long, value_name = "DURATIONS", value_delimiter = ',', value_parser = duration)]
    backoff: Option<Vec<String>>,
    /// Lengthen each backoff by up to this share, from 0 to 1
    #[arg(long, value_name = "SHARE", value_parser = finite)]
    jitter: Option<f64>,
    /// Hand out one unfinished message per order key, or else key, at a time, in due order
    #[arg(long)]
    ordered: bool,
    /// Hand out messages whatever their key
    #[arg(long, conflicts_with = "ordered")]
    no_ordered: bool,
    /// Hand out at most this many messages per second
    #[arg(long, value_name = "N", value_parser = finite)]
    rate: Option<f64>,
    /// Remove the rate limit
    #[arg(long, conflicts_with = "rate")]
    no_rate: bool,
    /// Hand out at most this many messages per second for each tenant
    #[arg(long, value_name = "N", value_parser = finite)]
    tenant_rate: Option<f64>,
    /// Remove the tenants' rate limit
    #[arg(long, conflicts_with = "tenant_rate")]
    no_tenant_rate: bool,
    /// Lease at most this many messages of one tenant at a time
    #[arg(long, value_name = "N")]
    tenant_concurrency: Option<u32>,
    /// Remove the limit on a tenant's leases
    #[arg(long, conflicts_with = "tenant_concurrency")]
    no_tenant_concurrency: bool,
    #[command(flatten)]
    webhook: WebhookArgs,
    /// Remove the webhook
    #[arg(long, conflicts_with = "WebhookArgs")]
    no_webhook: bool,
}

#[derive(Args, Clone, Default, PartialEq)]
struct WebhookArgs {
    /// Have the server POST each message here; it must list the host in --webhook-hosts
    #[arg(long, value_name = "URL")]
    webhook: Option<String>,
    /// The signing secret; without one, the server makes it and shows it once
    #[arg(long, value_name = "SECRET")]
    webhook_secret: Option<String>,
    /// How long a webhook request may take
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    webhook_timeout: Option<String>,
    /// Webhook requests at a time
    #[arg(long, value_name = "N")]
    webhook_concurrency: Option<u32>,
    /// A header for every webhook request, also written 'NAME: VALUE'; repeat for more
    // No value parser reads it, since clap quotes what that refuses.
    #[arg(long, value_name = "NAME=VALUE")]
    webhook_header: Vec<String>,
    /// Remove the webhook's other headers
    #[arg(long)]
    no_webhook_headers: bool,
}

impl SettingsArgs {
    /// Points out flags that do not suit the group as it is.
    pub fn check(&self, group: Option<&Group>) -> Result<()> {
        if self.start.is_some() && group.is_some() {
            note("The group exists, so --start has no effect; `laterq group seek` moves it.");
        }
        if self.webhook.webhook_header.iter().any(|text| header(text).is_none()) {
            let cause = "--webhook-header: write it as NAME=VALUE or 'NAME: VALUE'";
            return Err(Exit::BadInput.because(cause));
        }
        let lacks_url =
            self.webhook.webhook.is_none() && group.is_none_or(|it| it.webhook.is_none());
        if lacks_url && self.webhook != WebhookArgs::default() {
            return Err(Exit::BadInput.because("the group has no webhook; pass --webhook URL too"));
        }
        Ok(())
    }

    /// `current`, with the settings that were named.
    pub fn over(self, current: GroupSettings) -> GroupSettings {
        GroupSettings {
            start: self.start.or(current.start),
            tags: self.tags.or(current.tags).filter(|_| !self.all_tags),
            lease: self.lease.or(current.lease),
            max_attempts: self.max_attempts.or(current.max_attempts),
            backoff: self.backoff.or(current.backoff),
            jitter: self.jitter.or(current.jitter),
            ordered: Some(self.ordered || (current.ordered == Some(true) && !self.no_ordered)),
            rate: self.rate.or(current.rate).filter(|_| !self.no_rate),
            tenant_rate: self.tenant_rate.or(current.tenant_rate).filter(|_| !self.no_tenant_rate),
            tenant_concurrency: (self.tenant_concurrency.or(current.tenant_concurrency))
                .filter(|_| !self.no_tenant_concurrency),
            timeout: self.timeout.or(current.timeout).filter(|_| !self.no_timeout),
            webhook: self.webhook.over(current.webhook).filter(|_| !self.no_webhook),
        }
    }
}

impl WebhookArgs {
    fn over(self, current: Option<WebhookSettings>) -> Option<WebhookSettings> {
        if self == Self::default() {
            return current;
        }
        let current = current.unwrap_or_default();
        let mut headers = current.headers.filter(|_| !self.no_webhook_headers).unwrap_or_default();
        let named: Vec<_> = self.webhook_header.iter().filter_map(|text| header(text)).collect();
        headers.retain(|(name, _)| !named.iter().any(|(it, _)| it.eq_ignore_ascii_case(name)));
        headers.extend(named);
        Some(WebhookSettings {
            url: self.webhook.unwrap_or(current.url),
            secret: self.webhook_secret,
            timeout: self.webhook_timeout.or(current.timeout),
            concurrency: self.webhook_concurrency.or(current.concurrency),
            headers: Some(headers),
        })
    }
}

fn header(text: &str) -> Option<(String, String)> {
    let (name, value) = text.split_once([':', '='])?;
    Some((name.to_owned(), value.trim_start().to_owned()))
}

/// JSON writes `NaN` and `inf` as null, which would reset the setting.
fn finite(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|number: &f64| number.is_finite()).ok_or("write a number, such as 0.5")
}
