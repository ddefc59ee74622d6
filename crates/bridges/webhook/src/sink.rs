//! One POST, and what its reply means.

use std::error::Error;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use async_trait::async_trait;
use laterq_core::{Delivery, GroupSettings};
use laterq_engine::Engine;
use laterq_relay::{Outcome, Sink};
use reqwest::header::RETRY_AFTER;
use reqwest::{Client, RequestBuilder, Response, StatusCode, Url};
use tokio::time::timeout;

use crate::clients::Clients;
use crate::headers::Headers;
use crate::plan::{GroupName, Plan};

const MAX_RETRY_AFTER: Duration = Duration::from_hours(24);
const MAX_REPLY_BYTES: usize = 64 << 10;
const MAX_REPLY_TIME: Duration = Duration::from_secs(1);
const GONE: &str = "the webhook's endpoint answered 410 Gone";

/// How soon the relays follow a change of `webhook_hosts`.
pub(crate) const HOSTS_WATCH: Duration = Duration::from_secs(1);

pub(crate) struct WebhookSink {
    engine: Engine,
    name: GroupName,
    plan: Plan,
    client: Client,
    url: Url,
    headers: Headers,
    patience: (Duration, String),
}

#[async_trait]
impl Sink for WebhookSink {
    async fn deliver(&self, delivery: &Delivery) -> Outcome {
        // A reload has removed the host, and this relay is about to be stopped.
        if let Err(error) = self.engine.check_webhook_url(&self.plan.webhook.url) {
            return Outcome::postpone(error.detail, HOSTS_WATCH.as_millis() as i64);
        }
        let Some(request) = self.request(delivery) else {
            return Outcome::Reject {
                error: "the message's headers are too large for HTTP".into(),
            };
        };
        let (wait, no_reply) = &self.patience;
        match timeout(*wait, request.send()).await {
            Ok(Ok(reply)) => {
                let outcome = match reply.status() {
                    status if status.is_success() => Outcome::Delivered,
                    StatusCode::GONE => self.pause(delivery).await,
                    _ => failure(&reply, self.plan.backoff_ms(delivery)),
                };
                _ = timeout(MAX_REPLY_TIME, discard_body(reply)).await;
                outcome
            }
            Ok(Err(error)) => {
                Outcome::retry(format!("the request failed: {}", root_cause(&error.without_url())))
            }
            Err(_) => Outcome::retry(no_reply),
        }
    }
}

impl WebhookSink {
    /// `Err` says why this node cannot call the endpoint.
    pub fn new(
        engine: &Engine,
        clients: &Clients,
        name: GroupName,
        plan: Plan,
    ) -> Result<Self, String> {
        let url = &plan.webhook.url;
        engine.check_webhook_url(url).map_err(|error| error.detail)?;
        let url = Url::parse(url).map_err(|error| format!("webhook.url: {error}"))?;
        let (headers, patience) = (Headers::new(&plan.webhook)?, plan.patience());
        let client = clients.for_url(&url).cloned();
        let client = client.map_err(|error| format!("cannot set up TLS: {}", root_cause(error)))?;
        Ok(Self { engine: engine.clone(), name, plan, client, url, headers, patience })
    }

    fn request(&self, delivery: &Delivery) -> Option<RequestBuilder> {
        // The receiver compares this with its own clock, so the test clock has no say.
        let unix_seconds = UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
        let now = self.engine.now().millis();
        let headers = self.headers.of_request(&self.name.topic, delivery, now, unix_seconds)?;
        let body = delivery.message.content.body.bytes.clone();
        Some(self.client.post(self.url.clone()).headers(headers).body(body))
    }

    /// The message goes back with no attempt spent: to the paused group, or else after the backoff.
    async fn pause(&self, delivery: &Delivery) -> Outcome {
        let GroupName { topic, group } = &self.name;
        let has_this_url = |settings: &GroupSettings| {
            settings.webhook.as_ref().is_some_and(|it| it.url == self.plan.webhook.url)
        };
        let paused =
            async { self.engine.own_group(topic, group)?.pause_because(GONE, has_this_url).await };
        let is_paused = paused.await.unwrap_or_else(|error| {
            tracing::warn!(%topic, %group, %error, "a group whose endpoint is gone cannot be paused");
            false
        });
        Outcome::postpone(GONE, if is_paused { 0 } else { self.plan.backoff_ms(delivery) })
    }
}

/// The error leaves out the reply's body, which may echo the URL or show an internal page.
fn failure(reply: &Response, backoff_ms: i64) -> Outcome {
    let status = reply.status();
    let note = if status.is_redirection() { "; redirects are not followed" } else { "" };
    let retry_after = reply.headers().get(RETRY_AFTER).and_then(|value| value.to_str().ok());
    let asked_ms = retry_after.and_then(|value| retry_after_ms(value, SystemTime::now()));
    Outcome::Retry {
        error: format!("the endpoint answered {status}{note}"),
        delay_ms: asked_ms.map(|asked_ms| asked_ms.max(backoff_ms)),
        spends_attempt: true,
    }
}

/// A date that has passed counts as no advice.
fn retry_after_ms(value: &str, now: SystemTime) -> Option<i64> {
    let wait = if !value.is_empty() && value.bytes().all(|byte| byte.is_ascii_digit()) {
        value.parse().map_or(Duration::MAX, Duration::from_secs)
    } else {
        httpdate::parse_http_date(value).ok()?.duration_since(now).ok()?
    };
    Some(wait.min(MAX_RETRY_AFTER).as_micros().div_ceil(1000) as i64)
}

/// A reply that is read to its end leaves the connection fit for the next request.
async fn discard_body(mut reply: Response) {
    let mut read_bytes = 0;
    while read_bytes <= MAX_REPLY_BYTES
        && let Ok(Some(chunk)) = reply.chunk().await
    {
        read_bytes += chunk.len();
    }
}

fn root_cause(error: &dyn Error) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retry_after_is_seconds_or_a_date_and_at_most_a_day() {
        let now = httpdate::parse_http_date("Tue, 05 Jan 2027 10:00:00 GMT").unwrap();
        for (value, expected_ms) in [
            ("0", Some(0)),
            ("120", Some(120_000)),
            ("99999999999999999999999", Some(86_400_000)),
            ("Tue, 05 Jan 2027 10:00:07 GMT", Some(7_000)),
            ("Fri, 31 Dec 9999 23:59:59 GMT", Some(86_400_000)),
            ("Tue, 05 Jan 2027 09:00:00 GMT", None),
            ("-5", None),
            ("soon", None),
            ("", None),
        ] {
            assert_eq!(retry_after_ms(value, now), expected_ms, "{value}");
        }
    }

    #[test]
    fn a_mutated_retry_after_is_ignored_or_within_bounds() {
        let samples = [
            "120",
            "Tue, 05 Jan 2027 10:00:07 GMT",
            "Tuesday, 05-Jan-27 10:00:07 GMT",
            "Tue Jan  5 10:00:07 2027",
        ];
        laterq_fuzz::fuzz(20_000, |mutator| {
            let sample = mutator.pick(&samples);
            let value = mutator.text(sample);
            let delay_ms = retry_after_ms(&value, UNIX_EPOCH).unwrap_or(0);
            assert!((0..=86_400_000).contains(&delay_ms), "{value:?}");
        });
    }
}
