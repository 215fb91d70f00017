//! The files that a session has uploaded for its Python functions.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use bytes::Bytes;
use deltawire_types::{Error, ErrorKind, Result};

use super::errors::over_limit;

const FOLDERS: [&str; 3] = ["pyfiles", "files", "archives"];
const MAX_FILES: usize = 256;
const MAX_BYTES: usize = 1 << 30;
const MAX_NAME_BYTES: usize = 255;

/// Adding a file makes another list, so workers that were given the same list have the same files.
#[derive(Clone, Default)]
pub(super) struct Artifacts(Option<Arc<[Arc<Artifact>]>>);

pub(super) struct Artifact {
    /// One of [`FOLDERS`], a slash and a file's name. An archive's may end in `#FOLDER`.
    pub name: String,
    pub bytes: usize,
    /// It has no path, so nothing else can open it and no crash leaves it behind.
    file: File,
}

impl Artifacts {
    pub fn files(&self) -> &[Arc<Artifact>] {
        self.0.as_deref().unwrap_or_default()
    }

    pub fn is_same(&self, other: &Self) -> bool {
        match (&self.0, &other.0) {
            (Some(own), Some(other)) => Arc::ptr_eq(own, other),
            (own, other) => own.is_none() && other.is_none(),
        }
    }

    pub fn admit(&self, name: &str, bytes: usize) -> Result<()> {
        let Some((_, own)) = name.split_once('/').filter(|(folder, _)| FOLDERS.contains(folder))
        else {
            return Err(Error::unsupported(format_args!(
                "uploading '{name:.300}'. It takes Python files, plain files and archives"
            )));
        };
        let is_plain = |part: &str| !matches!(part, "" | "." | "..") && !part.contains(['/', '\0']);
        if own.len() > MAX_NAME_BYTES || !own.split('#').all(is_plain) {
            let message = format!("'{own:.300}' is not the plain name of a file.");
            return Err(Error::new(ErrorKind::Runtime, "INVALID_ARTIFACT_PATH", "22023", message));
        }
        let others = self.files().iter().filter(|file| file.name != name);
        let held: usize = others.clone().map(|file| file.bytes).sum();
        if others.count() >= MAX_FILES || held.saturating_add(bytes) > MAX_BYTES {
            return Err(over_limit(format!(
                "A session uploads at most {MAX_FILES} files, of {} MiB together.",
                MAX_BYTES >> 20
            )));
        }
        Ok(())
    }

    /// The same file may be added again, but no other under its name.
    pub fn add(&mut self, name: &str, chunks: &[Bytes]) -> Result<()> {
        let bytes = chunks.iter().map(Bytes::len).sum();
        self.admit(name, bytes)?;
        if let Some(known) = self.files().iter().find(|file| file.name == name) {
            if known.bytes == bytes && known.starts_with(chunks).map_err(not_kept)? {
                return Ok(());
            }
            let message = format!("The session already has another {name}, which stays.");
            return Err(Error::new(
                ErrorKind::Runtime,
                "ARTIFACT_ALREADY_EXISTS",
                "42713",
                message,
            )
            .with("normalizedRemoteRelativePath", name));
        }
        let mut file = tempfile::tempfile().map_err(not_kept)?;
        chunks.iter().try_for_each(|chunk| file.write_all(chunk)).map_err(not_kept)?;
        let added = Arc::new(Artifact { name: name.to_owned(), bytes, file });
        self.0 = Some(self.files().iter().cloned().chain([added]).collect());
        Ok(())
    }
}

impl Artifact {
    pub fn read(&self, start: usize, most: usize) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; most.min(self.bytes.saturating_sub(start))];
        self.file.read_exact_at(&mut bytes, start as u64).map(|()| bytes)
    }

    fn starts_with(&self, chunks: &[Bytes]) -> io::Result<bool> {
        let mut start = 0;
        for chunk in chunks {
            if self.read(start, chunk.len())? != *chunk {
                return Ok(false);
            }
            start += chunk.len();
        }
        Ok(true)
    }
}

pub(super) fn not_kept(cause: io::Error) -> Error {
    let message = format!("The server's temporary folder cannot hold an uploaded file: {cause}.");
    Error::new(ErrorKind::Execution, "STORAGE_ERROR", "58030", message)
}
