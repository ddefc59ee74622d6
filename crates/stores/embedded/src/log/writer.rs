//! Writing frames and changing files, in steps that can each be tried again.

use std::collections::VecDeque;
use std::sync::Arc;

use parking_lot::Mutex;

use super::{Chain, FRAME_HEADER_BYTES, LogFile};
use crate::disk::Disk;
use crate::fault::Result;
use crate::packing::Packer;

const KEPT_BUFFER_BYTES: usize = 2 << 20;
/// A frame under this part of a memtable mostly has cancels, leases and acks. Packing those takes
/// longer than a local disk needs for the bytes that it saves.
const PLAIN_FRAME_SHARE: usize = 1024;

pub(crate) struct LogWriter {
    disk: Arc<dyn Disk>,
    file: LogFile,
    /// Takes the frames instead of the file.
    chain: Option<Arc<Chain>>,
    /// Each is emptied once it is written, and removed once its file has ended.
    closing_frames: VecDeque<Vec<u8>>,
    frame: Vec<u8>,
    packer: Packer,
}

impl LogWriter {
    pub fn new(
        disk: Arc<dyn Disk>,
        file: LogFile,
        chain: Option<Arc<Chain>>,
        memtable_bytes: usize,
    ) -> Self {
        let (closing_frames, frame) = Default::default();
        let packer =
            Packer::new(if chain.is_some() { 0 } else { memtable_bytes / PLAIN_FRAME_SHARE });
        Self { disk, file, chain, closing_frames, frame, packer }
    }

    /// Marks what is synced as such, unless a write is half done.
    pub fn seal(&mut self) {
        if self.chain.is_none() && self.closing_frames.is_empty() && self.frame.is_empty() {
            self.file.seal();
        }
    }

    /// Trades an empty buffer for the frames to write next.
    pub(super) fn take(&mut self, closing_frames: &mut Vec<Vec<u8>>, frame: &mut Vec<u8>) {
        self.closing_frames.extend(closing_frames.drain(..));
        std::mem::swap(&mut self.frame, frame);
    }

    pub(super) fn write_taken(&mut self, spare: &Mutex<Option<u64>>) -> Result<()> {
        while let Some(closing) = self.closing_frames.front_mut() {
            append(&mut self.file, self.chain.as_deref(), &mut self.packer, closing)?;
            self.chain.iter().for_each(|chain| chain.note_end_of_file(self.file.number));
            let spare = spare.lock().take();
            self.file.rotate(&*self.disk, spare)?;
            self.closing_frames.pop_front();
        }
        append(&mut self.file, self.chain.as_deref(), &mut self.packer, &mut self.frame)
    }
}

fn append(
    file: &mut LogFile,
    chain: Option<&Chain>,
    packer: &mut Packer,
    frame: &mut Vec<u8>,
) -> Result<()> {
    if frame.len() > FRAME_HEADER_BYTES {
        packer.pack(frame, FRAME_HEADER_BYTES);
        match chain {
            Some(chain) => chain.append(&frame[FRAME_HEADER_BYTES..])?,
            None => file.append(frame)?,
        }
    }
    frame.clear();
    frame.shrink_to(KEPT_BUFFER_BYTES);
    Ok(())
}
