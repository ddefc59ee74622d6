//! A message's content, and the encoding of its *extras*.
//!
//! The extras are everything but the key, the tag and the body's bytes. They tell their own length,
//! so the body can follow them, and a script can drop it without reading a field.
//!
//! | Form | Bytes |
//! |---|---|
//! | Short, without a field | 128 plus the number of the body's kind |
//! | Long | 1, the number of the body's kind, the length of the fields (4 bytes, big-endian), the fields |
//!
//! A field is a letter, a LEB128 length and that many bytes. A letter is never given a new meaning.
//! A reader skips those it does not know, so that nodes of two releases can share a store.

use bytes::{BufMut, Bytes};
use serde::{Deserialize, Serialize};

use crate::{Code, Error, Result, code};

/// The first byte of the long form.
pub const EXTRAS_LONG: u8 = 1;
/// The short form of a text.
pub const EXTRAS_SHORT: u8 = 128;
pub const EXTRAS_HEADER_NAME: u8 = b'n';
/// It follows its name.
pub const EXTRAS_HEADER_VALUE: u8 = b'v';
/// These three come first, in this order, so that a script can stop at any other letter.
pub const EXTRAS_PRIORITY: u8 = b'p';
pub const EXTRAS_TENANT: u8 = b't';
pub const EXTRAS_ORDER_KEY: u8 = b'o';
const EXTRAS_PUBLISHER: u8 = b'b';
const EXTRAS_ENVELOPE: u8 = b'e';

/// What a producer sends and a consumer gets back unchanged.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Content {
    pub key: Option<String>,
    pub tag: Option<String>,
    pub order_key: Option<String>,
    pub tenant: Option<String>,
    /// Up to [`MAX_PRIORITY`](crate::MAX_PRIORITY).
    pub priority: u8,
    /// The name of the token that published it, for its history.
    pub publisher: Option<String>,
    pub headers: Vec<(String, String)>,
    pub body: Body,
    /// What a protocol or a bridge keeps beyond the model, such as typed headers.
    pub envelope: Bytes,
}

/// No store parses a body.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Body {
    pub kind: BodyKind,
    pub bytes: Bytes,
}

impl Body {
    pub fn text(text: impl Into<String>) -> Self {
        Self { kind: BodyKind::Text, bytes: text.into().into() }
    }
}

code! {
    #[derive(Default, Serialize, Deserialize)]
    #[serde(rename_all = "snake_case")]
    pub enum BodyKind {
        /// UTF-8, without quotes or escapes.
        #[default]
        Text = "text",
        /// One JSON value other than a string, byte for byte.
        Json = "json",
        Binary = "binary",
    }
}

impl Content {
    /// What an ordered group orders it by.
    pub fn ordering_key(&self) -> Option<&str> {
        self.order_key.as_deref().or(self.key.as_deref())
    }

    /// The bytes that count towards the `room` of a page or a receive.
    pub fn size(&self) -> usize {
        let labels = self.key.iter().chain(&self.tag).map(String::len);
        let mut size = self.body.bytes.len() + labels.sum::<usize>();
        self.each_field(|_, field| size += field.len());
        size
    }

    /// Whether the extras hold more than the body's kind.
    pub fn has_extras(&self) -> bool {
        self.fields_length() > 0
    }

    pub fn write_extras(&self, out: &mut impl BufMut) {
        let (kind, length) = (self.body.kind.number(), self.fields_length());
        if length == 0 {
            return out.put_u8(EXTRAS_SHORT + kind);
        }
        out.put_slice(&[EXTRAS_LONG, kind]);
        out.put_u32(length as u32);
        self.each_field(|letter, field| {
            out.put_u8(letter);
            let mut length = field.len();
            while length > 0x7F {
                out.put_u8(0x80 | length as u8);
                length >>= 7;
            }
            out.put_u8(length as u8);
            out.put_slice(field);
        });
    }

