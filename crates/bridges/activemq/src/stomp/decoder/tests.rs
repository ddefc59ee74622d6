use laterq_fuzz::fuzz;

use super::*;
use crate::stomp::{is_writable, write};

const MAX_BODY: usize = 64;
const NEXT: &[u8] = b"RECEIPT\nreceipt-id:7\n\n\0\n";

/// Feeds `stream` in pieces, and checks after each that little of it is held back.
fn read(stream: &[u8], piece_bytes: usize) -> io::Result<Vec<Frame>> {
    let (mut decoder, mut input, mut frames) = (Decoder::new(MAX_BODY), BytesMut::new(), vec![]);
    for piece in stream.chunks(piece_bytes) {
        input.extend_from_slice(piece);
        while let Some(frame) = decoder.decode(&mut input)? {
            assert!(frame.body.len() <= MAX_BODY && frame.headers.len() <= MAX_HEADERS + 2);
            frames.push(frame);
        }
        assert!(input.len() <= MAX_LINE_BYTES);
    }
    Ok(frames)
}

/// The frame of `stream`, which must leave the one after it intact however the bytes arrive.
fn only_frame(stream: &[u8]) -> Frame {
    let stream = [stream, NEXT].concat();
    let frames = read(&stream, stream.len()).unwrap();
    assert_eq!(read(&stream, 1).unwrap(), frames);
    let [frame, next] = frames.try_into().unwrap();
    assert_eq!(next.header("receipt-id"), Some("7"));
    frame
}

#[test]
fn headers_are_unescaped_and_the_first_of_a_name_counts() {
    let frame = only_frame(b"\n\r\nMESSAGE\r\nid:ID\\cx\\n\\\\\\t\\\r\nid:2\nempty:\n\r\nhi\0\n\n");
    assert_eq!(frame.header("id"), Some("ID:x\n\\\\t\\"));
    assert_eq!(frame.header("empty"), Some(""));
    assert_eq!((&frame.body[..], frame.cut), (&b"hi"[..], false));
}

#[test]
fn a_counted_body_may_hold_anything() {
    assert_eq!(only_frame(b"MESSAGE\ncontent-length:3\n\n\0\n\xff\0").body, &b"\0\n\xff"[..]);
}

#[test]
fn text_may_hold_a_nul() {
    assert_eq!(only_frame(b"MESSAGE\n\na\0b\0\0\n").body, &b"a\0b\0"[..]);
    assert_eq!(read(b"MESSAGE\n\na\0\nb\0\n", 100).unwrap()[0].body, &b"a\0\nb"[..]);
}

#[test]
fn what_is_past_a_limit_is_cut_and_the_frame_can_still_be_refused() {
    let long = "x".repeat(3 * MAX_LINE_BYTES);
    for stream in [
        format!("MESSAGE\nack:1\n\n{long}\0\n"),
        format!("MESSAGE\nack:1\ncontent-length:{}\n\n{long}\0\n", long.len()),
        format!("MESSAGE\nlong:{long}\nack:1\n\n\0\n"),
        format!("MESSAGE\n{}ack:1\n\n\0\n", "a:b\n".repeat(2 * MAX_HEADERS)),
        "MESSAGE\nno colon\nack:1\n\n\0\n".to_owned(),
    ] {
        let frame = only_frame(stream.as_bytes());
        assert_eq!((frame.cut, frame.header("ack"), frame.body.len()), (true, Some("1"), 0));
    }
    let longest = format!("MESSAGE\n\n{}\0\n", "x".repeat(MAX_BODY));
    assert!(!only_frame(longest.as_bytes()).cut);
}

#[test]
fn another_protocol_is_refused_at_once() {
    for stream in [&b"\0\0\x01\x8c\x01ActiveMQ\0\0"[..], b"HTTP/1.1 400 Bad Request\r\n", b"SEND\n"]
    {
        assert!(read(stream, 1).unwrap_err().to_string().contains("not STOMP"));
    }
    assert!(read(b"MESSAGE\ncontent-length:1\n\nab\0", 1).is_err());
}

#[test]
fn what_is_written_reads_back() {
    fuzz(5_000, |mutator| {
        let (name, value) = (mutator.text("order_id"), mutator.text("a:b\\c\r\n订单 "));
        let mut body = mutator.bytes(b"\0\nMESSAGE\n\n\0");
        body.truncate(MAX_BODY);
        if is_writable(&name, &value) {
            let (mut stream, length) = (BytesMut::new(), body.len().to_string());
            write(&mut stream, "MESSAGE", [("content-length", &*length), (&name, &value)], &body);
            let frame = only_frame(&stream);
            assert_eq!((&frame.headers[1], &frame.body[..]), (&(name, value), &body[..]));
        }
    });
}

#[test]
fn no_input_panics_or_takes_unbounded_memory() {
    let sample = b"CONNECTED\nversion:1.2\nheart-beat:5000,30000\n\n\0\n\n\
        MESSAGE\nack:ID\\c1\ncontent-length:5\n\nab\0de\0\n\
        MESSAGE\ncontent-length:18446744073709551615x\n\ntext\0\nERROR\nmessage:no\n\ntrace\0\n";
    assert_eq!(read(sample, 9).unwrap().len(), 4);
    fuzz(20_000, |mutator| {
        let stream = mutator.bytes(sample);
        _ = read(&stream, 1 + mutator.below(199));
    });
}
