//! A disk in memory that forgets what was not synced, fails a sync, fills up, and dies.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};

use super::Totals;
use super::image::{Image, Luck, Versions};
use crate::disk::{Disk, DiskFile};
use crate::fault::{Fault, Result};

/// Clones are one disk.
#[derive(Clone, Default)]
pub(super) struct SimulatedDisk(Arc<Mutex<State>>);

/// Runs while a file syncs, with the file's path, as other threads would.
pub(super) type Meanwhile = Arc<dyn Fn(&Path) + Send + Sync>;

#[derive(Default)]
pub(super) struct State {
    /// The process dies after this many more changes.
    pub dies_in: Option<u32>,
    pub is_dead: bool,
    /// A sync fails after this many more good ones.
    pub fails_sync_in: Option<u32>,
    pub has_failed_sync: bool,
    pub capacity: Option<usize>,
    /// A planted bug: syncs of files with this extension do nothing.
    pub skips_syncs_of: Option<&'static str>,
    pub meanwhile: Option<Meanwhile>,
    /// Is told the length of each read.
    pub on_read: Option<Box<dyn Fn(usize) + Send>>,
    pub totals: Totals,
    /// Every file ever created.
    files: Vec<Versions>,
    names: BTreeMap<String, usize>,
    synced_names: BTreeMap<String, usize>,
    unsynced_names: Vec<Naming>,
}

/// A create, a rename or a remove.
struct Naming {
    file: usize,
    from: Option<String>,
    to: Option<String>,
}

impl SimulatedDisk {
    pub fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock()
    }

    /// The state, for a change that the process lives to make.
    fn change(&self) -> Result<MutexGuard<'_, State>> {
        let mut state = self.state();
        state.is_dead |= count_down(&mut state.dies_in);
        if state.is_dead { Err(Fault::new("the process has died")) } else { Ok(state) }
    }

    fn file(&self, name: &str, file: usize) -> Box<dyn DiskFile> {
        Box::new(SimulatedFile { disk: self.clone(), path: name.into(), file })
    }
}

impl State {
    pub fn used(&self) -> usize {
        self.names.values().map(|&file| self.image(file).size).sum()
    }

    pub fn lose_power(&mut self) {
        let luck = Luck::draw();
        for naming in std::mem::take(&mut self.unsynced_names) {
            if luck.keeps() {
                naming.apply(&mut self.synced_names);
            }
        }
        self.names = self.synced_names.clone();
        self.files.iter_mut().for_each(|file| file.lose_power(luck));
    }

    fn free(&self) -> usize {
        self.capacity.map_or(1 << 40, |capacity| capacity.saturating_sub(self.used()))
    }

    fn image(&self, file: usize) -> &Image {
        self.files[file].current()
    }

    fn find(&self, name: &str) -> Result<usize> {
        let missing = || Fault::io("find", Path::new(name), ErrorKind::NotFound.into());
        self.names.get(name).copied().ok_or_else(missing)
    }

    fn find_or_create(&mut self, name: &str) -> usize {
        self.find(name).unwrap_or_else(|_| {
            self.files.push(Versions::new());
            self.name(self.files.len() - 1, None, Some(name));
            self.files.len() - 1
        })
    }

    fn name(&mut self, file: usize, from: Option<&str>, to: Option<&str>) {
        let naming = Naming { file, from: from.map(Into::into), to: to.map(Into::into) };
        naming.apply(&mut self.names);
        self.unsynced_names.push(naming);
    }

    fn try_sync(&mut self, path: &Path) -> Result<()> {
        if !count_down(&mut self.fails_sync_in) {
            return Ok(());
        }
        self.has_failed_sync = true;
        self.totals.add("failed syncs", 1);
        Err(Fault::failed_sync(path, io::Error::other("simulated")))
    }

    fn full(&mut self, path: &Path) -> Fault {
        self.totals.add("writes refused by a full disk", 1);
        Fault::io("write", path, ErrorKind::StorageFull.into())
    }
}

impl Naming {
    fn apply(&self, names: &mut BTreeMap<String, usize>) {
        if let Some(from) = self.from.as_ref().filter(|from| names.get(*from) == Some(&self.file)) {
            names.remove(from);
        }
        names.extend(self.to.clone().map(|to| (to, self.file)));
    }
}