    /// Fills in a content that has no extras yet from the start of `stored`, and returns the rest.
    pub fn read_extras<'a>(&mut self, stored: &'a [u8]) -> Result<&'a [u8]> {
        self.take_extras(stored).ok_or_else(|| {
            Error::unavailable(match stored.first() {
                Some(&form) if (EXTRAS_LONG + 1..EXTRAS_SHORT).contains(&form) => {
                    "a stored message has a format that this laterq does not read; upgrade laterq"
                }
                _ => "a stored message is damaged",
            })
        })
    }

    /// Writes the *payload*: the extras, and then the body.
    pub fn write_payload(&self, out: &mut impl BufMut) {
        self.write_extras(out);
        out.put_slice(&self.body.bytes);
    }

    /// The body shares the memory of `payload`.
    pub fn read_payload(key: Option<String>, tag: Option<String>, payload: Bytes) -> Result<Self> {
        let mut content = Self { key, tag, ..Self::default() };
        content.body.bytes = payload.slice_ref(content.read_extras(&payload)?);
        Ok(content)
    }

    /// A new field needs a line here and one in `set_field`. One at its default is left out.
    fn each_field(&self, mut visit: impl FnMut(u8, &[u8])) {
        let Self {
            key: _,
            tag: _,
            body: _,
            order_key,
            tenant,
            priority,
            publisher,
            headers,
            envelope,
        } = self;
        if *priority > 0 {
            visit(EXTRAS_PRIORITY, &[*priority]);
        }
        for (letter, text) in
            [(EXTRAS_TENANT, tenant), (EXTRAS_ORDER_KEY, order_key), (EXTRAS_PUBLISHER, publisher)]
        {
            text.iter().for_each(|text| visit(letter, text.as_bytes()));
        }
        if !envelope.is_empty() {
            visit(EXTRAS_ENVELOPE, envelope);
        }
        for (name, value) in headers {
            visit(EXTRAS_HEADER_NAME, name.as_bytes());
            visit(EXTRAS_HEADER_VALUE, value.as_bytes());
        }
    }

    fn set_field(&mut self, letter: u8, field: &[u8]) -> Option<()> {
        let text = || str::from_utf8(field).ok().map(str::to_owned);
        match letter {
            EXTRAS_PRIORITY => self.priority = *field.first()?,
            EXTRAS_TENANT => self.tenant = Some(text()?),
            EXTRAS_ORDER_KEY => self.order_key = Some(text()?),
            EXTRAS_PUBLISHER => self.publisher = Some(text()?),
            EXTRAS_ENVELOPE => self.envelope = Bytes::copy_from_slice(field),
            EXTRAS_HEADER_NAME => self.headers.push((text()?, String::new())),
            EXTRAS_HEADER_VALUE => self.headers.last_mut()?.1 = text()?,
            _ => {}
        }
        Some(())
    }

    fn fields_length(&self) -> usize {
        let mut length = 0;
        self.each_field(|_, field| {
            length += 2 + field.len().max(1).ilog2() as usize / 7 + field.len()
        });
        length
    }

    /// No stored length is trusted further than the bytes that are there.
    fn take_extras<'a>(&mut self, stored: &'a [u8]) -> Option<&'a [u8]> {
        let (kind, (mut fields, rest)) = match *stored {
            [EXTRAS_LONG, kind, a, b, c, d, ref rest @ ..] => {
                (kind, rest.split_at_checked(u32::from_be_bytes([a, b, c, d]) as usize)?)
            }
            [form, ref rest @ ..] => (form.checked_sub(EXTRAS_SHORT)?, rest.split_at(0)),
            [] => return None,
        };
        self.body.kind = BodyKind::from_number(kind)?;
        while let Some(&letter) = fields.split_off_first() {
            let last = fields.iter().take(4).position(|byte| byte & 0x80 == 0)?;
            let digits = fields.split_off(..=last)?.iter();
            let length = digits.rfold(0, |length, digit| length << 7 | usize::from(digit & 0x7F));
            self.set_field(letter, fields.split_off(..length)?)?;
        }
        Some(rest)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn full() -> Content {
        let lengths = [0, 1, 127, 128, 16_383, 16_384];
        Content {
            headers: lengths.map(|length| ("订\0".into(), "x".repeat(length))).into(),
            body: Body { kind: BodyKind::Binary, bytes: vec![0, 255].into() },
            envelope: vec![b'K'; 128].into(),
            order_key: Some("A-1001".into()),
            tenant: Some("店".into()),
            priority: 9,
            publisher: Some("shop".into()),
            ..Content::default()
        }
    }

    fn written(content: &Content) -> Vec<u8> {
        let mut payload = Vec::new();
        content.write_payload(&mut payload);
        payload
    }

    fn read(payload: &[u8]) -> Result<Content> {
        Content::read_payload(None, None, Bytes::copy_from_slice(payload))
    }

    #[test]
    fn content_comes_back_unchanged() {
        for content in [Content::default(), full()] {
            assert_eq!(read(&written(&content)), Ok(content));
        }
    }

    #[test]
    fn a_plain_message_costs_one_byte() {
        let body = Body { kind: BodyKind::Json, bytes: "7".into() };
        let content = Content { key: Some("K".into()), body, ..Content::default() };
        assert_eq!((written(&content), content.has_extras()), (b"\x817".into(), false));
    }

    #[test]
    fn released_payloads_keep_their_bytes() {
        let plain = Content { body: Body::text("hi"), ..Content::default() };
        assert_eq!(read(b"\x01\0\0\0\0\0hi"), Ok(plain.clone()));
        let headers = vec![("n".into(), "v".into())];
        let content = Content { headers, envelope: "E".into(), ..plain };
        assert_eq!(written(&content), b"\x01\0\0\0\0\x09e\x01En\x01nv\x01vhi");
    }

    #[test]
    fn a_field_of_a_later_release_is_skipped() {
        let content = read(b"\x01\0\0\0\0\x07?\x02xye\x01Ehi").unwrap();
        assert_eq!((content.envelope, content.body), ("E".into(), Body::text("hi")));
    }

    #[test]
    fn damage_and_a_later_form_are_errors() {
        let stored = written(&full());
        for length in 0..stored.len() - 2 {
            assert!(Content::default().read_extras(&stored[..length]).is_err());
        }
        for damaged in [
            &b"\x83"[..],
            b"\x01\x03\0\0\0\0",
            b"\x01\0\xff\xff\xff\xff",
            b"\x01\0\0\0\0\x02v\0",
            b"\x01\0\0\0\0\x03n\x01\xff",
            b"\x01\0\0\0\0\x02e\x05after",
            b"\x01\0\0\0\0\x06e\x80\x80\x80\x80\0",
        ] {
            assert!(read(damaged).unwrap_err().detail.contains("damaged"), "{damaged:?}");
        }
        assert!(read(&[2]).unwrap_err().detail.contains("upgrade"));
    }
}
