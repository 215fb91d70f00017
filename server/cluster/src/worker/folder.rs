//! The folder of a worker's shuffle files.

use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use uuid::Uuid;

const PREFIX: &str = "deltawire-shuffle-";

/// It is locked while its worker lives, so the next one to start can tell what a killed one left.
pub struct Folder {
    path: PathBuf,
    _lock: File,
}

impl Folder {
    pub fn create(parent: &Path) -> io::Result<Self> {
        let name = format!("{PREFIX}{}", Uuid::new_v4().simple());
        let (unlocked, path) = (parent.join(format!(".{name}")), parent.join(name));
        DirBuilder::new().recursive(true).mode(0o700).create(&unlocked)?;
        let lock = File::open(&unlocked)?;
        lock.lock()?;
        fs::rename(unlocked, &path)?;
        for entry in fs::read_dir(parent)?.flatten() {
            if entry.file_name().to_string_lossy().starts_with(PREFIX)
                && entry.file_type().is_ok_and(|kind| kind.is_dir())
                && File::open(entry.path()).is_ok_and(|folder| folder.try_lock().is_ok())
            {
                remove(&entry.path());
            }
        }
        Ok(Self { path, _lock: lock })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn remove_job(&self, job: &str) {
        if let Some(name) = Path::new(job).file_name() {
            remove(&self.path.join(name));
        }
    }

    pub fn delete(&self) {
        remove(&self.path);
    }
}

fn remove(folder: &Path) {
    if let Err(cause) = fs::remove_dir_all(folder)
        && cause.kind() != io::ErrorKind::NotFound
    {
        tracing::warn!("cannot delete {}: {cause}", folder.display());
    }
}
