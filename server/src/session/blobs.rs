//! A session's uploaded rows. Clients never release them, so they wait in a temporary file.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};

use bytes::Bytes;
use deltawire_types::{Error, ErrorKind, Result};
use parking_lot::Mutex;

pub const MAX_BLOB_BYTES: usize = 1 << 30;
const MAX_SESSION_BYTES: u64 = 16 << 30;

/// Its reads and writes block.
#[derive(Default)]
pub struct BlobStore {
    /// Has no name, so it vanishes with the session or the process.
    file: Mutex<Option<File>>,
    extents: Mutex<HashMap<String, Extent>>,
}

#[derive(Clone, Copy)]
struct Extent {
    offset: u64,
    length: usize,
}

impl BlobStore {
    pub fn contains(&self, hash: &str) -> bool {
        self.extents.lock().contains_key(hash)
    }

    pub fn length(&self, hash: &str) -> usize {
        self.extents.lock().get(hash).map_or(0, |extent| extent.length)
    }

    pub fn insert(&self, hash: &str, chunks: &[Bytes]) -> Result<()> {
        let mut file = self.file.lock();
        if self.contains(hash) {
            return Ok(());
        }
        let file = match &mut *file {
            Some(file) => file,
            empty => empty.insert(tempfile::tempfile().map_err(failed)?),
        };
        let offset = file.seek(SeekFrom::End(0)).map_err(failed)?;
        let length: usize = chunks.iter().map(Bytes::len).sum();
        if offset + length as u64 > MAX_SESSION_BYTES {
            let message =
                format!("A session holds at most {} GiB of uploads.", MAX_SESSION_BYTES >> 30);
            return Err(Error::analysis("LOCAL_RELATION_SIZE_LIMIT_EXCEEDED", "54000", message));
        }
        chunks.iter().try_for_each(|chunk| file.write_all(chunk)).map_err(failed)?;
        self.extents.lock().insert(hash.to_owned(), Extent { offset, length });
        Ok(())
    }

    pub fn read(&self, hash: &str) -> Result<Option<Bytes>> {
        let Some(extent) = self.extents.lock().get(hash).copied() else { return Ok(None) };
        let mut file = self.file.lock();
        let Some(file) = &mut *file else { return Ok(None) };
        let mut blob = vec![0; extent.length];
        file.seek(SeekFrom::Start(extent.offset)).map_err(failed)?;
        file.read_exact(&mut blob).map_err(failed)?;
        Ok(Some(blob.into()))
    }
}

fn failed(cause: io::Error) -> Error {
    let message = format!("The temporary file of uploaded rows failed: {cause}.");
    Error::new(ErrorKind::Execution, "STORAGE_ERROR", "58030", message)
}
