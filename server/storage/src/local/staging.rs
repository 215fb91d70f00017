//! Writes a file under a hidden name, syncs it, gives it its real name, and syncs its folder.

use std::fs::{self, File};
use std::io::{self, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use object_store::PutPayload;
use parking_lot::Mutex;
use uuid::Uuid;

use super::Syncs;

#[derive(Debug, Default)]
pub(super) struct Disk {
    /// Held while folders are made, so that nobody relies on one that is not yet durable.
    making_folders: Mutex<()>,
    #[cfg(test)]
    pub(super) steps: Mutex<Vec<String>>,
}

#[derive(Clone, Copy)]
pub(super) enum Existing {
    Replace,
    Keep,
}

#[derive(Debug)]
pub(super) struct Staged {
    disk: Arc<Disk>,
    file: Mutex<File>,
    hidden: PathBuf,
    target: PathBuf,
}

impl Staged {
    pub(super) fn create(disk: Arc<Disk>, target: PathBuf) -> io::Result<Self> {
        let folder = parent(&target)?;
        // Spark skips names that start with a dot, and `object_store` those that end in `#digits`.
        let hidden = folder.join(format!(".{}#0", Uuid::new_v4()));
        let create = || {
            let alone = disk.making_folders.lock();
            disk.make_folder(folder)?;
            drop(alone);
            File::create_new(&hidden)
        };
        let file = Mutex::new(match create() {
            // VACUUM deletes empty folders, and may have taken this one just now.
            Err(error) if error.kind() == io::ErrorKind::NotFound => create()?,
            other => other?,
        });
        Ok(Self { disk, file, hidden, target })
    }

    pub(super) fn write_at(&self, offset: u64, data: &PutPayload) -> io::Result<()> {
        let mut file = self.file.lock();
        file.seek(SeekFrom::Start(offset))?;
        data.iter().try_for_each(|bytes| file.write_all(bytes))
    }

    pub(super) fn copy_from(&self, source: &Path) -> io::Result<()> {
        io::copy(&mut File::open(source)?, &mut *self.file.lock()).map(drop)
    }

    /// False if the name was taken and had to be kept.
    pub(super) fn publish(&self, existing: Existing) -> io::Result<bool> {
        self.publish_after(existing, || Ok(()))
    }

    /// `wait` runs between the file's sync and its naming.
    pub(super) fn publish_after(
        &self,
        existing: Existing,
        wait: impl FnOnce() -> io::Result<()>,
    ) -> io::Result<bool> {
        self.disk.step("sync staged", &self.target, || self.file.lock().sync_all())?;
        wait()?;
        let named = self.disk.step("publish", &self.target, || match existing {
            Existing::Replace => fs::rename(&self.hidden, &self.target),
            Existing::Keep => fs::hard_link(&self.hidden, &self.target),
        });
        match named {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => return Ok(false),
            other => other?,
        }
        self.discard();
        self.disk.sync_folder(parent(&self.target)?)?;
        Ok(true)
    }

    /// Gives the file its name first, and then starts to sync it and its folder.
    pub(super) fn publish_ahead(self, syncs: &Syncs) -> io::Result<()> {
        self.disk.step("publish", &self.target, || fs::rename(&self.hidden, &self.target))?;
        let (disk, folder) = (Arc::clone(&self.disk), parent(&self.target)?.to_owned());
        syncs.start(move || self.disk.step("sync", &self.target, || self.file.lock().sync_all()));
        syncs.start(move || disk.sync_folder(&folder));
        Ok(())
    }

    /// Gives the file its name, unless that is taken, and syncs nothing.
    pub(super) fn publish_unsynced(&self) -> io::Result<()> {
        match fs::hard_link(&self.hidden, &self.target) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(()),
            other => other,
        }
    }

    pub(super) fn discard(&self) {
        // A hidden file that stays behind wastes space and harms nothing.
        let _ = fs::remove_file(&self.hidden);
    }
}

impl Drop for Staged {
    fn drop(&mut self) {
        self.discard();
    }
}

impl Disk {
    fn make_folder(&self, folder: &Path) -> io::Result<()> {
        let missing: Vec<_> = folder.ancestors().take_while(|path| !path.is_dir()).collect();
        for folder in missing.into_iter().rev() {
            match fs::create_dir(folder) {
                Err(error) if !folder.is_dir() => return Err(error),
                _ => self.sync_folder(parent(folder)?)?,
            }
        }
        Ok(())
    }

    fn sync_folder(&self, folder: &Path) -> io::Result<()> {
        self.step("sync folder", folder, || File::open(folder)?.sync_all())
    }

    /// Runs one step of a durable write. Tests read their order, which no crash test can show.
    fn step(
        &self,
        _name: &str,
        _path: &Path,
        work: impl FnOnce() -> io::Result<()>,
    ) -> io::Result<()> {
        #[cfg(test)]
        self.steps.lock().push(format!("{_name} {}", _path.display()));
        work()
    }
}

fn parent(path: &Path) -> io::Result<&Path> {
    path.parent().ok_or_else(|| io::ErrorKind::InvalidInput.into())
}
