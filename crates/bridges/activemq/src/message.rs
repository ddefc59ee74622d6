//! JMS messages as STOMP shows them: which headers belong to the message, and which can be sent.

use bytes::BytesMut;
use jiff::Timestamp;
use laterq_core::{Body, BodyKind, Millis, excerpt};
use laterq_relay::header;

use crate::stomp::{self, Frame, MAX_HEADERS, is_writable};
use crate::text::{self, Spelling};

/// In milliseconds. It stands in for `expires`, so that the time starts again at delivery.
const TIME_TO_LIVE: &str = "time-to-live";
/// The broker's account of one delivery, which says nothing about the next.
const OF_THE_DELIVERY: [&str; 12] = [
    "ack",
    "amq-msg-type",
    "content-length",
    "destination",
    "expires",
    "JMSXUserID",
    "message-id",
    "original-destination",
    "persistent",
    "redelivered",
    "subscription",
    "timestamp",
];
/// Those of them that a JMS property can be called, but for `timestamp`.
const CLASHING: [&str; 6] =
    ["ack", "destination", "expires", "persistent", "redelivered", "subscription"];
/// The subscription that gets the messages with such a property.
const CLASHES: &str = "clashes";
const ORIGINAL_TIMESTAMP: &str = "original_timestamp";
/// In a SEND frame these would be commands.
const COMMANDS: [&str; 3] = ["receipt", "transaction", "transformation"];
const DEFAULT_PRIORITY: &str = "4";
/// Room for the headers that sending adds.
const ADDED_HEADERS: usize = 16;
const ADDED_BYTES: usize = 256;
/// March 1973. A producer that sets no timestamp gives 0.
const EARLIEST_TIMESTAMP: Millis = 100_000_000_000;

/// A persistent message to send.
pub struct Outbound {
    pub destination: String,
    /// Each has passed [`check_header`].
    pub headers: Vec<(String, String)>,
    pub body: Body,
}

impl Outbound {
    /// An upper bound of its frame.
    pub fn size(&self) -> usize {
        frame_size(&self.headers, &self.body) + self.destination.len()
    }

    pub fn write(&self, output: &mut BytesMut, commands: [(&str, &str); 2], spelling: Spelling) {
        let Self { destination, headers, body } = self;
        let time_to_live = headers.iter().find(|(name, _)| name == TIME_TO_LIVE);
        let time_to_live = time_to_live.and_then(|(_, millis)| millis.parse().ok());
        let expires =
            time_to_live.map(|it| Timestamp::now().as_millisecond().saturating_add(it).to_string());
        let is_text = body.kind != BodyKind::Binary;
        let bytes = if is_text { spelling.encode(&body.bytes) } else { body.bytes[..].into() };
        // A length makes it a bytes message, but text with a NUL cannot do without one.
        let length = (!is_text || bytes.contains(&0)).then(|| bytes.len().to_string());
        let own = [
            ("destination", Some(destination.as_str())),
            ("persistent", Some("true")),
            ("expires", expires.as_deref()),
            ("content-length", length.as_deref()),
            ("amq-msg-type", (is_text && length.is_some()).then_some("text")),
        ];
        let own = own.into_iter().filter_map(|(name, value)| Some((name, value?)));
        let given = headers.iter().filter(|(name, _)| name != TIME_TO_LIVE);
        let given = given.map(|(name, value)| (name.as_str(), value.as_str()));
        stomp::write(output, "SEND", commands.into_iter().chain(own).chain(given), &bytes);
    }
}

/// Text for a `TextMessage`, and bytes for a `BytesMessage` whatever they hold.
pub fn body(frame: &Frame) -> Body {
    let has_length = frame.header("content-length").is_some();
    let is_text =
        frame.header("amq-msg-type").map_or(!has_length, |it| it.eq_ignore_ascii_case("text"));
    match is_text.then(|| text::decode(&frame.body)).flatten() {
        Some(bytes) => Body { kind: BodyKind::Text, bytes },
        None => Body { kind: BodyKind::Binary, bytes: frame.body.clone() },
    }
}

/// Its properties, and the JMS headers that its producer chose.
pub fn headers(frame: &Frame) -> Vec<(String, String)> {
    let mut headers = frame.headers.clone();
    headers.retain(|(name, value)| {
        !OF_THE_DELIVERY.contains(&name.as_str())
            && (name != "priority" || value != DEFAULT_PRIORITY)
    });
    headers
}

