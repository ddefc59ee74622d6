//! Frames: a length, the header's format and length, the header, and a body.

use std::collections::BTreeMap;
use std::str::FromStr;

use bytes::{Buf, BufMut, Bytes};
use laterq_core::excerpt;
use serde::Deserialize;
use serde::de::{DeserializeOwned, Deserializer, Visitor};
use serde_json::{Value, json};

use super::{properties, take, take_text};
use crate::refusal::{Refusal, Result};
use crate::status;

/// Several times the largest properties, escaped as JSON.
const MAX_HEAD_BYTES: usize = 512 << 10;
const MAX_FIELDS: usize = 128;
/// Of a heartbeat or a lock, parts of which stay in memory.
pub(crate) const MAX_JSON_BODY_BYTES: usize = 1 << 20;
const IS_REPLY: i32 = 1;
const IS_ONE_WAY: i32 = 2;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Format {
    #[default]
    Json = 0,
    /// Clients call it `ROCKETMQ`.
    Binary = 1,
}

/// What the first eight bytes of a frame say.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Sizes {
    pub format: Format,
    pub head: usize,
    pub body: usize,
}

impl Sizes {
    /// `None` if they are not a frame's. No HTTP request passes, so no web page can reach the port.
    pub fn decode(prefix: u64) -> Option<Self> {
        let format = match (prefix >> 24) as u8 {
            0 => Format::Json,
            1 => Format::Binary,
            _ => return None,
        };
        let (rest, head) = ((prefix >> 32) as usize, (prefix & 0xff_ffff) as usize);
        let body = rest.checked_sub(4 + head)?;
        (head <= MAX_HEAD_BYTES).then_some(Self { format, head, body })
    }
}

/// A header without its remark and fields: all that it takes to answer.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Head {
    pub format: Format,
    pub code: i32,
    pub version: i32,
    opaque: i32,
    flag: i32,
}

impl Head {
    pub fn is_reply(&self) -> bool {
        self.flag & IS_REPLY != 0
    }

    pub fn is_one_way(&self) -> bool {
        self.flag & IS_ONE_WAY != 0
    }

    /// The frame of a reply to this request, up to the reply's body.
    pub fn answer(self, reply: &Reply) -> Vec<u8> {
        Self { code: reply.status, flag: IS_REPLY, ..self }.encode(reply)
    }

    /// The frame of a one-way request to the client that sent this one, up to its body.
    pub fn notify(self, code: i32, content: &Reply) -> Vec<u8> {
        Self { code, flag: IS_ONE_WAY, ..self }.encode(content)
    }

    fn encode(self, content: &Reply) -> Vec<u8> {
        let head = match self.format {
            Format::Json => self.encode_json(content),
            Format::Binary => self.encode_binary(content),
        };
        let mut frame = Vec::with_capacity(8 + head.len());
        frame.put_u32((4 + head.len() + content.body.len()) as u32);
        frame.put_u32((self.format as u32) << 24 | head.len() as u32);
        frame.extend(head);
        frame
    }

    fn encode_json(self, content: &Reply) -> Vec<u8> {
        let fields: BTreeMap<_, _> = content.fields.iter().map(|(name, it)| (name, it)).collect();
        let head = json!({
            "code": self.code,
            "language": "JAVA",
            "version": self.version,
            "opaque": self.opaque,
            "flag": self.flag,
            "remark": content.remark,
            "extFields": fields,
        });
        head.to_string().into_bytes()
    }

