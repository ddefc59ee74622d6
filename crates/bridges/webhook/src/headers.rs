//! The headers of a webhook request, its signatures among them.

use data_encoding::BASE64;
use hmac::{Hmac, KeyInit, Mac};
use laterq_core::{BodyKind, Delivery, Message, Millis, Webhook, format_time};
use laterq_engine::webhook_key;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use sha2::Sha256;

const ESCAPED_IN_NAMES: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
/// With its colons, a time reads the same before and after decoding.
const ESCAPED_IN_VALUES: &AsciiSet = &ESCAPED_IN_NAMES.remove(b':');

/// What the requests of one webhook share.
pub(crate) struct Headers {
    fixed: HeaderMap,
    /// Each signs until its time.
    keys: Vec<(Vec<u8>, Millis)>,
}

impl Headers {
    pub fn new(webhook: &Webhook) -> Result<Self, String> {
        let mut fixed = HeaderMap::new();
        for (name, value) in &webhook.headers {
            let (Ok(name), Ok(mut value)) =
                (name.parse::<HeaderName>(), value.parse::<HeaderValue>())
            else {
                return Err(
                    "webhook.headers: one cannot be sent in HTTP; set them again".to_owned()
                );
            };
            value.set_sensitive(true);
            fixed.insert(name, value);
        }
        let secrets =
            [(webhook.secret.clone(), Millis::MAX)].into_iter().chain(webhook.old_secret.clone());
        let keys = secrets.map(|(secret, until)| webhook_key(&secret).map(|key| (key, until)));
        Ok(Self { fixed, keys: keys.collect::<Result<_, _>>().map_err(|error| error.detail)? })
    }

    /// `None` if the message's own headers are more, or their names longer, than HTTP carries.
    pub fn of_request(
        &self,
        topic: &str,
        delivery: &Delivery,
        now: Millis,
        unix_seconds: u64,
    ) -> Option<HeaderMap> {
        let Delivery { message, attempt, .. } = delivery;
        let content = &message.content;
        let mut headers = self.fixed.clone();
        let mut add = |name: &str, value: &str| {
            headers.try_append(name.parse::<HeaderName>().ok()?, value.parse().ok()?).ok()
        };
        let escaped = |value| utf8_percent_encode(value, ESCAPED_IN_VALUES).to_string();

        add("content-type", content_type(content.body.kind))?;
        // Left to itself, the client gives no length for an empty body, and some servers refuse that.
        add("content-length", &content.body.bytes.len().to_string())?;
        add("webhook-id", &message.id)?;
        add("webhook-timestamp", &unix_seconds.to_string())?;
        let keys = self.keys.iter().filter(|&&(_, until)| now < until);
        let signatures = keys.map(|(key, _)| signature(key, message, unix_seconds));
        add("webhook-signature", &signatures.collect::<Option<Vec<_>>>()?.join(" "))?;
        add("laterq-topic", &escaped(topic))?;
        add("laterq-attempt", &attempt.to_string())?;
        add("laterq-due-at", &format_time(message.due_at))?;
        for (name, label) in [
            ("laterq-key", &content.key),
            ("laterq-tag", &content.tag),
            ("laterq-order-key", &content.order_key),
            ("laterq-tenant", &content.tenant),
        ] {
            if let Some(label) = label {
                add(name, &escaped(label))?;
            }
        }
        if content.priority > 0 {
            add("laterq-priority", &content.priority.to_string())?;
        }
        for (name, value) in &content.headers {
            // Tracing libraries look for these by their own names. Unfit values travel escaped only.
            if ["traceparent", "tracestate"].contains(&&**name) && value.is_ascii() {
                add(name, value);
            }
            let name = utf8_percent_encode(name, ESCAPED_IN_NAMES);
            add(&format!("laterq-header-{name}"), &escaped(value))?;
        }
        Some(headers)
    }
}

fn content_type(kind: BodyKind) -> &'static str {
    match kind {
        BodyKind::Text => "text/plain; charset=utf-8",
        BodyKind::Json => "application/json",
        BodyKind::Binary => "application/octet-stream",
    }
}

fn signature(key: &[u8], message: &Message, unix_seconds: u64) -> Option<String> {
    let mut mac = Hmac::<Sha256>::new_from_slice(key).ok()?;
    mac.update(format!("{}.{unix_seconds}.", message.id).as_bytes());
    mac.update(&message.content.body.bytes);
    Some(format!("v1,{}", BASE64.encode(&mac.finalize().into_bytes())))
}
