//! STOMP 1.2 frames, and how they are written.
//!
//! ActiveMQ escapes the values of headers and never their names, so names travel as they are.

use bytes::{BufMut, Bytes, BytesMut};

/// ActiveMQ closes the connection on a longer header line, or on more headers.
pub const MAX_LINE_BYTES: usize = 10 << 10;
pub const MAX_HEADERS: usize = 1_000;

/// What the broker sends.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Frame {
    pub command: Command,
    pub headers: Vec<(String, String)>,
    pub body: Bytes,
    /// A header or the body was past a limit or unreadable, and has been left out.
    pub cut: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Command {
    Connected,
    Message,
    Receipt,
    Error,
}

impl Command {
    pub(super) const NAMES: [(&[u8], Self); 4] = [
        (b"CONNECTED", Self::Connected),
        (b"MESSAGE", Self::Message),
        (b"RECEIPT", Self::Receipt),
        (b"ERROR", Self::Error),
    ];
}

impl Frame {
    /// Of a repeated header, the first counts.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(other, _)| other == name).map(|(_, value)| value.as_str())
    }

    /// What an ERROR frame says. Its body is a stack trace.
    pub fn complaint(&self) -> String {
        self.header("message").unwrap_or("no reason given").chars().take(300).collect()
    }
}

/// Appends a frame. Its headers have passed [`is_writable`], and a body with a NUL has a
/// `content-length` among them.
pub fn write<'a>(
    output: &mut BytesMut,
    command: &str,
    headers: impl IntoIterator<Item = (&'a str, &'a str)>,
    body: &[u8],
) {
    output.put_slice(command.as_bytes());
    output.put_u8(b'\n');
    for (name, value) in headers {
        output.put_slice(name.as_bytes());
        output.put_u8(b':');
        for byte in value.bytes() {
            match escape(byte) {
                Some(letter) => output.put_slice(&[b'\\', letter]),
                None => output.put_u8(byte),
            }
        }
        output.put_u8(b'\n');
    }
    output.put_u8(b'\n');
    output.put_slice(body);
    output.put_u8(0);
}

/// Whether ActiveMQ would read this header back as it is.
pub fn is_writable(name: &str, value: &str) -> bool {
    let escapes = value.bytes().filter_map(escape).count();
    !name.is_empty()
        && !name.contains([':', '\n', '\r', '\0'])
        && name.len() + 1 + value.len() + escapes <= MAX_LINE_BYTES
}

/// Like ActiveMQ, this keeps a backslash that starts no escape.
pub(super) fn unescape(value: &str) -> String {
    let mut text = String::with_capacity(value.len());
    let mut rest = value;
    while let Some((before, after)) = rest.split_once('\\') {
        text.push_str(before);
        let escaped = ESCAPES.iter().find(|(_, letter)| after.as_bytes().first() == Some(letter));
        text.push(escaped.map_or('\\', |&(byte, _)| byte.into()));
        rest = &after[usize::from(escaped.is_some())..];
    }
    text + rest
}

const ESCAPES: [(u8, u8); 4] = [(b'\\', b'\\'), (b'\n', b'n'), (b'\r', b'r'), (b':', b'c')];

fn escape(byte: u8) -> Option<u8> {
    ESCAPES.iter().find(|&&(plain, _)| plain == byte).map(|&(_, letter)| letter)
}