    fn encode_binary(self, content: &Reply) -> Vec<u8> {
        const JAVA: u8 = 0;
        let mut fields = Vec::new();
        for (name, value) in &content.fields {
            fields.put_u16(name.len() as u16);
            fields.put(name.as_bytes());
            fields.put_u32(value.len() as u32);
            fields.put(value.as_bytes());
        }
        let mut head = Vec::new();
        head.put_i16(self.code as i16);
        head.put_u8(JAVA);
        head.put_i16(self.version as i16);
        head.put_i32(self.opaque);
        head.put_i32(self.flag);
        for part in [content.remark.as_deref().unwrap_or_default().as_bytes(), &fields] {
            head.put_u32(part.len() as u32);
            head.put(part);
        }
        head
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct Request {
    pub head: Head,
    /// In the order in which a signature covers them.
    pub fields: BTreeMap<String, String>,
    pub body: Bytes,
}

impl Request {
    /// Reads a header. The body is left empty.
    pub fn decode(format: Format, head: Bytes) -> Option<Self> {
        match format {
            Format::Json => Self::decode_json(&head),
            Format::Binary => Self::decode_binary(head),
        }
    }

    pub fn optional_text(&self, name: &str) -> Option<&str> {
        self.fields.get(name).map(String::as_str)
    }

    pub fn text(&self, name: &str) -> Result<&str> {
        self.optional_text(name).ok_or_else(|| missing(name))
    }

    pub fn optional_number<T: FromStr>(&self, name: &str) -> Result<Option<T>> {
        let parse = |text: &str| {
            let detail = || format!("{name}: {} is not a number in its range", excerpt(text));
            text.parse().map_err(|_| Refusal::invalid(detail()))
        };
        self.optional_text(name).map(parse).transpose()
    }

    pub fn number<T: FromStr>(&self, name: &str) -> Result<T> {
        self.optional_number(name)?.ok_or_else(|| missing(name))
    }

    pub fn json_body<T: DeserializeOwned>(&self) -> Result<T> {
        if self.body.len() > MAX_JSON_BODY_BYTES {
            return Err(Refusal::invalid(format!(
                "body: is larger than {MAX_JSON_BODY_BYTES} bytes; spread the consumers over several clients"
            )));
        }
        serde_json::from_slice(&self.body)
            .map_err(|cause| Refusal::invalid(format!("body: {:.200}", cause.to_string())))
    }

    fn decode_json(head: &[u8]) -> Option<Self> {
        let JsonHead { code, version, opaque, flag, fields } = serde_json::from_slice(head).ok()?;
        let head = Head { format: Format::Json, code, version, opaque, flag };
        Some(Self { head, fields: fields.unwrap_or_default().0, body: Bytes::new() })
    }

    fn decode_binary(mut input: Bytes) -> Option<Self> {
        let code = input.try_get_i16().ok()?.into();
        let _language = input.try_get_u8().ok()?;
        let version = input.try_get_i16().ok()?.into();
        let (opaque, flag) = (input.try_get_i32().ok()?, input.try_get_i32().ok()?);
        let length = input.try_get_u32().ok()?;
        let _remark = take(&mut input, length as usize)?;
        let length = input.try_get_u32().ok()?;
        let mut input = take(&mut input, length as usize)?;
        let mut fields = BTreeMap::new();
        while !input.is_empty() && fields.len() <= MAX_FIELDS {
            let length = input.try_get_u16().ok()?;
            let name = take_text(&mut input, length.into())?;
            let length = input.try_get_u32().ok()?;
            fields.insert(name, take_text(&mut input, length as usize)?);
        }
        let head = Head { format: Format::Binary, code, version, opaque, flag };
        (fields.len() <= MAX_FIELDS).then_some(Self { head, fields, body: Bytes::new() })
    }
}

#[derive(Debug, Default)]
pub(crate) struct Reply {
    pub status: i32,
    pub remark: Option<String>,
    pub fields: Vec<(&'static str, String)>,
    pub body: Bytes,
}

impl Reply {
    pub fn ok() -> Self {
        Self { status: status::SUCCESS, ..Self::default() }
    }

    pub fn json(body: &Value) -> Self {
        Self { body: body.to_string().into(), ..Self::ok() }
    }

    /// The confirmation of a send.
    pub fn sent(ids: String, queue: i32, offset: i64) -> Self {
        let reply =
            Self::ok().with("msgId", ids).with("queueId", queue).with("queueOffset", offset);
        properties::TRACING.into_iter().fold(reply, |reply, (name, value)| reply.with(name, value))
    }

    pub fn with(mut self, name: &'static str, value: impl ToString) -> Self {
        self.fields.push((name, value.to_string()));
        self
    }
}

impl From<Refusal> for Reply {
    fn from(Refusal { status, detail }: Refusal) -> Self {
        Self { status, remark: Some(detail), ..Self::default() }
    }
}

fn missing(name: &str) -> Refusal {
    Refusal::invalid(format!("{name}: is missing from the request's header"))
}

#[derive(Deserialize)]
struct JsonHead {
    code: i32,
    #[serde(default)]
    version: i32,
    #[serde(default)]
    opaque: i32,
    #[serde(default)]
    flag: i32,
    #[serde(rename = "extFields")]
    fields: Option<JsonFields>,
}

/// Read one by one, so that a header of tiny fields cannot take many times its size in memory.
#[derive(Default)]
struct JsonFields(BTreeMap<String, String>);

impl<'de> Deserialize<'de> for JsonFields {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

impl<'de> Visitor<'de> for JsonFields {
    type Value = Self;

    fn expecting(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "at most {MAX_FIELDS} fields")
    }

    fn visit_map<A: serde::de::MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some((name, value)) = map.next_entry::<_, &serde_json::value::RawValue>()? {
            // RocketMQ reads an unquoted number as its text.
            let text = match value.get() {
                "null" => continue,
                quoted if quoted.starts_with('"') => {
                    serde_json::from_str(quoted).map_err(serde::de::Error::custom)?
                }
                bare => bare.to_owned(),
            };
            self.0.insert(name, text);
            if self.0.len() > MAX_FIELDS {
                return Err(serde::de::Error::invalid_length(self.0.len(), &self));
            }
        }
        Ok(self)
    }
}
