//! Compressed bodies. They are stored unpacked, so that every port can read them.

use std::io::{self, Read};

use bytes::Bytes;

use crate::refusal::{Refusal, Result};

pub(crate) const IS_COMPRESSED: i32 = 1;
/// The gRPC clients say gzip, and mean either that or zlib.
const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];
/// What is unpacked first gets so many times its own size, and each further try as many times more.
const GROWTH: usize = 16;

/// Unpacks `body` if the send's `sys_flag` says that it is packed, and stops at `limit` bytes.
///
/// It takes no memory that `make_room` has not granted.
pub(crate) fn decompress(
    body: Bytes,
    sys_flag: i32,
    limit: usize,
    mut make_room: impl FnMut(usize) -> Result<()>,
) -> Result<Bytes> {
    if sys_flag & IS_COMPRESSED == 0 {
        return Ok(body);
    }
    let mut room = body.len().max(1);
    loop {
        room = room.saturating_mul(GROWTH).min(limit);
        make_room(room)?;
        match unpack(&body, sys_flag, room) {
            Ok(bytes) => return Ok(bytes.into_boxed_slice().into()),
            Err(_) if room < limit => {}
            Err(cause) => {
                return Err(Refusal::invalid(format!(
                    "body: cannot be decompressed within the limit of {limit} bytes ({cause})"
                )));
            }
        }
    }
}

fn unpack(body: &[u8], sys_flag: i32, room: usize) -> io::Result<Vec<u8>> {
    match sys_flag >> 8 & 7 {
        0 if body.starts_with(&GZIP_MAGIC) => {
            read_within(flate2::bufread::GzDecoder::new(body), room)
        }
        0 | 3 => read_within(flate2::bufread::ZlibDecoder::new(body), room),
        1 => read_within(lz4_flex::frame::FrameDecoder::new(body), room),
        // In one pass it needs no window, whose size the sender would choose.
        2 => zstd::bulk::decompress(body, room),
        _ => Err(io::Error::other("its codec is none of zlib, LZ4 and zstd")),
    }
}

fn read_within(decoder: impl Read, limit: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if decoder.take(limit as u64 + 1).read_to_end(&mut bytes)? > limit {
        return Err(io::Error::other("it is larger; keep it elsewhere and send a reference"));
    }
    Ok(bytes)
}
