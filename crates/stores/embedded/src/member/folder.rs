//! Making a folder a node's, and opening it as that.

use std::sync::Arc;

use laterq_core::journal::{Charter, Place};

use super::Setting;
use crate::background;
use crate::codec::FORMAT_VERSION;
use crate::disk::Disk;
use crate::fault::{Fault, Result};
use crate::files::{MANIFEST, Manifest, Membership, number_of};
use crate::log::{Chain, LogFile};
use crate::open::EmbeddedStore;

pub(crate) fn membership_of(disk: &dyn Disk) -> Result<Option<Membership>> {
    let is_used = disk.list()?.iter().any(|name| name == MANIFEST);
    if is_used { Ok(Manifest::read(disk)?.membership) } else { Ok(None) }
}

/// Why a node's folder is no single server's.
pub(crate) fn needs_journal(disk: &dyn Disk, membership: Membership) -> Fault {
    if membership.is_stranded {
        return stranded(disk, membership.place);
    }
    let path = disk.path().display();
    Fault::new(format!(
        "the data folder {path} belongs to a replicated set, whose journal has its latest changes; \
         give `journal`, or end the set with `laterq leave {path} --journal URL`"
    ))
}

pub(super) fn stranded(disk: &dyn Disk, place: Place) -> Fault {
    Fault::new(format!(
        "the data folder {} holds confirmed changes, up to frame {}, that its journal has lost; {AFTER_LOSS}",
        disk.path().display(),
        place.frame
    ))
}

pub(super) const AFTER_LOSS: &str = "to keep them, stop all nodes, run `laterq leave FOLDER --force` \
    on the folder with the highest frame, and start a new set from it; to drop them, empty the folder";

/// Returns the charter of the set to which the folder belongs from now on.
pub(super) fn enter(setting: &Setting, secret: [u8; 32], new_key: [u64; 2]) -> Result<Charter> {
    let (disk, journal) = (&*setting.disk, &setting.journal);
    let (path, name) = (disk.path().display(), journal.name());
    let found = journal.charter().map_err(Fault::temporary)?;
    found.iter().try_for_each(|charter| check(setting, charter))?;
    match (membership_of(disk)?, found) {
        (Some(membership), _) if membership.is_stranded => Err(stranded(disk, membership.place)),
        (Some(membership), Some(charter)) if charter.id == membership.set => Ok(charter),
        (Some(_), Some(_)) => Err(Fault::new(format!(
            "the data folder {path} belongs to another set than the journal {name}; \
             correct `journal`, or empty the folder to join this set"
        ))),
        (Some(membership), None) => Err(Fault::new(format!(
            "the data folder {path} belongs to a replicated set, and the journal {name} has none; \
             correct `journal`. If the journal is lost, `laterq leave {path} --force` makes this a \
             single server's folder, with the changes up to frame {}",
            membership.place.frame
        ))),
        (None, found) => adopt(setting, found, secret, new_key),
    }
}

/// It holds only rows, and writes none until it leads.
pub(super) fn open(setting: &Setting) -> Result<(Arc<EmbeddedStore>, Arc<Chain>)> {
    let Setting { disk, options, journal, steady, .. } = setting;
    let lost = || Fault::lost(&disk.path().join(MANIFEST));
    let saved = membership_of(&**disk)?.ok_or_else(lost)?.place;
    let chain = Arc::new(Chain::new(journal.clone(), steady.clone(), saved));
    let store =
        EmbeddedStore::recover_with(disk.clone(), options, [0; 2], Some(chain.clone()), |_, _| {
            Ok(())
        })?;
    if setting.folder.is_some() {
        store.start_threads()?;
    }
    Ok((Arc::new(store), chain))
}

/// Puts `manifest` in force, with an empty log after all files and runs. The next start removes the rest.
pub(super) fn replace_manifest(disk: &dyn Disk, mut manifest: Manifest) -> Result<()> {
    let logs = disk.list()?.into_iter().filter_map(|name| number_of(&name, ".log"));
    manifest.first_log = logs.map(|log| log + 1).fold(manifest.first_log, u64::max);
    LogFile::create(disk, manifest.first_log, None)?;
    manifest.write(disk)
}

fn check(setting: &Setting, charter: &Charter) -> Result<()> {
    let name = setting.journal.name();
    if charter.format > FORMAT_VERSION {
        return Err(Fault::newer_format(format!(
            "the journal {name} has format version {}, and this laterq reads version \
             {FORMAT_VERSION}; upgrade laterq",
            charter.format
        )));
    }
    if setting.options.test_clock && !charter.test_clock {
        return Err(Fault::new(format!(
            "the set of the journal {name} was created without --test-clock, and moving its clock \
             would deliver real messages; use a new journal"
        )));
    }
    Ok(())
}

/// For an empty folder, or a single server's. A crash between the journal's change and the folder's
/// is harmless, since the folder is known again by its origin.
fn adopt(
    setting: &Setting,
    found: Option<Charter>,
    secret: [u8; 32],
    new_key: [u64; 2],
) -> Result<Charter> {
    let Setting { disk, options, journal, .. } = setting;
    let alone = EmbeddedStore::recover_with(disk.clone(), options, new_key, None, |_, _| Ok(()))?;
    background::rotate(&alone.shared);
    background::flush_all(&alone.shared)?;
    let mut manifest = alone.shared.files.manifest.lock().clone();
    drop(alone);

    let Manifest { hash_key, test_clock, .. } = manifest;
    let has_data = !manifest.runs.is_empty();
    if has_data && found.is_none() && manifest.origin.is_none() {
        manifest.origin = Some(fastrand::u64(..));
        manifest.write(&**disk)?;
    }
    let origin = manifest.origin.take().map(|checksum| Place { frame: 1, checksum });
    let beginning = |id| Place { frame: 0, checksum: id };
    let charter = match found {
        Some(charter) => charter,
        None => {
            let (id, format) = (fastrand::u64(..), FORMAT_VERSION);
            let origin = origin.unwrap_or(beginning(id));
            let wanted = Charter { id, format, secret, hash_key, test_clock, origin };
            journal.found(&wanted).map_err(Fault::temporary)?
        }
    };
    check(setting, &charter)?;
    if has_data && origin != Some(charter.origin) {
        return Err(Fault::new(format!(
            "the data folder {} holds a single server's data, and the journal {} has a set already; \
             give that server a new journal, or join this set with an empty folder",
            disk.path().display(),
            journal.name()
        )));
    }
    let place = origin.unwrap_or(beginning(charter.id));
    manifest.membership = Some(Membership { set: charter.id, place, is_stranded: false });
    (manifest.hash_key, manifest.test_clock) = (charter.hash_key, charter.test_clock);
    manifest.write(&**disk).map(|()| charter)
}
