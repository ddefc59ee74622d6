//! Compressed bodies. They are stored unpacked, so that every door can read them.

use std::io::{self, Read};

use bytes::Bytes;

use crate::refusal::{Refusal, Result};

const IS_COMPRESSED: i32 = 1;

/// Unpacks `body` if the send's `sys_flag` says that it is packed, and stops at `limit` bytes.
pub(crate) fn decompress(body: Bytes, sys_flag: i32, limit: usize) -> Result<Bytes> {
    if sys_flag & IS_COMPRESSED == 0 {
        return Ok(body);
    }
    let unpacked = match sys_flag >> 8 & 7 {
        0 | 3 => read_within(flate2::bufread::ZlibDecoder::new(&*body), limit),
        1 => read_within(lz4_flex::frame::FrameDecoder::new(&*body), limit),
        // In one pass it needs no window, whose size the sender would choose.
        2 => zstd::bulk::decompress(&body, limit),
        _ => Err(io::Error::other("its codec is none of zlib, LZ4 and zstd")),
    };
    match unpacked {
        Ok(bytes) => Ok(bytes.into_boxed_slice().into()),
        Err(cause) => Err(Refusal::invalid(format!(
            "body: cannot be decompressed within the limit of {limit} bytes ({cause})"
        ))),
    }
}

fn read_within(decoder: impl Read, limit: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if decoder.take(limit as u64 + 1).read_to_end(&mut bytes)? > limit {
        return Err(io::Error::other("it is larger; keep it elsewhere and send a reference"));
    }
    Ok(bytes)
}
