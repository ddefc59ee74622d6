//! How a broker spells the body of a text message.
//!
//! Before 5.18.6 and 6.1.4, ActiveMQ passes it between STOMP and JMS unconverted, in Java's modified
//! UTF-8. That differs in NUL and in characters beyond U+FFFF, such as emoji.

use std::borrow::Cow;

use bytes::Bytes;
use simd_cesu8::mutf8;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Spelling {
    Utf8,
    Java,
}

impl Spelling {
    /// From the `server` header, such as `ActiveMQ/5.17.2`.
    pub fn of_server(server: &str) -> Self {
        let numbers = server.trim_start_matches("ActiveMQ/").split(['.', '-']);
        let version: Vec<u32> = numbers.map_while(|number| number.parse().ok()).take(3).collect();
        match version[..] {
            [5, ..=17, _] | [5, 18, ..=5] | [6, 0, _] | [6, 1, ..=3] => Self::Java,
            _ => Self::Utf8,
        }
    }

    pub fn encode(self, text: &[u8]) -> Cow<'_, [u8]> {
        match self {
            Self::Java => str::from_utf8(text).map_or(text.into(), mutf8::encode),
            Self::Utf8 => text.into(),
        }
    }
}

/// As UTF-8, from either spelling: where they differ, Java's is not valid UTF-8.
pub fn decode(body: &Bytes) -> Option<Bytes> {
    match str::from_utf8(body) {
        Ok(_) => Some(body.clone()),
        Err(_) => Some(mutf8::decode(body).ok()?.into_owned().into()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_old_broker_gets_and_gives_javas_spelling() {
        let java = b"\xed\xa0\xbd\xed\xb8\x80\xc0\x80";
        for (version, expected) in [
            ("5.17.2", &java[..]),
            ("6.1.3-SNAPSHOT", java),
            ("5.18.6", "😀\0".as_bytes()),
            ("6.3.3", "😀\0".as_bytes()),
        ] {
            let spelled =
                Spelling::of_server(&format!("ActiveMQ/{version}")).encode("😀\0".as_bytes());
            assert_eq!(spelled, expected);
            assert_eq!(decode(&spelled.to_vec().into()).unwrap(), "😀\0");
        }
        assert_eq!(decode(&Bytes::from_static(b"\xff")), None);
    }
}
