//! Writing frames and changing files, in steps that can each be tried again.

use std::collections::VecDeque;
use std::sync::Arc;

use parking_lot::Mutex;

use super::LogFile;
use crate::disk::Disk;
use crate::fault::Result;

const KEPT_BUFFER_BYTES: usize = 2 << 20;

pub(crate) struct LogWriter {
    disk: Arc<dyn Disk>,
    file: LogFile,
    /// Each is emptied once it is written, and removed once its file has ended.
    closing_frames: VecDeque<Vec<u8>>,
    frame: Vec<u8>,
}

impl LogWriter {
    pub fn new(disk: Arc<dyn Disk>, file: LogFile) -> Self {
        Self { disk, file, closing_frames: VecDeque::new(), frame: Vec::new() }
    }

    /// Marks what is synced as such, unless a write is half done.
    pub fn seal(&mut self) {
        if self.closing_frames.is_empty() && self.frame.is_empty() {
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
            append(&mut self.file, closing)?;
            let spare = spare.lock().take();
            self.file.rotate(&*self.disk, spare)?;
            self.closing_frames.pop_front();
        }
        append(&mut self.file, &mut self.frame)
    }
}

fn append(file: &mut LogFile, frame: &mut Vec<u8>) -> Result<()> {
    if !frame.is_empty() {
        file.append(frame)?;
        frame.clear();
        frame.shrink_to(KEPT_BUFFER_BYTES);
    }
    Ok(())
}
