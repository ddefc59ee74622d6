//! The only way the store reaches files, so that tests can put a faulty disk in its place.

use std::fs::{self, File, TryLockError};
use std::io::ErrorKind;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use rustix::fs::FallocateFlags;

use crate::fault::{Fault, Result};

/// One flat folder. Names and contents are durable only after the matching sync.
pub(crate) trait Disk: Send + Sync {
    fn path(&self) -> &Path;
    fn list(&self) -> Result<Vec<String>>;
    /// Creates an empty file, replacing any of that name.
    fn create(&self, name: &str) -> Result<Box<dyn DiskFile>>;
    fn open(&self, name: &str) -> Result<Box<dyn DiskFile>>;
    fn rename(&self, from: &str, to: &str) -> Result<()>;
    fn remove(&self, name: &str) -> Result<()>;
    fn sync_names(&self) -> Result<()>;
    /// Makes sure that a file of this name occupies `bytes`, whatever it holds.
    fn allocate(&self, name: &str, bytes: u64) -> Result<()>;
    fn free_bytes(&self) -> Result<u64>;

    /// The size of all files together.
    fn used_bytes(&self) -> Result<u64> {
        // A merge may remove a file once it is listed.
        Ok(self.list()?.iter().filter_map(|name| self.open(name).ok()?.size().ok()).sum())
    }
}

pub(crate) trait DiskFile: Send + Sync {
    fn path(&self) -> &Path;
    fn size(&self) -> Result<u64>;
    fn read(&self, offset: u64, len: usize) -> Result<Vec<u8>>;
    fn write(&self, offset: u64, bytes: &[u8]) -> Result<()>;
    fn truncate(&self, size: u64) -> Result<()>;
    /// Fails also if the file is no longer under its name, since no restart would find it.
    fn sync(&self) -> Result<()>;

    /// Waits until the disk has taken all before `offset`, and starts on the rest. It makes nothing
    /// durable.
    fn write_behind(&self, _offset: u64) -> Result<()> {
        Ok(())
    }

    fn read_all(&self) -> Result<Vec<u8>> {
        self.read(0, self.size()? as usize)
    }
}

/// A real folder, locked against a second server.
pub(crate) struct Folder {
    path: PathBuf,
    handle: File,
    identity: Identity,
    is_writable: bool,
}

impl Folder {
    /// Locks a folder for writing, creating it if need be.
    pub fn create(path: &Path) -> Result<Self> {
        if !path.exists() {
            fs::create_dir_all(path)
                .map_err(|error| Fault::io("create the folder", path, error))?;
            let parent = File::open(path.join("..")).and_then(|parent| parent.sync_all());
            parent.map_err(|error| Fault::io("sync the parent of", path, error))?;
        }
        let mut folder = Self::lock(path)?;
        folder.is_writable = true;
        Ok(folder)
    }

    /// Locks a folder for reading.
    pub fn lock(path: &Path) -> Result<Self> {
        let handle = File::open(path).map_err(|error| Fault::io("open", path, error))?;
        let identity = Identity::of(&handle, path)?;
        match handle.try_lock() {
            Ok(()) => Ok(Self { path: path.to_owned(), handle, identity, is_writable: false }),
            Err(TryLockError::WouldBlock) => Err(Fault::new(format!(
                "the data folder {} is in use by another laterq server; stop it, or choose another folder with --data",
                path.display()
            ))),
            Err(TryLockError::Error(error)) => Err(Fault::io("lock", path, error)),
        }
    }

    /// Lets another store open the folder.
    pub fn unlock(&self) {
        // Closing the handle, at the latest when the process ends, unlocks too.
        let _ = self.handle.unlock();
    }

    /// Keeps the store out of another folder that has taken the place of its own.
    fn path_of(&self, name: &str) -> Result<PathBuf> {
        self.identity.check(&self.path).map(|()| self.path.join(name))
    }

    fn file(&self, name: &str, create: bool) -> Result<Box<dyn DiskFile>> {
        let path = self.path_of(name)?;
        let file = File::options()
            .read(true)
            .write(self.is_writable)
            .create(create)
            .truncate(create)
            .open(&path);
        let file = file.map_err(|error| Fault::io("open", &path, error))?;
        Ok(Box::new(FolderFile { identity: Identity::of(&file, &path)?, path, file }))
    }
}

impl Drop for Folder {
    /// Closing is not enough while another thread's child process still has a copy of the handle.
    fn drop(&mut self) {
        self.unlock();
    }
}

impl Disk for Folder {
    fn path(&self) -> &Path {
        &self.path
    }

    fn list(&self) -> Result<Vec<String>> {
        self.identity.check(&self.path)?;
        let names = fs::read_dir(&self.path).and_then(|entries| {
            entries.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect()
        });
        names.map_err(|error| Fault::io("list", &self.path, error))
    }

    fn create(&self, name: &str) -> Result<Box<dyn DiskFile>> {
        self.file(name, true)
    }