impl Disk for SimulatedDisk {
    fn path(&self) -> &Path {
        Path::new("simulated")
    }

    fn list(&self) -> Result<Vec<String>> {
        Ok(self.state().names.keys().cloned().collect())
    }

    fn create(&self, name: &str) -> Result<Box<dyn DiskFile>> {
        let mut state = self.change()?;
        let file = state.find_or_create(name);
        state.files[file].resize(0);
        Ok(self.file(name, file))
    }

    fn open(&self, name: &str) -> Result<Box<dyn DiskFile>> {
        Ok(self.file(name, self.state().find(name)?))
    }

    fn rename(&self, from: &str, to: &str) -> Result<()> {
        let mut state = self.change()?;
        state.find(from).map(|file| state.name(file, Some(from), Some(to)))
    }

    fn remove(&self, name: &str) -> Result<()> {
        let mut state = self.change()?;
        state.find(name).map(|file| state.name(file, Some(name), None))
    }

    fn sync_names(&self) -> Result<()> {
        let mut state = self.change()?;
        state.try_sync(self.path())?;
        state.synced_names = state.names.clone();
        state.unsynced_names.clear();
        Ok(())
    }

    fn allocate(&self, name: &str, bytes: u64) -> Result<()> {
        let mut state = self.change()?;
        let file = state.find_or_create(name);
        if bytes as usize > state.image(file).size + state.free() {
            return Err(state.full(Path::new(name)));
        }
        let size = state.image(file).size.max(bytes as usize);
        state.files[file].resize(size);
        Ok(())
    }

    fn free_bytes(&self) -> Result<u64> {
        Ok(self.state().free() as u64)
    }
}

struct SimulatedFile {
    disk: SimulatedDisk,
    path: PathBuf,
    file: usize,
}

impl DiskFile for SimulatedFile {
    fn path(&self) -> &Path {
        &self.path
    }

    fn size(&self) -> Result<u64> {
        Ok(self.disk.state().image(self.file).size as u64)
    }

    fn read(&self, offset: u64, len: usize) -> Result<Vec<u8>> {
        let state = self.disk.state();
        let image = state.image(self.file);
        if offset as usize + len > image.size {
            return Err(Fault::io("read", &self.path, ErrorKind::UnexpectedEof.into()));
        }
        state.on_read.iter().for_each(|on_read| on_read(len));
        Ok(image.read(offset as usize, len))
    }

    fn write(&self, offset: u64, bytes: &[u8]) -> Result<()> {
        let (mut state, offset) = (self.disk.change()?, offset as usize);
        let room = (state.image(self.file).size + state.free()).saturating_sub(offset);
        let mut written = bytes.len().min(room);
        if state.dies_in == Some(0) && fastrand::bool() {
            state.is_dead = true;
            written = fastrand::usize(..=written);
        }
        if written > 0 {
            state.files[self.file].write(offset, &bytes[..written]);
        }
        if written < bytes.len() && !state.is_dead { Err(state.full(&self.path)) } else { Ok(()) }
    }

    fn truncate(&self, size: u64) -> Result<()> {
        self.disk.change()?.files[self.file].resize(size as usize);
        Ok(())
    }

    fn sync(&self) -> Result<()> {
        let meanwhile = self.disk.state().meanwhile.clone();
        if let Some(meanwhile) = meanwhile {
            meanwhile(&self.path);
        }
        let mut state = self.disk.change()?;
        if state.skips_syncs_of.is_some_and(|it| self.path.extension() == Some(it.as_ref())) {
            return Ok(());
        }
        let outcome = state.try_sync(&self.path);
        match outcome {
            Ok(()) => state.files[self.file].sync(),
            Err(_) => state.files[self.file].fail_sync(),
        }
        outcome
    }
}

/// Says whether a countdown has run out, which ends it.
fn count_down(left: &mut Option<u32>) -> bool {
    let has_run_out = *left == Some(0);
    *left = left.and_then(|left| left.checked_sub(1));
    has_run_out
}
