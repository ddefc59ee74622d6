//! The entries of batch replies, written without serde, which took a fifth of a receive's time.
//!
//! The tests hold them to the types of `laterq_api`, byte for byte.

use laterq_api as api;
use laterq_core::{Change, Delivery, Message, Millis, Published, TimeText, format_duration};

use crate::reply::write;

/// Appends `"name":` after the punctuation given.
macro_rules! name {
    ($out:expr, $before:literal, $name:literal) => {
        $out.extend_from_slice(concat!($before, '"', $name, "\":").as_bytes())
    };
}

/// Writes the entries of one reply. Neighbours mostly share their times, so it keeps the last ones.
#[derive(Default)]
pub(crate) struct Entries {
    created_at: LastTime,
    due_at: LastTime,
    lease_until: LastTime,
}

impl Entries {
    pub fn published(&mut self, out: &mut Vec<u8>, published: &Published) {
        name!(out, "{", "id");
        text(out, &published.id);
        name!(out, ",", "due_at");
        self.due_at.write(out, published.due_at);
        name!(out, ",", "outcome");
        text(out, api::PublishOutcome::from(published.outcome).as_str());
        out.push(b'}');
    }

    pub fn change(&mut self, out: &mut Vec<u8>, change: &Change) {
        name!(out, "{", "id");
        text(out, &change.id);
        key_and_tag(out, change.key.as_deref(), change.tag.as_deref());
        name!(out, ",", "due_at");
        self.due_at.write(out, change.due_at);
        name!(out, ",", "outcome");
        text(out, api::ChangeOutcome::from(change.outcome).as_str());
        out.push(b'}');
    }

    /// All but the body.
    pub fn delivery(&mut self, out: &mut Vec<u8>, topic: &str, delivery: &Delivery) {
        let Message { id, content, created_at, due_at, expires_after_ms } = &delivery.message;
        name!(out, "{", "id");
        text(out, id);
        name!(out, ",", "topic");
        text(out, topic);
        key_and_tag(out, content.key.as_deref(), content.tag.as_deref());
        if let Some(order_key) = &content.order_key {
            name!(out, ",", "order_key");
            text(out, order_key);
        }
        if let Some(tenant) = &content.tenant {
            name!(out, ",", "tenant");
            text(out, tenant);
        }
        if content.priority > 0 {
            name!(out, ",", "priority");
            write(out, &content.priority);
        }
        name!(out, ",", "headers");
        separated(out, *b"{}", &content.headers, |out, (name, value)| {
            text(out, name);
            out.push(b':');
            text(out, value);
        });
        name!(out, ",", "created_at");
        self.created_at.write(out, *created_at);
        name!(out, ",", "due_at");
        self.due_at.write(out, *due_at);
        if let Some(after_ms) = expires_after_ms {
            name!(out, ",", "expires_after");
            text(out, &format_duration(*after_ms));
        }
        name!(out, ",", "attempt");
        write(out, &delivery.attempt);
        name!(out, ",", "receipt");
        text(out, &delivery.receipt);
        name!(out, ",", "lease_until");
        self.lease_until.write(out, delivery.lease_until);
        out.push(b'}');
    }
}

/// Writes `items` between two brackets.
pub(crate) fn separated<T>(
    out: &mut Vec<u8>,
    [open, close]: [u8; 2],
    items: &[T],
    mut write_item: impl FnMut(&mut Vec<u8>, &T),
) {
    out.push(open);
    for (index, item) in items.iter().enumerate() {
        if index > 0 {
            out.push(b',');
        }
        write_item(out, item);
    }
    out.push(close);
}

#[derive(Default)]
struct LastTime(Option<(Millis, TimeText)>);

impl LastTime {
    fn write(&mut self, out: &mut Vec<u8>, at: Millis) {
        self.0.take_if(|(last, _)| *last != at);
        quoted(out, self.0.get_or_insert_with(|| (at, TimeText::new(at))).1.as_bytes());
    }
}

fn key_and_tag(out: &mut Vec<u8>, key: Option<&str>, tag: Option<&str>) {
    let optional = |out: &mut Vec<u8>, value| match value {
        Some(value) => text(out, value),
        None => out.extend_from_slice(b"null"),
    };
    name!(out, ",", "key");
    optional(out, key);
    name!(out, ",", "tag");
    optional(out, tag);
}

#[inline]
fn text(out: &mut Vec<u8>, text: &str) {
    // Without a branch, the compiler checks many bytes at once.
    let is_special = |byte: u8| (byte < b' ') | (byte == b'"') | (byte == b'\\');
    match text.bytes().fold(false, |any, byte| any | is_special(byte)) {
        true => write(out, &text),
        false => quoted(out, text.as_bytes()),
    }
}

#[inline]
fn quoted(out: &mut Vec<u8>, plain: &[u8]) {
    out.push(b'"');
    out.extend_from_slice(plain);
    out.push(b'"');
}

#[cfg(test)]
mod tests {
    use laterq_core::{ChangeOutcome, Content, PublishOutcome};

    use super::*;

    /// With times that repeat and change.
    fn samples() -> impl Iterator<Item = (Option<String>, Millis)> {
        let ascii = (0..=127).map(|byte| format!("a{}z", char::from(byte)));
        let texts = ascii.chain(["".into(), "订单\u{2028}😀".into()]).map(Some).chain([None]);
        texts.zip((0..).map(|index| 1_800_000_000_000 + index / 2 * 999))
    }

    fn assert_same(expected: impl serde::Serialize, write_entry: impl FnOnce(&mut Vec<u8>)) {
        let mut out = Vec::new();
        write_entry(&mut out);
        assert_eq!(String::from_utf8(out).unwrap(), serde_json::to_string(&expected).unwrap());
    }

    #[test]
    fn a_publish_and_a_change_are_written_as_their_api_types() {
        let entries = &mut Entries::default();
        for (key, due_at) in samples() {
            let id = key.clone().unwrap_or_default();
            let published = Published { id: id.clone(), due_at, outcome: PublishOutcome::Kept };
            assert_same(api::Published::from(published.clone()), |out| {
                entries.published(out, &published);
            });
            let tag = key.as_ref().map(|key| key.repeat(2));
            let change = Change { id, key, tag, due_at, outcome: ChangeOutcome::TooLate };
            assert_same(api::Change::from(change.clone()), |out| entries.change(out, &change));
        }
    }

    #[test]
    fn a_delivery_is_written_as_its_api_type() {
        let entries = &mut Entries::default();
        for (key, at) in samples() {
            let pairs = |it: &String| [(it.clone(), it.repeat(3)), ("b".into(), "c".into())];
            let content = Content {
                headers: key.iter().flat_map(pairs).collect(),
                tag: key.as_ref().map(|key| key.repeat(2)),
                order_key: key.as_ref().map(|key| key.repeat(3)),
                tenant: key.as_ref().map(|key| key.repeat(4)),
                priority: (at % 10) as u8,
                key,
                ..Content::default()
            };
            let expires_after_ms = content.key.is_some().then_some(90_500);
            let message = Message {
                id: "m".into(),
                content,
                created_at: at - 7,
                due_at: at,
                expires_after_ms,
            };
            let until = api::Time::from_millis(at + 5);
            let expected =
                api::Delivery::beside_body("t", message.clone(), 12, "r".into(), until).0;
            let delivery =
                Delivery { message, attempt: 12, receipt: "r".into(), lease_until: at + 5 };
            assert_same(expected, |out| entries.delivery(out, "t", &delivery));
        }
    }
}
