//! One POST, and what its reply means.

use std::error::Error;
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use async_trait::async_trait;
use laterq_core::{Delivery, Webhook, format_duration};
use laterq_engine::{Engine, webhook_key};
use laterq_relay::{Outcome, Sink};
use reqwest::header::RETRY_AFTER;
use reqwest::{RequestBuilder, Response, Url};
use tokio::time::timeout;

use crate::clients::Clients;
use crate::headers::request_headers;

const MAX_RETRY_AFTER: Duration = Duration::from_hours(24);
const MAX_REPLY_BYTES: usize = 64 << 10;
const MAX_REPLY_TIME: Duration = Duration::from_secs(1);

pub(crate) struct WebhookSink {
    pub engine: Engine,
    pub clients: Arc<Clients>,
    pub topic: String,
    pub webhook: Webhook,
}

#[async_trait]
impl Sink for WebhookSink {
    async fn deliver(&self, delivery: &Delivery) -> Outcome {
        let request = match self.request(delivery) {
            Ok(request) => request,
            Err(outcome) => return outcome,
        };
        let timeout_ms = self.webhook.timeout_ms;
        match timeout(Duration::from_millis(timeout_ms.unsigned_abs()), request.send()).await {
            Ok(Ok(reply)) => {
                let outcome = classify(&reply);
                _ = timeout(MAX_REPLY_TIME, discard_body(reply)).await;
                outcome
            }
            Ok(Err(error)) => {
                Outcome::retry(format!("the request failed: {}", root_cause(&error.without_url())))
            }
            Err(_) => Outcome::retry(format!(
                "no reply within the timeout of {}",
                format_duration(timeout_ms)
            )),
        }
    }
}

impl WebhookSink {
    fn request(&self, delivery: &Delivery) -> Result<RequestBuilder, Outcome> {
        let Webhook { url, secret, .. } = &self.webhook;
        // The server may have been restarted with other hosts since the group was PUT.
        self.engine.check_webhook_url(url).map_err(|error| Outcome::retry(error.detail))?;
        let url =
            Url::parse(url).map_err(|error| Outcome::retry(format!("webhook.url: {error}")))?;
        let key = webhook_key(secret).map_err(|error| Outcome::retry(error.detail))?;
        let client = self.clients.for_url(&url).map_err(|error| {
            Outcome::retry(format!("the request failed to set up TLS: {}", root_cause(error)))
        })?;
        // The receiver compares this with its own clock, so the test clock has no say.
        let unix_seconds = UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
        let headers =
            request_headers(&self.topic, delivery, &key, unix_seconds).ok_or_else(|| {
                Outcome::Reject { error: "the message's headers are too large for HTTP".into() }
            })?;
        Ok(client.post(url).headers(headers).body(delivery.message.content.body.bytes.clone()))
    }
}

/// The error leaves out the reply's body, which may echo the URL or show an internal page.
fn classify(reply: &Response) -> Outcome {
    let status = reply.status();
    if status.is_success() {
        return Outcome::Delivered;
    }
    let note = if status.is_redirection() { "; redirects are not followed" } else { "" };
    let retry_after = reply.headers().get(RETRY_AFTER).and_then(|value| value.to_str().ok());
    Outcome::Retry {
        error: format!("the endpoint answered {status}{note}"),
        delay_ms: retry_after.and_then(|value| retry_after_ms(value, SystemTime::now())),
    }
}

/// A date that has passed counts as no advice, so that a slow clock does not burn the attempts.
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
