//! A message's content as one string of bytes.
//!
//! | Bytes | |
//! |---|---|
//! | 1 | The version: 1 |
//! | 1 | The body's kind: 0 text, 1 JSON, 2 binary |
//! | 4 | The length of the head, big-endian |
//! | the head | Fields, each a letter, a LEB128 length and that many bytes: `k` key, `t` tag, `e` envelope, and `n` then `v` for each header |
//! | the rest | The body |
//!
//! The body comes last so that a server can drop it without reading the head.

use bytes::{Buf, BufMut, Bytes};
use laterq_core::{Body, BodyKind, Content, Error, Result};

pub fn encode_content(content: &Content) -> Vec<u8> {
    encode(content, content.key.as_deref(), content.tag.as_deref())
}

/// Leaves out the key and the tag, for a store that keeps them elsewhere.
pub fn encode_payload(content: &Content) -> Vec<u8> {
    encode(content, None, None)
}

/// Reads either encoding. The body and the envelope share the memory of `stored`.
pub fn decode_content(stored: Bytes) -> Result<Content> {
    match stored.first() {
        Some(&version) if version > VERSION => Err(Error::unavailable(format!(
            "a stored message has format version {version}, and this laterq reads version \
             {VERSION}; upgrade laterq"
        ))),
        _ => decode(stored).ok_or_else(|| Error::unavailable("a stored message is damaged")),
    }
}

const VERSION: u8 = 1;
const HEAD_START: usize = 6;

fn encode(content: &Content, key: Option<&str>, tag: Option<&str>) -> Vec<u8> {
    let kind = match content.body.kind {
        BodyKind::Text => 0,
        BodyKind::Json => 1,
        BodyKind::Binary => 2,
    };
    let mut stored = Vec::with_capacity(content.size() + content.envelope.len() + 64);
    stored.extend([VERSION, kind, 0, 0, 0, 0]);
    let envelope = Some(&content.envelope[..]).filter(|envelope| !envelope.is_empty());
    let single = [(b'k', key.map(str::as_bytes)), (b't', tag.map(str::as_bytes)), (b'e', envelope)];
    let single = single.into_iter().filter_map(|(letter, field)| Some((letter, field?)));
    let headers = content.headers.iter();
    let headers =
        headers.flat_map(|(name, text)| [(b'n', name.as_bytes()), (b'v', text.as_bytes())]);
    for (letter, field) in single.chain(headers) {
        stored.put_u8(letter);
        let mut length = field.len();
        while length > 0x7F {
            stored.put_u8(0x80 | length as u8);
            length >>= 7;
        }
        stored.put_u8(length as u8);
        stored.put_slice(field);
    }
    let head_length = (stored.len() - HEAD_START) as u32;
    stored[2..HEAD_START].copy_from_slice(&head_length.to_be_bytes());
    stored.put_slice(&content.body.bytes);
    stored
}

fn decode(mut stored: Bytes) -> Option<Content> {
    let kind = match (stored.try_get_u8().ok()?, stored.try_get_u8().ok()?) {
        (VERSION, 0) => BodyKind::Text,
        (VERSION, 1) => BodyKind::Json,
        (VERSION, 2) => BodyKind::Binary,
        _ => return None,
    };
    let head_length = stored.try_get_u32().ok()? as usize;
    let mut head = take(&mut stored, head_length)?;
    let mut content = Content { body: Body { kind, bytes: stored }, ..Content::default() };
    let text = |field: Bytes| String::from_utf8(field.into()).ok();
    while let Ok(letter) = head.try_get_u8() {
        let field = take_field(&mut head)?;
        match letter {
            b'k' => content.key = Some(text(field)?),
            b't' => content.tag = Some(text(field)?),
            b'e' => content.envelope = field,
            b'n' => content.headers.push((text(field)?, String::new())),
            b'v' => content.headers.last_mut()?.1 = text(field)?,
            _ => return None,
        }
    }
    Some(content)
}

fn take_field(head: &mut Bytes) -> Option<Bytes> {
    let last = head.iter().take(4).position(|byte| byte & 0x80 == 0)?;
    let digits = head.split_to(last + 1);
    take(head, digits.iter().rfold(0, |length, digit| length << 7 | usize::from(digit & 0x7F)))
}

fn take(bytes: &mut Bytes, length: usize) -> Option<Bytes> {
    (length <= bytes.len()).then(|| bytes.split_to(length))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn full() -> Content {
        Content {
            key: Some("订单\0".into()),
            tag: Some(String::new()),
            headers: vec![("a".into(), "x".repeat(20_000)), ("a".into(), String::new())],
            body: Body { kind: BodyKind::Binary, bytes: vec![0, 255].into() },
            envelope: vec![b'K'; 128].into(),
        }
    }

    #[test]
    fn content_comes_back_unchanged() {
        for content in [Content::default(), full()] {
            assert_eq!(decode_content(encode_content(&content).into()), Ok(content.clone()));
            let unlabelled = Content { key: None, tag: None, ..content.clone() };
            assert_eq!(decode_content(encode_payload(&content).into()), Ok(unlabelled));
        }
    }

    #[test]
    fn version_1_keeps_its_bytes() {
        let headers = vec![("n".into(), "v".into())];
        let content = Content { key: Some("K".into()), headers, ..Content::default() };
        let content = Content { body: Body::text("hi"), ..content };
        assert_eq!(encode_content(&content), b"\x01\0\0\0\0\x09k\x01Kn\x01nv\x01vhi");
    }

    #[test]
    fn a_cut_head_and_a_later_version_are_errors() {
        let stored = Bytes::from(encode_content(&full()));
        for length in 0..stored.len() - 2 {
            assert!(decode_content(stored.slice(..length)).is_err());
        }
        assert!(decode_content(vec![2].into()).unwrap_err().detail.contains("upgrade"));
    }
}
