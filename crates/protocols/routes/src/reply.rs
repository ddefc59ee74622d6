//! Writing replies.

use data_encoding::BASE64;
use http::StatusCode;
use http::header::{CONTENT_TYPE, ETAG, HeaderValue, RETRY_AFTER, WWW_AUTHENTICATE};
use laterq_api::Problem;
use laterq_core::{
    Body, BodyKind, ChangeReport, Delivery, Error, ErrorKind, Message, Published, Result,
};
use laterq_engine::{Charge, Engine, no_room_for_reply};
use serde::Serialize;

use crate::archive::Archive;
use crate::batch_entries::{Entries, separated};

pub type Response = http::Response<Payload>;

pub enum Payload {
    /// It has a `charge` if its route has made room for it already.
    Whole {
        bytes: Vec<u8>,
        charge: Option<Charge>,
    },
    Archive(Box<Archive>),
}

pub(crate) const JSON: &str = "application/json";
pub(crate) const PROBLEM_JSON: &str = "application/problem+json";

/// About what one entry of a reply takes, apart from a message's body and headers.
const ENTRY_BYTES: usize = 128;
const MESSAGE_BYTES: usize = 384;

pub fn ok(value: &impl Serialize) -> Response {
    let mut out = Vec::with_capacity(3 * ENTRY_BYTES);
    write(&mut out, value);
    bytes(StatusCode::OK, HeaderValue::from_static(JSON), out)
}

/// `value`, with the `ETag` of the settings that it shows.
pub(crate) fn with_etag(value: &impl Serialize, etag: String) -> Response {
    let mut response = ok(value);
    response.headers_mut().extend(HeaderValue::try_from(etag).map(|it| (ETAG, it)));
    response
}

pub(crate) fn published_one(published: &Published) -> Response {
    let mut out = Vec::with_capacity(ENTRY_BYTES);
    Entries::default().published(&mut out, published);
    bytes(StatusCode::CREATED, HeaderValue::from_static(JSON), out)
}

pub(crate) fn published(published: &[Published]) -> Response {
    let (mut out, mut entries) =
        (Vec::with_capacity(published.len() * ENTRY_BYTES), Entries::default());
    separated(&mut out, *b"[]", published, |out, it| entries.published(out, it));
    bytes(StatusCode::CREATED, HeaderValue::from_static(JSON), out)
}

