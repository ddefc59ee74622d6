//! Reading a run from end to end without its index: to verify it, or to save what is intact.

use std::sync::Arc;

use super::section::{self, SectionKind};
use super::{Cache, Label, Run, RunWriter};
use crate::codec::Reader;
use crate::disk::Disk;
use crate::fault::Result;
use crate::packing::unpack;
use crate::tree::{Entry, Key};

impl Run {
    pub fn verify(disk: &dyn Disk, number: u64) -> Result<()> {
        let run = Self::open(disk, number, Arc::new(Cache::new(0)))?;
        section::walk(&*run.file, |_, _| Ok(()))?.map_or(Ok(()), Err)
    }

    /// Either of the two copies of a run's label, if one is intact.
    pub fn rescue_label(disk: &dyn Disk, number: u64) -> Result<Option<Label>> {
        let mut label = None;
        section::walk(&*disk.open(&Self::file_name(number))?, |kind, bytes| {
            if kind == SectionKind::Label {
                label = Some(Label::decode(&mut Reader(bytes))?);
            }
            Ok(())
        })?;
        Ok(label)
    }

    pub fn rescue_entries(disk: &dyn Disk, number: u64, writer: &mut RunWriter) -> Result<()> {
        section::walk(&*disk.open(&Self::file_name(number))?, |kind, bytes| {
            let entries = unpack(if kind == SectionKind::Block { bytes } else { &[] })?;
            let (reader, mut base) = (&mut Reader(&entries), Key::default());
            while !reader.0.is_empty() {
                let entry = Entry::decode(base, reader)?;
                writer.push(entry)?;
                base = entry.key;
            }
            Ok(())
        })
        .map(drop)
    }
}
