//! A file's bytes, and what a power loss leaves of them.

use std::collections::BTreeMap;
use std::ops::Range;

const SECTOR_BYTES: usize = 512;

/// One version of a file. Zeros at its end take no memory.
#[derive(Clone, Default)]
pub(super) struct Image {
    pub size: usize,
    bytes: Vec<u8>,
}

impl Image {
    pub fn read(&self, offset: usize, len: usize) -> Vec<u8> {
        let stored = self.bytes.get(offset..).unwrap_or_default();
        let mut bytes = Vec::with_capacity(len);
        bytes.extend_from_slice(&stored[..len.min(stored.len())]);
        bytes.resize(len, 0);
        bytes
    }

    fn write(&mut self, offset: usize, bytes: &[u8]) {
        let end = offset + bytes.len();
        self.size = self.size.max(end);
        if end >= self.bytes.len() && bytes.iter().fold(0, |any, byte| any | byte) == 0 {
            self.bytes.truncate(offset);
        } else {
            self.bytes.resize(self.bytes.len().max(end), 0);
            self.bytes[offset..end].copy_from_slice(bytes);
        }
    }

    fn resize(&mut self, size: usize) {
        self.size = size;
        self.bytes.truncate(size);
    }
}

/// A file as the page cache shows it, and as the disk may hold it.
pub(super) struct Versions {
    /// From the last synced one on.
    images: Vec<Image>,
    /// By offset, sectors that a failed sync did not write. They stay readable, but no later sync
    /// writes them unless they are written again.
    dropped: BTreeMap<usize, Dropped>,
}

struct Dropped {
    on_disk: Vec<u8>,
    is_written_again: bool,
}

impl Versions {
    pub fn new() -> Self {
        Self { images: vec![Image::default()], dropped: BTreeMap::new() }
    }

    pub fn current(&self) -> &Image {
        &self.images[self.images.len() - 1]
    }

    pub fn write(&mut self, offset: usize, bytes: &[u8]) {
        self.edit(offset..offset + bytes.len(), |image| image.write(offset, bytes));
    }

    pub fn resize(&mut self, size: usize) {
        let changed = if size < self.current().size { size..usize::MAX } else { 0..0 };
        self.edit(changed, |image| image.resize(size));
    }

    pub fn sync(&mut self) {
        self.images.drain(..self.images.len() - 1);
        self.dropped.retain(|_, sector| !sector.is_written_again);
    }

    pub fn fail_sync(&mut self) {
        let on_disk = self.on_disk(Luck::draw());
        self.images.drain(..self.images.len() - 1);
        self.dropped.clear();
        for offset in (0..self.current().bytes.len().max(on_disk.bytes.len())).step_by(SECTOR_BYTES)
        {
            let on_disk = on_disk.read(offset, SECTOR_BYTES);
            if on_disk != self.current().read(offset, SECTOR_BYTES) {
                self.dropped.insert(offset, Dropped { on_disk, is_written_again: false });
            }
        }
    }

    pub fn lose_power(&mut self, luck: Luck) {
        if self.images.len() > 1 || !self.dropped.is_empty() {
            *self = Self { images: vec![self.on_disk(luck)], dropped: BTreeMap::new() };
        }
    }

    /// Takes the size, and each sector, from any version since the last sync.
    fn on_disk(&self, luck: Luck) -> Image {
        let pick = || self.images[1..].iter().rfind(|_| luck.keeps()).unwrap_or(&self.images[0]);
        let longest = self.images.iter().map(|image| image.bytes.len()).max().unwrap_or(0);
        let mut mixed = Image::default();
        for offset in (0..longest).step_by(SECTOR_BYTES) {
            mixed.bytes.extend(pick().read(offset, SECTOR_BYTES));
        }
        for (offset, sector) in &self.dropped {
            if !(sector.is_written_again && luck.keeps()) {
                mixed.write(*offset, &sector.on_disk);
            }
        }
        mixed.resize(pick().size);
        mixed
    }

    fn edit(&mut self, changed: Range<usize>, edit: impl FnOnce(&mut Image)) {
        let first_sector = changed.start / SECTOR_BYTES * SECTOR_BYTES;
        for (_, sector) in self.dropped.range_mut(first_sector..changed.end) {
            sector.is_written_again = true;
        }
        let mut image = self.current().clone();
        edit(&mut image);
        self.images.push(image);
    }
}

/// The chance, in percent, that an unsynced change reaches the disk.
#[derive(Clone, Copy)]
pub(super) struct Luck(u8);

impl Luck {
    pub fn draw() -> Self {
        Self([0, 30, 50, 70, 90, 100][fastrand::usize(..6)])
    }

    pub fn keeps(self) -> bool {
        fastrand::u8(..100) < self.0
    }
}