/// `changed` names the count of messages that were changed.
pub(crate) fn changes(changed: &str, report: &ChangeReport) -> Response {
    let head =
        format!(r#"{{"{changed}":{},"too_late":{},"messages":"#, report.changed, report.too_late);
    let (mut out, mut entries) = (head.into_bytes(), Entries::default());
    out.reserve((report.messages.len() + 1) * ENTRY_BYTES);
    separated(&mut out, *b"[]", &report.messages, |out, it| entries.change(out, it));
    out.push(b'}');
    bytes(StatusCode::OK, HeaderValue::from_static(JSON), out)
}

pub(crate) fn deleted((): ()) -> Response {
    empty(StatusCode::NO_CONTENT)
}

fn empty(status: StatusCode) -> Response {
    let mut response = Response::new(Payload::Whole { bytes: Vec::new(), charge: None });
    *response.status_mut() = status;
    response
}

pub fn bytes(status: StatusCode, content_type: HeaderValue, body: impl Into<Vec<u8>>) -> Response {
    let mut response = empty(status).map(|_| Payload::Whole { bytes: body.into(), charge: None });
    response.headers_mut().insert(CONTENT_TYPE, content_type);
    response
}

pub(crate) fn archive(archive: Archive) -> Response {
    let mut response = Response::new(Payload::Archive(Box::new(archive)));
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/x-tar"));
    response
}

pub fn status(kind: ErrorKind) -> StatusCode {
    match kind {
        ErrorKind::InvalidRequest => StatusCode::BAD_REQUEST,
        ErrorKind::Unauthorized => StatusCode::UNAUTHORIZED,
        ErrorKind::Forbidden => StatusCode::FORBIDDEN,
        ErrorKind::NotFound => StatusCode::NOT_FOUND,
        ErrorKind::Conflict => StatusCode::CONFLICT,
        ErrorKind::Stale => StatusCode::PRECONDITION_FAILED,
        ErrorKind::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
        ErrorKind::Overloaded => StatusCode::TOO_MANY_REQUESTS,
        ErrorKind::Unavailable => StatusCode::SERVICE_UNAVAILABLE,
        ErrorKind::StorageFull => StatusCode::INSUFFICIENT_STORAGE,
    }
}

pub fn problem(error: Error) -> Response {
    let advice = match error.kind {
        ErrorKind::Unauthorized => Some((WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"))),
        ErrorKind::Overloaded => Some((RETRY_AFTER, HeaderValue::from_static("1"))),
        _ => None,
    };
    let mut response = problem_as(status(error.kind), error);
    response.headers_mut().extend(advice);
    response
}

pub fn problem_as(status: StatusCode, error: Error) -> Response {
    let mut out = Vec::new();
    write(
        &mut out,
        &Problem::new(status.as_u16(), status.canonical_reason().unwrap_or_default(), error),
    );
    bytes(status, HeaderValue::from_static(PROBLEM_JSON), out)
}

/// One message. A cancelled one has no body.
pub(crate) fn message(fields: &impl Serialize, body: Option<&Body>) -> Response {
    let mut out = Vec::new();
    write(&mut out, fields);
    add_body(&mut out, body);
    bytes(StatusCode::OK, HeaderValue::from_static(JSON), out)
}

/// Writes `{"messages": [...]}`, copying each body once and never parsing it.
pub(crate) struct Messages {
    out: Vec<u8>,
    charge: Option<Charge>,
}

impl Messages {
    /// Fails, before any work is spent, if the budget has no room for entries of these `sizes`.
    pub fn make_room(
        engine: &Engine,
        sizes: impl Iterator<Item = usize>,
        reserved: Option<Charge>,
    ) -> Result<Self> {
        let size = ENTRY_BYTES + sizes.sum::<usize>();
        let charge = Some(engine.charge_reply(size, reserved).ok_or_else(no_room_for_reply)?);
        let mut out = Vec::with_capacity(size);
        out.extend_from_slice(br#"{"messages":["#);
        Ok(Self { out, charge })
    }

    pub fn push(&mut self, fields: &impl Serialize, body: Option<&Body>) {
        self.push_with(|out| write(out, fields), body);
    }

    pub fn end_with(mut self, topic: &str, deliveries: &[Delivery]) -> Response {
        let mut entries = Entries::default();
        for delivery in deliveries {
            let body = &delivery.message.content.body;
            self.push_with(|out| entries.delivery(out, topic, delivery), Some(body));
        }
        self.out.push(b']');
        self.close()
    }

    pub fn end_page(mut self, next: Option<String>) -> Response {
        self.out.extend_from_slice(br#"],"next":"#);
        write(&mut self.out, &next);
        self.close()
    }

    fn push_with(&mut self, write_fields: impl FnOnce(&mut Vec<u8>), body: Option<&Body>) {
        if self.out.last() != Some(&b'[') {
            self.out.push(b',');
        }
        write_fields(&mut self.out);
        add_body(&mut self.out, body);
    }

    fn close(mut self) -> Response {
        self.out.push(b'}');
        let head = bytes(StatusCode::OK, HeaderValue::from_static(JSON), []);
        head.map(|_| Payload::Whole { bytes: self.out, charge: self.charge })
    }
}

/// About what a message takes in a reply.
pub(crate) fn size_of(Message { content, .. }: &Message) -> usize {
    let Body { kind, bytes } = &content.body;
    let growth = match kind {
        BodyKind::Json => 0,
        BodyKind::Text => escapes(bytes),
        BodyKind::Binary => bytes.len() / 3,
    };
    MESSAGE_BYTES + content.size() + growth
}

/// What JSON's escapes add to a text.
fn escapes(text: &[u8]) -> usize {
    let added = |&byte: &u8| {
        let is_short = matches!(byte, b'"' | b'\\' | b'\n' | b'\r' | b'\t');
        u16::from(is_short) + 5 * u16::from(byte < b' ' && !is_short)
    };
    // Narrow sums, so that it is done many bytes at a time.
    text.chunks(4096).map(|chunk| usize::from(chunk.iter().map(added).sum::<u16>())).sum()
}

/// Adds it to the object that `out` ends with.
fn add_body(out: &mut Vec<u8>, body: Option<&Body>) {
    let Some(Body { kind, bytes }) = body else { return };
    out.pop();
    if *kind == BodyKind::Json {
        out.extend_from_slice(br#","body":"#);
        out.extend_from_slice(bytes);
    } else if let (BodyKind::Text, Ok(text)) = (kind, str::from_utf8(bytes)) {
        out.extend_from_slice(br#","body":"#);
        write(out, &text);
    } else {
        out.extend_from_slice(br#","body_base64":""#);
        let start = out.len();
        out.resize(start + BASE64.encode_len(bytes.len()), 0);
        BASE64.encode_mut(bytes, &mut out[start..]);
        out.push(b'"');
    }
    out.push(b'}');
}

pub(crate) fn write(out: &mut Vec<u8>, value: &impl Serialize) {
    serde_json::to_writer(out, value).expect("replies have string keys, and a Vec takes any write");
}
