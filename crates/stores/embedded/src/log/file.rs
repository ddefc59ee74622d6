//! One file of the write-ahead log: how frames are written, and how they are read after a crash.
//!
//! A frame is written only once the one before it is synced. So a valid frame header anywhere past
//! an unreadable frame proves that confirmed data is damaged, and its absence that the write was torn.

use crate::codec::{self, CHECKSUM_BYTES, Put, STAMP_BYTES, mix};
use crate::disk::{Disk, DiskFile};
use crate::fault::{Fault, Result};
use crate::packing::unpack;

pub(super) const FRAME_HEADER_BYTES: usize = 24;

const KIND: &[u8; 8] = b"laterq-l";
const HEADER_BYTES: usize = STAMP_BYTES + 8 + CHECKSUM_BYTES;
/// A sync is cheaper when the file need not grow, so small frames go into zeros written ahead.
const PREPARED_BYTES: usize = 256 << 10;
const SMALL_FRAME_BYTES: usize = 16 << 10;

pub(crate) struct LogFile {
    pub number: u64,
    file: Box<dyn DiskFile>,
    /// Random, so that no message body can pass for a frame header.
    salt: u64,
    end: u64,
    size: u64,
}

impl LogFile {
    pub fn file_name(number: u64) -> String {
        format!("{number:010}.log")
    }

    /// Starts a file, in the place of the `spare` one if there is one: a sync costs half as much
    /// when the file need not grow, and the old frames fail under the new salt.
    pub fn create(disk: &dyn Disk, number: u64, spare: Option<u64>) -> Result<Self> {
        let (name, spare) = (Self::file_name(number), spare.map(Self::file_name));
        let mut file =
            spare.as_ref().map_or_else(|| disk.create(&name), |spare| disk.open(spare))?;
        let salt = fastrand::u64(..);
        file.write(0, &Self::header(salt))?;
        file.sync()?;
        if let Some(spare) = spare {
            disk.rename(&spare, &name)?;
            file = disk.open(&name)?;
        }
        disk.sync_names()?;
        Ok(Self { number, salt, end: HEADER_BYTES as u64, size: file.size()?, file })
    }

    /// All of an empty file.
    pub fn header(salt: u64) -> Vec<u8> {
        let mut header = codec::stamp(KIND);
        header.extend_from_slice(&salt.to_le_bytes());
        header.put_checksum(STAMP_BYTES);
        header
    }

    /// Whether a file may hold frames of its own.
    pub fn is_used(disk: &dyn Disk, number: u64) -> Result<bool> {
        let is_empty = |log: Replayed| log.file.end == HEADER_BYTES as u64;
        Ok(disk.open(&Self::file_name(number))?.size()? > HEADER_BYTES as u64
            && !Self::replay(disk, number, |_| Ok(())).is_ok_and(is_empty))
    }

    /// Passes each confirmed payload to `apply`.
    pub fn replay(
        disk: &dyn Disk,
        number: u64,
        mut apply: impl FnMut(&[u8]) -> Result<()>,
    ) -> Result<Replayed> {
        let file = disk.open(&Self::file_name(number))?;
        let bytes = file.read_all()?;
        codec::check_stamp(file.path(), &bytes, KIND)?;
        let salt = bytes.get(STAMP_BYTES..HEADER_BYTES).and_then(codec::checked);
        let salt =
            salt.ok_or_else(|| Fault::damaged(file.path(), "wrong checksum in its header"))?;
        let salt = word_at(salt, 0);

        let (mut last, mut end, mut is_continued) = (HEADER_BYTES, HEADER_BYTES, false);
        while !is_continued && let Some((kind, payload)) = read_frame(&bytes, end, Some(salt)) {
            match kind {
                FrameKind::Entries => apply(&unpack(payload)?)?,
                FrameKind::Seal => break,
                FrameKind::Continued => is_continued = true,
            }
            (last, end) = (end, end + FRAME_HEADER_BYTES + payload.len());
        }
        if (end + 1..bytes.len()).any(|offset| read_header(&bytes, offset, Some(salt)).is_some()) {
            let what = format!("confirmed data at byte {end} fails its checksum");
            return Err(Fault::damaged(file.path(), what));
        }
        let file = Self { number, file, salt, end: end as u64, size: end as u64 };
        Ok(Replayed { file, is_continued, last_frame: bytes[last..end].to_vec() })
    }

