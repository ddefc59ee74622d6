//! A folder that a command fills, and that must not pass for whole until it is.

use std::fs::{self, File};
use std::io::{self, BufWriter, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::exit::Exit;

/// Removes what it has made when dropped, unless it is kept.
pub struct NewFolder {
    path: PathBuf,
    was_created: bool,
    files: Vec<PathBuf>,
}

impl NewFolder {
    pub fn create(path: &Path) -> Result<Self> {
        let folder = Self { path: path.into(), was_created: !path.exists(), files: Vec::new() };
        if folder.was_created {
            let created = fs::create_dir_all(path).and_then(|()| sync_folder(&path.join("..")));
            created.with_context(|| format!("cannot create {}", path.display()))?;
        }
        Ok(folder)
    }

    /// Makes the file and its name durable, and gives its size.
    pub fn write(&mut self, name: &str, content: &mut impl Read) -> Result<u64> {
        let path = self.path.join(name);
        self.write_at(&path, content).with_context(|| format!("cannot write {}", path.display()))
    }

    /// Counts the files.
    pub fn keep(mut self) -> u64 {
        self.was_created = false;
        std::mem::take(&mut self.files).len() as u64
    }

    fn write_at(&mut self, path: &Path, content: &mut impl Read) -> io::Result<u64> {
        let mut options = File::options();
        // The data holds webhook secrets.
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
        let file = options.write(true).create_new(true).open(path)?;
        self.files.push(path.to_owned());
        let mut file = BufWriter::with_capacity(1 << 20, file);
        let size = io::copy(content, &mut file)?;
        file.into_inner()?.sync_all()?;
        sync_folder(&self.path)?;
        Ok(size)
    }
}

impl Drop for NewFolder {
    fn drop(&mut self) {
        for file in self.files.iter().rev() {
            let _ = fs::remove_file(file);
        }
        if self.was_created {
            let _ = fs::remove_dir(&self.path);
        }
    }
}

pub fn refuse_if_used(path: &Path) -> Result<()> {
    let cause = match path {
        _ if has_entries(path) => "is not empty",
        _ if path.exists() && !path.is_dir() => "is not a folder",
        _ => return Ok(()),
    };
    Err(Exit::BadInput.because(format!("{} {cause}; name a new or empty folder", path.display())))
}

pub fn has_entries(path: &Path) -> bool {
    fs::read_dir(path).is_ok_and(|mut entries| entries.next().is_some())
}

fn sync_folder(path: &Path) -> io::Result<()> {
    if cfg!(unix) { File::open(path)?.sync_all() } else { Ok(()) }
}
