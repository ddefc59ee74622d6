//! Filling a folder with the leader's runs, when the journal no longer has what follows its own.

use std::collections::BTreeSet;
use std::io::Read;
use std::sync::Arc;

use laterq_core::journal::Place;
use laterq_core::{BackupFile, Error};

use super::{Activity, FolderCopy, Member, folder};
use crate::disk::DiskFile;
use crate::fault::{Fault, Result};
use crate::files::{Manifest, Membership, number_of};
use crate::tree::{Cache, Run};

const PIECE_BYTES: u64 = 1 << 20;

pub(super) struct Copying {
    place: Place,
    runs: BTreeSet<u64>,
    files: Vec<BackupFile>,
    /// The copy of the last of `files`, and its length so far.
    open: Option<(Box<dyn DiskFile>, u64)>,
}

impl Member {
    /// Returns the pause, as all work does.
    pub(super) fn begin_copy(&mut self) -> i64 {
        tracing::info!("the journal lacks what follows this node's folder; copying the leader's");
        self.store.stop();
        (self.activity, self.behind_since) = (Activity::Copying(None), self.steady_ms());
        0
    }

    /// After a fault it starts again.
    pub(super) fn copy(&mut self, ask: impl FnOnce() -> Result<FolderCopy, Error>) -> Result<i64> {
        let Activity::Copying(copying) = &mut self.activity else { return Ok(0) };
        let mut copying = match copying.take() {
            Some(copying) => copying,
            None => self.make_room_for(ask().map_err(cannot_copy)?)?,
        };
        let disk = self.setting.disk.clone();
        let Some(source) = copying.files.last_mut() else {
            self.put_in_force(copying.runs, copying.place)?;
            tracing::info!(frame = copying.place.frame, "the leader's folder is copied");
            return self.reopen().map(|()| 0);
        };
        let (file, offset) = match copying.open.take() {
            Some(open) => open,
            None => (disk.create(&source.name)?, 0),
        };
        let mut piece = vec![0; PIECE_BYTES.min(source.size - offset) as usize];
        source.content.read_exact(&mut piece).map_err(cannot_copy)?;
        file.write(offset, &piece)?;
        let end = offset + piece.len() as u64;
        if end < source.size {
            file.write_behind(offset)?;
            copying.open = Some((file, end));
        } else {
            file.sync()?;
            copying.files.pop();
        }
        (self.activity, self.progress_at) = (Activity::Copying(Some(copying)), self.steady_ms());
        Ok(0)
    }

    /// The old runs go only now that the leader has answered.
    fn make_room_for(&self, FolderCopy { mut files, place }: FolderCopy) -> Result<Copying> {
        let place = place.ok_or_else(|| cannot_copy("it is not a node's"))?;
        self.put_in_force(BTreeSet::new(), Place { frame: 0, checksum: self.charter.id })?;
        let (disk, run_of) = (&self.setting.disk, |name: &str| number_of(name, ".run"));
        let mut old = disk.list()?.into_iter().filter(|name| run_of(name).is_some());
        old.try_for_each(|name| disk.remove(&name))?;
        files.retain(|file| run_of(&file.name).is_some());
        let runs = files.iter().filter_map(|file| run_of(&file.name)).collect();
        Ok(Copying { place, runs, files, open: None })
    }

    fn put_in_force(&self, runs: BTreeSet<u64>, place: Place) -> Result<()> {
        let disk = &*self.setting.disk;
        let mut manifest = Manifest::read(disk)?;
        for &number in &runs {
            let age = Run::open(disk, number, Arc::new(Cache::new(0)))?.label.last_log;
            manifest.first_log = manifest.first_log.max(age + 1);
        }
        manifest.runs = runs;
        manifest.membership = Some(Membership { set: self.charter.id, place, is_stranded: false });
        folder::replace_manifest(disk, manifest)
    }
}

fn cannot_copy(cause: impl std::fmt::Display) -> Fault {
    Fault::temporary(format!("cannot copy the leader's folder: {cause}"))
}