    fn open(&self, name: &str) -> Result<Box<dyn DiskFile>> {
        self.file(name, false)
    }

    fn rename(&self, from: &str, to: &str) -> Result<()> {
        let to = self.path_of(to)?;
        fs::rename(self.path.join(from), &to).map_err(|error| Fault::io("replace", &to, error))
    }

    fn remove(&self, name: &str) -> Result<()> {
        let path = self.path_of(name)?;
        fs::remove_file(&path).map_err(|error| Fault::io("remove", &path, error))
    }

    fn sync_names(&self) -> Result<()> {
        self.handle.sync_all().map_err(|error| Fault::failed_sync(&self.path, error))
    }

    fn allocate(&self, name: &str, bytes: u64) -> Result<()> {
        let path = self.path_of(name)?;
        let file = File::options().write(true).create(true).truncate(false).open(&path);
        let allocate = |file| Ok(rustix::fs::fallocate(file, FallocateFlags::empty(), 0, bytes)?);
        match file.and_then(allocate) {
            // Such a file system cannot promise space, and the store must still run on it.
            Err(error) if error.kind() == ErrorKind::Unsupported => Ok(()),
            outcome => outcome.map_err(|error| Fault::io("allocate", &path, error)),
        }
    }

    fn free_bytes(&self) -> Result<u64> {
        let status = rustix::fs::fstatvfs(&self.handle);
        let status = status.map_err(|error| Fault::io("measure", &self.path, error.into()))?;
        Ok(status.f_bavail * status.f_frsize)
    }
}

/// A device and an inode.
#[derive(PartialEq, Eq)]
struct Identity(u64, u64);

impl Identity {
    fn of(file: &File, path: &Path) -> Result<Self> {
        let found = file.metadata().map_err(|error| Fault::io("measure", path, error))?;
        Ok(Self(found.dev(), found.ino()))
    }

    fn at(path: &Path) -> std::io::Result<Self> {
        // This asks for no time. Once a file's times have been read, Linux updates them at its next
        // write, which can cost each sync of the log a second write. Some sandboxes refuse the call.
        #[cfg(target_os = "linux")]
        {
            use rustix::fs::{AtFlags, CWD, StatxFlags, makedev, statx};

            if let Ok(found) = statx(CWD, path, AtFlags::empty(), StatxFlags::INO) {
                return Ok(Self(makedev(found.stx_dev_major, found.stx_dev_minor), found.stx_ino));
            }
        }
        fs::metadata(path).map(|found| Self(found.dev(), found.ino()))
    }

    /// Fails if `path` is known to lead elsewhere, or nowhere.
    fn check(&self, path: &Path) -> Result<()> {
        let is_gone = match Self::at(path) {
            Ok(found) => found != *self,
            Err(error) => matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory),
        };
        if is_gone { Err(Fault::lost(path)) } else { Ok(()) }
    }
}

struct FolderFile {
    path: PathBuf,
    file: File,
    identity: Identity,
}

impl FolderFile {
    fn named<T>(&self, action: &str, result: std::io::Result<T>) -> Result<T> {
        result.map_err(|error| Fault::io(action, &self.path, error))
    }
}

impl DiskFile for FolderFile {
    fn path(&self) -> &Path {
        &self.path
    }

    fn size(&self) -> Result<u64> {
        Ok(self.named("measure", self.file.metadata())?.len())
    }

    fn read(&self, offset: u64, len: usize) -> Result<Vec<u8>> {
        let mut bytes = vec![0; len];
        self.named("read", self.file.read_exact_at(&mut bytes, offset))?;
        Ok(bytes)
    }

    fn write(&self, offset: u64, bytes: &[u8]) -> Result<()> {
        self.named("write", self.file.write_all_at(bytes, offset))
    }

    fn truncate(&self, size: u64) -> Result<()> {
        self.named("truncate", self.file.set_len(size))
    }

    fn sync(&self) -> Result<()> {
        self.file.sync_data().map_err(|error| Fault::failed_sync(&self.path, error))?;
        self.identity.check(&self.path)
    }

    #[cfg(target_os = "linux")]
    #[allow(unsafe_code)]
    fn write_behind(&self, offset: u64) -> Result<()> {
        let file = std::os::fd::AsRawFd::as_raw_fd(&self.file);
        // A length of 0 reaches to the end of the file.
        let steps = [
            (0, offset, libc::SYNC_FILE_RANGE_WAIT_BEFORE),
            (offset, 0, libc::SYNC_FILE_RANGE_WRITE),
        ];
        for (start, len, flags) in steps {
            // SAFETY: the call takes no pointer, and the file is open.
            let failed = unsafe { libc::sync_file_range(file, start as _, len as _, flags) } != 0;
            // Some sandboxes lack the call. Any other error is reported only once: not by the sync.
            let error = failed.then(std::io::Error::last_os_error);
            if let Some(error) = error.filter(|it| it.kind() != ErrorKind::Unsupported) {
                return Err(Fault::failed_sync(&self.path, error));
            }
        }
        Ok(())
    }
}
