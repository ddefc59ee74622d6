//! A message in the reply to a pull.

use std::net::{IpAddr, SocketAddr};

use bytes::{BufMut, Bytes};
use laterq_core::Millis;

const MAGIC: i32 = -626_843_481;
const BORN_HOST_IS_V6: i32 = 0x10;
const STORE_HOST_IS_V6: i32 = 0x20;

/// All of a record but its position in the queue.
#[derive(Debug, Clone)]
pub(crate) struct Record {
    pub flag: i32,
    pub born_at: Millis,
    pub born_host: SocketAddr,
    pub stored_at: Millis,
    pub store_host: SocketAddr,
    pub reconsume_times: i32,
    pub body: Bytes,
    /// No longer than [`MAX_BYTES`](super::properties::MAX_BYTES).
    pub properties: String,
}

impl Record {
    /// No less than it takes when encoded.
    pub fn size(&self) -> usize {
        256 + self.body.len() + self.properties.len()
    }

    /// `topic` has at most 127 bytes. Clients call `delivery_id` the commit log offset.
    pub fn encode(&self, topic: &str, queue: u8, offset: i64, delivery_id: i64, out: &mut Vec<u8>) {
        let start = out.len();
        let if_v6 = |host: SocketAddr, flag| if host.is_ipv6() { flag } else { 0 };
        out.put_u32(0);
        out.put_i32(MAGIC);
        out.put_u32(crc32fast::hash(&self.body) & 0x7fff_ffff);
        out.put_i32(queue.into());
        out.put_i32(self.flag);
        out.put_i64(offset);
        out.put_i64(delivery_id);
        out.put_i32(
            if_v6(self.born_host, BORN_HOST_IS_V6) | if_v6(self.store_host, STORE_HOST_IS_V6),
        );
        for (at, host) in [(self.born_at, self.born_host), (self.stored_at, self.store_host)] {
            out.put_i64(at);
            match host.ip() {
                IpAddr::V4(ip) => out.extend(ip.octets()),
                IpAddr::V6(ip) => out.extend(ip.octets()),
            }
            out.put_i32(host.port().into());
        }
        out.put_i32(self.reconsume_times);
        // The offset of a prepared transaction.
        out.put_i64(0);
        out.put_u32(self.body.len() as u32);
        out.extend_from_slice(&self.body);
        out.put_u8(topic.len() as u8);
        out.put(topic.as_bytes());
        out.put_u16(self.properties.len() as u16);
        out.put(self.properties.as_bytes());
        let size = (out.len() - start) as u32;
        out[start..start + 4].copy_from_slice(&size.to_be_bytes());
    }
}
