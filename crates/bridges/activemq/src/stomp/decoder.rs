//! Reading frames in bounded memory.
//!
//! A producer decides what a MESSAGE holds, and one that could not be read would come back on every
//! connection. So what lies past a limit is skipped, and the frame is marked as [`Frame::cut`].

use std::io;

use bytes::{Buf, Bytes, BytesMut};

use super::frame::{Command, Frame, MAX_HEADERS, MAX_LINE_BYTES, unescape};

/// Without these a frame could not be skipped and refused, so no count limits them.
const ESSENTIAL_HEADERS: [&str; 2] = ["ack", "content-length"];
const MAX_COMMAND_BYTES: usize = "CONNECTED\r\n".len();

pub struct Decoder {
    max_body_bytes: usize,
    state: Option<(Frame, Part)>,
}

/// What of the frame comes next.
enum Part {
    Header,
    RestOfLongHeader,
    CountedBody { length: usize },
    RestOfLongBody { length: usize },
    Text { scanned: usize, too_long: bool },
}

enum Step {
    Next(Part),
    Wait(Part),
    Done,
}

impl Decoder {
    pub fn new(max_body_bytes: usize) -> Self {
        Self { max_body_bytes, state: None }
    }

    /// Takes the next frame off `input`; `None` asks for more. An error is final.
    pub fn decode(&mut self, input: &mut BytesMut) -> io::Result<Option<Frame>> {
        let (mut frame, mut part) = match self.state.take() {
            Some(state) => state,
            None => match command(input)? {
                Some(command) => {
                    let (headers, body) = Default::default();
                    (Frame { command, headers, body, cut: false }, Part::Header)
                }
                None => return Ok(None),
            },
        };
        loop {
            match self.step(&mut frame, part, input)? {
                Step::Next(next) => part = next,
                Step::Wait(part) => {
                    self.state = Some((frame, part));
                    return Ok(None);
                }
                Step::Done => return Ok(Some(frame)),
            }
        }
    }

    fn step(&self, frame: &mut Frame, part: Part, input: &mut BytesMut) -> io::Result<Step> {
        Ok(match part {
            Part::Header => match line(input, MAX_LINE_BYTES + 1) {
                Some(line) if line.is_empty() => Step::Next(self.body_part(frame)),
                Some(line) => {
                    frame.cut |= add_header(frame, &line).is_none();
                    Step::Next(Part::Header)
                }
                None if input.len() <= MAX_LINE_BYTES => Step::Wait(part),
                None => {
                    frame.cut = true;
                    Step::Next(Part::RestOfLongHeader)
                }
            },
            Part::RestOfLongHeader => match line(input, usize::MAX) {
                Some(_) => Step::Next(Part::Header),
                None => {
                    input.clear();
                    Step::Wait(part)
                }
            },
            Part::CountedBody { length } => match input.get(length) {
                None => Step::Wait(part),
                Some(0) => {
                    frame.body = take_body(input, length, true);
                    Step::Done
                }
                Some(_) => return Err(invalid("a frame is longer than its content-length")),
            },
            Part::RestOfLongBody { length } => {
                let skipped = length.min(input.len());
                input.advance(skipped);
                match length - skipped {
                    0 => Step::Next(Part::CountedBody { length: 0 }),
                    length => Step::Wait(Part::RestOfLongBody { length }),
                }
            }
            Part::Text { scanned, too_long } => self.text(frame, input, scanned, too_long),
        })
    }

    fn body_part(&self, frame: &mut Frame) -> Part {
        match frame.header("content-length").and_then(|length| length.parse().ok()) {
            None => Part::Text { scanned: 0, too_long: false },
            Some(length) if length <= self.max_body_bytes => Part::CountedBody { length },
            Some(length) => {
                frame.cut = true;
                Part::RestOfLongBody { length }
            }
        }
    }

    fn text(&self, frame: &mut Frame, input: &mut BytesMut, from: usize, too_long: bool) -> Step {
        let is_end = |&at: &usize| {
            input[at] == 0 && (frame.command != Command::Message || ends_text(&input[at + 1..]))
        };
        let end = (from..input.len()).find(is_end);
        // The last byte may be a NUL whose line feed is still to come.
        let length = end.unwrap_or(input.len().saturating_sub(1));
        let too_long = too_long || length > self.max_body_bytes;
        frame.cut |= too_long;
        if end.is_some() {
            frame.body = take_body(input, length, !too_long);
            return Step::Done;
        }
        if too_long {
            input.advance(length);
        }
        Step::Wait(Part::Text { scanned: if too_long { 0 } else { length }, too_long })
    }
}

fn command(input: &mut BytesMut) -> io::Result<Option<Command>> {
    input.advance(heart_beats(input));
    let known = match line(input, MAX_COMMAND_BYTES) {
        None if input.len() < MAX_COMMAND_BYTES => return Ok(None),
        None => None,
        Some(line) => Command::NAMES.iter().find(|(name, _)| **name == line),
    };
    let unknown = || invalid("the reply is not STOMP; check the port, and whether it expects TLS");
    known.map(|&(_, command)| Some(command)).ok_or_else(unknown)
}

/// Takes a line if it ends within `limit` bytes.
fn line(input: &mut BytesMut, limit: usize) -> Option<BytesMut> {
    let end = input.iter().take(limit).position(|&byte| byte == b'\n')?;
    let mut line = input.split_to(end + 1);
    line.truncate(end - usize::from(line.ends_with(b"\r\n")));
    Some(line)
}

fn add_header(frame: &mut Frame, line: &[u8]) -> Option<()> {
    let (name, value) = str::from_utf8(line).ok()?.split_once(':')?;
    let has_room = frame.headers.len() < MAX_HEADERS
        || ESSENTIAL_HEADERS.contains(&name) && frame.header(name).is_none();
    has_room.then(|| frame.headers.push((name.to_owned(), unescape(value))))
}

/// A copy, so that a message that waits does not hold on to the whole input buffer.
fn take_body(input: &mut BytesMut, length: usize, keep: bool) -> Bytes {
    let body = if keep { Bytes::copy_from_slice(&input[..length]) } else { Bytes::new() };
    input.advance(length + 1);
    body
}

/// ActiveMQ sends a text message without a length even if it holds a NUL. The NUL that ends the
/// frame is known by what follows: a line feed, then nothing or another frame.
fn ends_text(after_nul: &[u8]) -> bool {
    let next = &after_nul[heart_beats(after_nul)..];
    let starts = |name: &[u8]| name.iter().chain(b"\n").zip(next).all(|(own, other)| own == other);
    after_nul.starts_with(b"\n") && Command::NAMES.iter().any(|(name, _)| starts(name))
}

fn heart_beats(input: &[u8]) -> usize {
    input.iter().take_while(|byte| matches!(byte, b'\n' | b'\r')).count()
}

fn invalid(reason: &str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, reason)
}

#[cfg(test)]
mod tests;
