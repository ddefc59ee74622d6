//! A real file system that is soon full.

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;
use laterq_services::tools::{debian, output};
use tempfile::TempDir;

/// Dropping it unmounts and removes it.
pub struct SmallDisk(TempDir);

impl SmallDisk {
    /// It needs root. It is no tmpfs, whose files would count as the server's memory.
    pub fn new(bytes: u64) -> Result<Self> {
        debian(&["e2fsprogs"])?;
        let disk = Self(TempDir::new()?);
        let image = disk.0.path().join("image");
        File::create(&image)?.set_len(bytes)?;
        fs::create_dir(disk.root())?;
        output(Command::new("mkfs.ext4").args(["-q", "-m0"]).arg(&image))?;
        output(Command::new("mount").args(["-o", "loop"]).arg(image).arg(disk.root()))?;
        Ok(disk)
    }

    pub fn root(&self) -> PathBuf {
        self.0.path().join("mounted")
    }
}

impl Drop for SmallDisk {
    fn drop(&mut self) {
        _ = output(Command::new("umount").arg(self.root()));
    }
}