/// As a header, if the message expires.
pub fn time_to_live(frame: &Frame) -> Option<(String, String)> {
    let expires: Millis = frame.header("expires")?.parse().ok()?;
    let millis = expires.checked_sub(timestamp(frame)?).filter(|&millis| millis > 0)?;
    Some((TIME_TO_LIVE.into(), millis.to_string()))
}

/// The producer sets it, before its transaction commits, so no delay can count from it.
pub fn timestamp(frame: &Frame) -> Option<Millis> {
    frame.header("timestamp")?.parse().ok().filter(|&at| at >= EARLIEST_TIMESTAMP)
}

/// Over STOMP, a `MapMessage`, an `ObjectMessage` and a `StreamMessage` look like this too.
pub fn is_empty_text(frame: &Frame) -> bool {
    frame.body.is_empty() && body(frame).kind == BodyKind::Text
}

/// The ids and selectors of two subscriptions that divide an intake between them. Only a selector
/// can tell whether a message has a property that STOMP cannot show.
pub fn selectors() -> [(&'static str, String); 2] {
    let has_one = CLASHING.map(|name| format!("{name} IS NOT NULL")).join(" OR ");
    let clashes = format!("{} IS NULL AND ({has_one})", header::CANCEL);
    [("intake", format!("NOT ({clashes})")), (CLASHES, clashes)]
}

pub fn check_shown(frame: &Frame) -> Result<(), String> {
    if frame.header("subscription") != Some(CLASHES) {
        return Ok(());
    }
    let names = CLASHING.join(", ");
    Err(format!("headers: a property has a name that STOMP uses ({names}); rename it"))
}

/// A property `timestamp` takes the place of `JMSTimestamp`, and STOMP can send neither on.
pub fn original_timestamp(frame: &Frame) -> Option<(String, String)> {
    let value = frame.header("timestamp").filter(|_| frame.header(ORIGINAL_TIMESTAMP).is_none())?;
    Some((ORIGINAL_TIMESTAMP.into(), value.into()))
}

/// ActiveMQ closes the connection on much of what this refuses.
pub fn check(headers: &[(String, String)], body: &Body, max_bytes: usize) -> Result<(), String> {
    headers.iter().try_for_each(|(name, value)| check_header(name, value))?;
    if headers.len() + ADDED_HEADERS > MAX_HEADERS {
        return Err("headers: are more than ActiveMQ reads; move some into the body".into());
    }
    match frame_size(headers, body) {
        bytes if bytes > max_bytes => Err(format!(
            "message: is about {bytes} bytes, and the broker takes {max_bytes}; \
             send less, or raise its limit and the bridge's `max_frame_bytes`"
        )),
        _ => Ok(()),
    }
}

pub fn check_header(name: &str, value: &str) -> Result<(), String> {
    let is_number_in =
        |least, most| value.parse().is_ok_and(|it: i64| (least..=most).contains(&it));
    let cause = match name {
        _ if !is_writable(name, value) => {
            "does not fit a STOMP header; keep it under 10 KiB, with no colon or line break in its name"
        }
        _ if OF_THE_DELIVERY.contains(&name) || COMMANDS.contains(&name) => {
            "is a name that STOMP uses; rename it"
        }
        "priority" if !is_number_in(0, 9) => "is the JMS priority; give 0 to 9, or rename it",
        TIME_TO_LIVE if !is_number_in(1, i64::MAX) => "is not a time; give milliseconds",
        "JMSXGroupSeq" if !is_number_in(i32::MIN.into(), i32::MAX.into()) => {
            "is not a whole number"
        }
        _ if name.starts_with("JMS") && !name.starts_with("JMSX") && !name.starts_with("JMS_") => {
            "is a name that JMS uses; rename it"
        }
        _ => return Ok(()),
    };
    Err(format!("headers: {} {cause}", excerpt(name)))
}

/// Escapes can double a value.
fn frame_size(headers: &[(String, String)], body: &Body) -> usize {
    let headers = headers.iter().map(|(name, value)| name.len() + 2 * value.len() + 2);
    ADDED_BYTES + headers.sum::<usize>() + body.bytes.len()
}
