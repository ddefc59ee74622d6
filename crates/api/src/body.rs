//! A body in the model, and its two fields in JSON.

use data_encoding::{BASE64, BASE64_NOPAD};
use laterq_core::{Body, BodyKind, Error, Result};
use serde_json::value::{RawValue, to_raw_value};

/// Reads the fields `body` and `body_base64`. With neither, the body is the empty text.
pub fn decode_body(body: Option<Box<RawValue>>, body_base64: Option<&str>) -> Result<Body> {
    match (body, body_base64) {
        (None, None) => Ok(Body::default()),
        (Some(json), None) => decode_json(json),
        (None, Some(base64)) => decode_base64(base64),
        // Serializers that write every field send this `null` beside the bytes.
        (Some(json), Some(base64)) if json.get() == "null" => decode_base64(base64),
        (Some(_), Some(_)) => {
            Err(Error::invalid("body_base64: cannot stand beside `body`; send one of the two"))
        }
    }
}

/// Gives the fields `body` and `body_base64`, of which one is set.
pub fn encode_body(body: &Body) -> (Option<Box<RawValue>>, Option<String>) {
    let json = match (body.kind, str::from_utf8(&body.bytes)) {
        (BodyKind::Text, Ok(text)) => to_raw_value(text).ok(),
        (BodyKind::Json, Ok(json)) => RawValue::from_string(json.to_owned()).ok(),
        _ => None,
    };
    let base64 = json.is_none().then(|| BASE64.encode(&body.bytes));
    (json, base64)
}

fn decode_json(json: Box<RawValue>) -> Result<Body> {
    if !json.get().starts_with('"') {
        let json = Box::<str>::from(json).into_boxed_bytes();
        return Ok(Body { kind: BodyKind::Json, bytes: json.into() });
    }
    let quoted = json.get();
    if !quoted.contains('\\') {
        return Ok(Body::text(&quoted[1..quoted.len() - 1]));
    }
    serde_json::from_str::<String>(quoted).map(Body::text).map_err(|_| {
        Error::invalid("body: the text has half a surrogate pair; send bytes as `body_base64`")
    })
}

fn decode_base64(base64: &str) -> Result<Body> {
    let bytes = BASE64_NOPAD.decode(base64.trim_end_matches('=').as_bytes()).map_err(|cause| {
        Error::invalid(format!("body_base64: {cause}; write standard Base64 on one line"))
    })?;
    Ok(Body { kind: BodyKind::Binary, bytes: bytes.into() })
}

/// Declares a struct with the fields that make up a message's content, followed by its own.
macro_rules! with_content {
    ($(#[$attribute:meta])* pub struct $name:ident { $($fields:tt)* }) => {
        $(#[$attribute])*
        pub struct $name {
            /// Any JSON value. A string is text; any other value is kept byte for byte.
            #[serde(default, deserialize_with = "crate::read::present")]
            #[serde(skip_serializing_if = "Option::is_none")]
            #[schema(value_type = Value, required = false)]
            pub body: Option<Box<serde_json::value::RawValue>>,
            /// Bytes, instead of `body`.
            #[serde(skip_serializing_if = "Option::is_none")]
            pub body_base64: Option<String>,
            /// The business key, such as an order number. Not unique.
            #[serde(skip_serializing_if = "Option::is_none")]
            pub key: Option<String>,
            /// A label that groups filter on.
            #[serde(skip_serializing_if = "Option::is_none")]
            pub tag: Option<String>,
            /// What an ordered group orders by, instead of `key`.
            #[serde(skip_serializing_if = "Option::is_none")]
            pub order_key: Option<String>,
            /// Whose work this is. A group serves tenants in turn.
            #[serde(skip_serializing_if = "Option::is_none")]
            pub tenant: Option<String>,
            /// 0 by default. Among due messages, a higher one goes first.
            #[schema(maximum = 9)]
            #[serde(skip_serializing_if = "Option::is_none")]
            pub priority: Option<u8>,
            #[serde(default, with = "crate::read::pairs", skip_serializing_if = "Vec::is_empty")]
            #[schema(value_type = Option<std::collections::BTreeMap<String, String>>)]
            pub headers: Vec<(String, String)>,
            $($fields)*
        }

        impl $name {
            /// Moves out the fields that make up the content.
            #[doc(hidden)]
            pub fn take_content(&mut self) -> laterq_core::Result<laterq_core::Content> {
                Ok(laterq_core::Content {
                    body: crate::decode_body(self.body.take(), self.body_base64.take().as_deref())?,
                    key: self.key.take(),
                    tag: self.tag.take(),
                    order_key: self.order_key.take(),
                    tenant: self.tenant.take(),
                    priority: self.priority.take().unwrap_or(0),
                    headers: std::mem::take(&mut self.headers),
                    ..Default::default()
                })
            }
        }
    };
}

pub(crate) use with_content;