    /// Passes every intact payload of a damaged file to `apply`.
    pub fn rescue(
        disk: &dyn Disk,
        number: u64,
        mut apply: impl FnMut(&[u8]) -> Result<()>,
    ) -> Result<()> {
        let bytes = disk.open(&Self::file_name(number))?.read_all()?;
        let salt =
            bytes.get(STAMP_BYTES..HEADER_BYTES).and_then(codec::checked).map(|it| word_at(it, 0));
        let mut offset = HEADER_BYTES;
        while offset < bytes.len() {
            offset += match read_frame(&bytes, offset, salt) {
                Some((FrameKind::Entries, payload)) => {
                    apply(&unpack(payload)?).map(|()| FRAME_HEADER_BYTES + payload.len())?
                }
                // Only the salt can tell a later frame from one of the file's earlier life.
                None if salt.is_some() => 1,
                _ => break,
            };
        }
        Ok(())
    }

    /// Writes and syncs `frame`, whose first [`FRAME_HEADER_BYTES`] are left for the header.
    pub fn append(&mut self, frame: &mut [u8]) -> Result<()> {
        self.write(FrameKind::Entries, frame)?;
        self.end += frame.len() as u64;
        if self.end + FRAME_HEADER_BYTES as u64 > self.size && frame.len() < SMALL_FRAME_BYTES {
            // On a full disk the next frame's own write says so.
            let _ = self.file.write(self.end, &vec![0; PREPARED_BYTES]);
            self.size = self.end + PREPARED_BYTES as u64;
        }
        self.file.sync()
    }

    /// Marks the last frame as synced, so that damage to it is not taken for a torn write. The next
    /// frame overwrites the mark, and nothing is lost without it.
    pub fn seal(&mut self) {
        let _ = self.write(FrameKind::Seal, &mut [0; FRAME_HEADER_BYTES]);
    }

    /// Starts the next file, then says so in this one, so that a missing file is noticed.
    pub fn rotate(&mut self, disk: &dyn Disk, spare: Option<u64>) -> Result<()> {
        let next = Self::create(disk, self.number + 1, spare)?;
        self.write(FrameKind::Continued, &mut [0; FRAME_HEADER_BYTES])?;
        self.file.sync()?;
        *self = next;
        Ok(())
    }

    fn write(&mut self, kind: FrameKind, frame: &mut [u8]) -> Result<()> {
        let (header, payload) = frame.split_at_mut(FRAME_HEADER_BYTES);
        let len = payload.len() as u64;
        let detail = (kind as u64) << 32 | u64::from(crc32fast::hash(payload));
        let words = [len, detail, header_check(self.salt, self.end, len, detail)];
        header.copy_from_slice(words.map(u64::to_le_bytes).as_flattened());
        self.size = self.size.max(self.end + frame.len() as u64);
        self.file.write(self.end, frame)
    }
}

pub(crate) struct Replayed {
    pub file: LogFile,
    /// The log goes on in the next file.
    pub is_continued: bool,
    last_frame: Vec<u8>,
}

impl Replayed {
    /// Cuts off a torn tail, and makes durable what was read.
    pub fn settle(self) -> Result<LogFile> {
        let Self { file: mut log, is_continued, last_frame } = self;
        log.file.truncate(log.end)?;
        // After a failed sync, pages can be readable and yet not on their way to the disk.
        log.file.write(log.end - last_frame.len() as u64, &last_frame)?;
        log.file.sync()?;
        if !is_continued {
            log.seal();
        }
        Ok(log)
    }
}

#[derive(Clone, Copy)]
enum FrameKind {
    Entries = 1,
    Seal = 2,
    Continued = 3,
}

fn read_frame(bytes: &[u8], offset: usize, salt: Option<u64>) -> Option<(FrameKind, &[u8])> {
    let (kind, len, checksum) = read_header(bytes, offset, salt)?;
    let payload = bytes[offset + FRAME_HEADER_BYTES..].get(..len)?;
    (crc32fast::hash(payload) == checksum).then_some((kind, payload))
}

/// Without a salt, only the payload's checksum can tell a header from other bytes.
fn read_header(bytes: &[u8], offset: usize, salt: Option<u64>) -> Option<(FrameKind, usize, u32)> {
    let header = bytes.get(offset..offset + FRAME_HEADER_BYTES)?;
    let (len, detail) = (word_at(header, 0), word_at(header, 1));
    let kinds = [FrameKind::Entries, FrameKind::Seal, FrameKind::Continued];
    let kind = kinds.into_iter().find(|kind| *kind as u64 == detail >> 32)?;
    salt.is_none_or(|salt| word_at(header, 2) == header_check(salt, offset as u64, len, detail))
        .then_some((kind, len as usize, detail as u32))
}

fn header_check(salt: u64, offset: u64, len: u64, detail: u64) -> u64 {
    [offset, len, detail].into_iter().fold(salt, mix)
}

fn word_at(bytes: &[u8], index: usize) -> u64 {
    u64::from_le_bytes(bytes.as_chunks().0[index])
}
