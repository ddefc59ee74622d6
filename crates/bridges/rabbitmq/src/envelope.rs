//! What AMQP says of a message beyond its body.
//!
//! Stored as the mark, the routing key as a short string, and the properties as on the wire.

use std::collections::BTreeMap;

use lapin::BasicProperties;
use lapin::protocol::basic::{gen_properties, parse_properties};
use lapin::types::{AMQPValue, ShortString};
use laterq_core::format_time;

pub(crate) const MARK: [u8; 2] = [b'A', 1];
/// Further routing keys.
pub(crate) const CC: &str = "CC";

pub(crate) type Headers = BTreeMap<ShortString, AMQPValue>;

/// The properties that a bridge changes are apart from the rest.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Envelope {
    pub routing_key: ShortString,
    pub headers: Headers,
    pub expiration: Option<ShortString>,
    pub user_id: Option<ShortString>,
    pub others: BasicProperties,
}

impl Envelope {
    pub fn new(routing_key: ShortString, properties: &BasicProperties) -> Self {
        let mut others = BasicProperties::default();
        macro_rules! copy {
            ($($get:ident $set:ident),*) => {$(
                if let Some(value) = properties.$get() {
                    others = others.$set(value.to_owned());
                }
            )*};
        }
        copy!(
            content_type with_content_type, content_encoding with_content_encoding,
            delivery_mode with_delivery_mode, priority with_priority,
            correlation_id with_correlation_id, reply_to with_reply_to, message_id with_message_id,
            timestamp with_timestamp, kind with_type, app_id with_app_id, cluster_id with_cluster_id
        );
        Self {
            routing_key,
            headers: properties.headers().as_ref().map(|it| it.inner().clone()).unwrap_or_default(),
            expiration: properties.expiration().clone(),
            user_id: properties.user_id().clone(),
            others,
        }
    }

    /// `bytes` follow the mark.
    pub fn decode(bytes: &[u8]) -> Option<Self> {
        let (length, rest) = bytes.split_first()?;
        let (key, properties) = rest.split_at_checked((*length).into())?;
        let (_, properties) = parse_properties(properties).ok()?;
        Some(Self::new(str::from_utf8(key).ok()?.into(), &properties))
    }

    /// `None` if it could not be sent: the client refuses a NUL in a name or a property.
    pub fn encode(self) -> Option<Vec<u8>> {
        let (key, properties) = self.into_parts();
        crate::options::check_name(key.as_str()).ok()?;
        let head = [&MARK[..], &[u8::try_from(key.len()).ok()?], key.as_str().as_bytes()].concat();
        append_properties(head, &properties)
    }

    pub fn into_parts(self) -> (ShortString, BasicProperties) {
        let mut properties = self.others.with_headers(self.headers.into());
        if let Some(expiration) = self.expiration {
            properties = properties.with_expiration(expiration);
        }
        if let Some(user_id) = self.user_id {
            properties = properties.with_user_id(user_id);
        }
        (self.routing_key, properties)
    }

    pub fn set(&mut self, header: &str, value: &str) {
        self.headers.insert(header.into(), text(value));
    }

    /// The broker refuses a `user_id` other than the publisher's login.
    pub fn fit_login(&mut self, username: &str) {
        if let Some(user_id) = self.user_id.take_if(|user_id| user_id.as_str() != username) {
            self.set("x-original-user-id", user_id.as_str());
        }
    }
}

pub(crate) fn append_properties(bytes: Vec<u8>, properties: &BasicProperties) -> Option<Vec<u8>> {
    Some(gen_properties(properties)(bytes.into()).ok()?.write)
}

pub(crate) fn text(value: &str) -> AMQPValue {
    AMQPValue::LongString(value.into())
}

pub(crate) fn as_text(value: &AMQPValue) -> Option<String> {
    match value {
        AMQPValue::LongString(text) => String::from_utf8(text.as_bytes().to_vec()).ok(),
        AMQPValue::ByteArray(bytes) => String::from_utf8(bytes.as_slice().to_vec()).ok(),
        AMQPValue::Boolean(flag) => Some(flag.to_string()),
        AMQPValue::ShortShortInt(number) => Some(number.to_string()),
        AMQPValue::ShortShortUInt(number) => Some(number.to_string()),
        AMQPValue::ShortInt(number) => Some(number.to_string()),
        AMQPValue::ShortUInt(number) => Some(number.to_string()),
        AMQPValue::LongInt(number) => Some(number.to_string()),
        AMQPValue::LongUInt(number) => Some(number.to_string()),
        AMQPValue::LongLongInt(number) => Some(number.to_string()),
        AMQPValue::Float(number) => Some(number.to_string()),
        AMQPValue::Double(number) => Some(number.to_string()),
        AMQPValue::Timestamp(seconds) => {
            Some(format_time(i64::try_from(*seconds).ok()?.saturating_mul(1000)))
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn version_1_keeps_its_layout() {
        let stored = b"A\x01\x02rk\x20\x80\0\0\0\x07\x01nI\0\0\0\x07\x02id";
        let envelope = Envelope::decode(&stored[2..]).unwrap();
        assert_eq!(envelope.routing_key.as_str(), "rk");
        assert_eq!(envelope.headers["n"], AMQPValue::LongInt(7));
        assert_eq!(envelope.others, BasicProperties::default().with_message_id("id".into()));
        assert_eq!(envelope.encode().unwrap(), stored);
        assert!((2..stored.len()).all(|end| Envelope::decode(&stored[2..end]).is_none()));
    }
}
