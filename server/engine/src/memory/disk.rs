//! Spill files. They have no names, so no other user can open them, and the system frees them
//! when they are closed, however the server ends.

use std::fs::{DirBuilder, File};
use std::io::{self, Write};
use std::ops::Range;
use std::os::unix::fs::{DirBuilderExt, FileExt};
use std::path::{Path, PathBuf};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use bytes::Bytes;
use datafusion::common::Result as PlanResult;
use datafusion::execution::SpillFile;
use datafusion::execution::spill_file::{SpillWriter, TempFileFactory};
use deltawire_functions::statement::check_interrupt;
use deltawire_types::{Error, ErrorKind, Result};
use futures::{Stream, stream};
use parking_lot::Mutex;
use rustix::process::{Resource, getrlimit, setrlimit};

const READ_BYTES: u64 = 256 << 10;

#[derive(Clone, Debug)]
pub(super) struct Disk {
    folder: Arc<Path>,
    written: Arc<AtomicU64>,
}

/// A file that only grows, and may be read meanwhile.
pub(super) struct Scratch {
    disk: Disk,
    file: File,
    length: Mutex<u64>,
}

/// Some bytes of a file, as DataFusion reads and writes them.
#[derive(Clone)]
pub(super) struct Extent {
    pub scratch: Arc<Scratch>,
    pub bytes: Range<u64>,
}

impl Disk {
    /// A folder that the operator chose is made and tried now, so that a mistake shows at the start.
    pub fn open(folder: Option<&Path>) -> Result<Self> {
        // Each spill file stays open, and the usual soft limit is a thousand.
        let mut open_files = getrlimit(Resource::Nofile);
        open_files.current = open_files.maximum;
        if let Err(cause) = setrlimit(Resource::Nofile, open_files) {
            tracing::debug!(%cause, "cannot raise the limit of open files");
        }
        let path = folder.map_or_else(std::env::temp_dir, PathBuf::from);
        let disk = Self { folder: path.into(), written: Arc::default() };
        if let Some(folder) = folder {
            let made = DirBuilder::new().recursive(true).mode(0o700).create(folder);
            made.map_err(|cause| disk.failed(&cause))?;
            disk.create()?;
        }
        Ok(disk)
    }

    pub fn written(&self) -> u64 {
        self.written.load(Ordering::Relaxed)
    }

    pub fn create(&self) -> Result<Arc<Scratch>> {
        let file = tempfile::tempfile_in(&self.folder).map_err(|cause| self.failed(&cause))?;
        Ok(Arc::new(Scratch { disk: self.clone(), file, length: Mutex::new(0) }))
    }

    fn failed(&self, cause: &io::Error) -> Error {
        let folder = self.folder.display();
        let message = format!("Cannot use the spill folder {folder} (--spill-folder): {cause}.");
        Error::new(ErrorKind::Execution, "STORAGE_ERROR", "58030", message)
    }
}

impl Scratch {
    pub fn append(&self, bytes: &[u8]) -> Result<Range<u64>> {
        check_interrupt()?;
        let mut length = self.length.lock();
        let start = *length;
        self.file.write_all_at(bytes, start).map_err(|cause| self.disk.failed(&cause))?;
        *length += bytes.len() as u64;
        self.disk.written.fetch_add(bytes.len() as u64, Ordering::Relaxed);
        Ok(start..*length)
    }
}

impl Extent {
    fn written(&self) -> Range<u64> {
        self.bytes.start..self.bytes.end.min(*self.scratch.length.lock())
    }

    /// Reads the first few bytes, and leaves the rest.
    fn advance(&mut self) -> Option<PlanResult<Bytes>> {
        let Range { start, end } = Some(self.written()).filter(|rest| !rest.is_empty())?;
        let mut bytes = vec![0; (end - start).min(READ_BYTES) as usize];
        self.bytes.start += bytes.len() as u64;
        Some(match self.scratch.file.read_exact_at(&mut bytes, start) {
            Ok(()) => Ok(bytes.into()),
            Err(cause) => Err(self.scratch.disk.failed(&cause).into()),
        })
    }
}

impl TempFileFactory for Disk {
    fn create_temp_file(&self, _: &str) -> PlanResult<Arc<dyn SpillFile>> {
        Ok(Arc::new(Extent { scratch: self.create()?, bytes: 0..u64::MAX }))
    }
}

impl SpillFile for Extent {
    fn size(&self) -> Option<u64> {
        let Range { start, end } = self.written();
        Some(end - start)
    }

    fn read_stream(&self) -> PlanResult<Pin<Box<dyn Stream<Item = PlanResult<Bytes>> + Send>>> {
        let mut rest = self.clone();
        Ok(Box::pin(stream::iter(std::iter::from_fn(move || rest.advance()))))
    }

    fn open_writer(&self) -> PlanResult<Box<dyn SpillWriter>> {
        Ok(Box::new(self.clone()))
    }
}

impl Write for Extent {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.scratch.append(bytes).map_err(|error| io::Error::other(error.message()))?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl SpillWriter for Extent {
    fn finish(&mut self) -> PlanResult<()> {
        Ok(())
    }
}
