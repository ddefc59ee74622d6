//! What a stored message keeps of its RocketMQ send, beyond the model.
//!
//! Version 1 is `Q`, 1, the flag (4 bytes), the born time (8), the port of the born host (2), the
//! length of its address (1) and the address, then the client's own properties as it sends them.

use std::net::{IpAddr, SocketAddr};

use bytes::{Buf, BufMut, Bytes};
use laterq_core::{Message, Millis};

const OWNER_AND_VERSION: [u8; 2] = [b'Q', 1];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Envelope<'a> {
    pub flag: i32,
    pub born_at: Millis,
    pub born_host: SocketAddr,
    pub properties: &'a str,
}

impl<'a> Envelope<'a> {
    pub fn encode(&self) -> Bytes {
        let address = match self.born_host.ip() {
            IpAddr::V4(ip) => ip.octets().to_vec(),
            IpAddr::V6(ip) => ip.octets().to_vec(),
        };
        let mut out = Vec::with_capacity(17 + address.len() + self.properties.len());
        out.extend(OWNER_AND_VERSION);
        out.put_i32(self.flag);
        out.put_i64(self.born_at);
        out.put_u16(self.born_host.port());
        out.put_u8(address.len() as u8);
        out.extend(address);
        out.put(self.properties.as_bytes());
        out.into()
    }

    /// One that came another way was born at `host`.
    pub fn of(message: &'a Message, host: SocketAddr) -> Self {
        let plain = Self { flag: 0, born_at: message.created_at, born_host: host, properties: "" };
        Self::decode(&message.content.envelope).unwrap_or(plain)
    }

    /// `None` for a message that came another way.
    pub fn decode(bytes: &'a [u8]) -> Option<Self> {
        let mut input = bytes.strip_prefix(&OWNER_AND_VERSION)?;
        let (flag, born_at) = (input.try_get_i32().ok()?, input.try_get_i64().ok()?);
        let (port, length) = (input.try_get_u16().ok()?, input.try_get_u8().ok()?);
        let (address, properties) = input.split_at_checked(length.into())?;
        let ip = match <[u8; 4]>::try_from(address) {
            Ok(octets) => IpAddr::from(octets),
            Err(_) => IpAddr::from(<[u8; 16]>::try_from(address).ok()?),
        };
        let properties = str::from_utf8(properties).ok()?;
        Some(Self { flag, born_at, born_host: (ip, port).into(), properties })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn version_1_keeps_its_bytes() {
        let stored = b"Q\x01\0\0\0\x07\0\0\0\0\0\0\x01\0\0\x50\x04\x0a\0\0\x01KEYS\x01a b\x02";
        let born_host = "10.0.0.1:80".parse().unwrap();
        let envelope = Envelope { flag: 7, born_at: 256, born_host, properties: "KEYS\x01a b\x02" };
        assert_eq!(Envelope::decode(stored), Some(envelope));
        assert_eq!(envelope.encode(), &stored[..]);
        assert_eq!(Envelope::decode(&[b"K", &stored[1..]].concat()), None);
    }
}
