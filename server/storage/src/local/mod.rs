//! The local disk as an object store whose writes survive a power cut.
//!
//! `object_store`'s own local store syncs nothing, so it only does the reading here.

mod inline;
mod staging;
mod syncs;

use std::io::{Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;
use std::{fmt, io};

use async_trait::async_trait;
use bytes::Bytes;
use futures::FutureExt;
use futures::stream::BoxStream;
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::{
    CopyMode, CopyOptions, Error, GetOptions, GetResult, ListResult, MultipartUpload, ObjectMeta,
    ObjectStore, PutMode, PutMultipartOptions, PutOptions, PutPayload, PutResult, Result,
    UploadPart,
};

pub use self::inline::on_own_thread;
use self::staging::{Disk, Existing, Staged};
use self::syncs::Part;
pub use self::syncs::Syncs;

const STORE_NAME: &str = "local disk";
const WRITTEN: PutResult = PutResult { e_tag: None, version: None };

#[derive(Debug, Default)]
pub(crate) struct DurableDisk {
    reader: LocalFileSystem,
    disk: Arc<Disk>,
}

impl DurableDisk {
    pub(crate) async fn is_folder(&self, folder: &Path) -> Result<bool> {
        let on_disk = folder_on_disk(folder);
        blocking(folder, move || Ok(on_disk.is_dir())).await
    }

    pub(crate) async fn delete_folder(&self, folder: &Path) -> Result<()> {
        let on_disk = folder_on_disk(folder);
        blocking(folder, move || match std::fs::remove_dir_all(on_disk) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            other => other,
        })
        .await
    }

    pub(crate) async fn delete_empty_folder(&self, folder: &Path) -> Result<bool> {
        use io::ErrorKind::{DirectoryNotEmpty, NotADirectory, NotFound};
        let on_disk = folder_on_disk(folder);
        blocking(folder, move || match std::fs::remove_dir(on_disk) {
            Err(error) if matches!(error.kind(), DirectoryNotEmpty | NotADirectory | NotFound) => {
                Ok(false)
            }
            other => other.map(|()| true),
        })
        .await
    }

    pub(crate) async fn put_expendable(&self, path: &Path, data: PutPayload) -> Result<()> {
        let stage = self.stager(path)?;
        let put = move || {
            let staged = stage()?;
            staged.write_at(0, &data)?;
            staged.publish_unsynced()
        };
        in_place(path, put).await
    }

    /// The files and folders in `folder` that sort after `after`. It looks at names alone.
    pub(crate) async fn names_after(&self, folder: &Path, after: &Path) -> Result<Vec<Path>> {
        use io::ErrorKind::{NotADirectory, NotFound};
        let (on_disk, parent) = (folder_on_disk(folder), folder.clone());
        let after = after.filename().unwrap_or_default().to_owned();
        blocking(folder, move || {
            let entries = match std::fs::read_dir(on_disk) {
                Err(error) if matches!(error.kind(), NotFound | NotADirectory) => {
                    return Ok(vec![]);
                }
                other => other?,
            };
            let mut paths = Vec::new();
            for entry in entries {
                let name = entry?.file_name();
                // `object_store` takes a name with `#` for an unfinished file's.
                let name = name.to_str().filter(|name| **name > *after && !name.contains('#'));
                paths.extend(name.and_then(|name| Path::parse(format!("{parent}/{name}")).ok()));
            }
            Ok(paths)
        })
        .await
    }

    fn stager(&self, path: &Path) -> Result<impl FnOnce() -> io::Result<Staged> + use<>> {
        let (disk, target) = (Arc::clone(&self.disk), self.reader.path_to_filesystem(path)?);
        Ok(move || Staged::create(disk, target))
    }
}

#[async_trait]
impl ObjectStore for DurableDisk {
    async fn put_opts(&self, path: &Path, data: PutPayload, opts: PutOptions) -> Result<PutResult> {
        let existing = match opts.mode {
            PutMode::Overwrite => Existing::Replace,
            PutMode::Create => Existing::Keep,
            PutMode::Update(_) => {
                let operation = "conditional update".into();
                return Err(Error::NotImplemented { operation, implementer: STORE_NAME.into() });
            }
        };
        let stage = self.stager(path)?;
        let is_commit = matches!(opts.extensions.get(), Some(Part::Awaits(_)));
        let put = move || {
            let staged = stage()?;
            staged.write_at(0, &data)?;
            match (opts.extensions.get(), existing) {
                (Some(Part::Joins(syncs)), Existing::Replace) if syncs.has_room() => {
                    staged.publish_ahead(syncs).map(|()| true)
                }
                (Some(Part::Awaits(syncs)), _) => staged.publish_after(existing, || syncs.wait()),
                _ => staged.publish(existing),
            }
        };
        let published =
            if is_commit { in_place(path, put).await } else { blocking(path, put).await };
        if published? { Ok(WRITTEN) } else { Err(already_exists(path)) }
    }

    async fn put_multipart_opts(
        &self,
        path: &Path,
        _: PutMultipartOptions,
    ) -> Result<Box<dyn MultipartUpload>> {
        let staged = Arc::new(blocking(path, self.stager(path)?).await?);
        Ok(Box::new(Upload { path: path.clone(), staged, length: 0 }))
    }

    async fn copy_opts(&self, from: &Path, to: &Path, options: CopyOptions) -> Result<()> {
        let existing = match options.mode {
            CopyMode::Overwrite => Existing::Replace,
            CopyMode::Create => Existing::Keep,
        };
        let (source, stage) = (self.reader.path_to_filesystem(from)?, self.stager(to)?);
        let published = blocking(to, move || {
            let staged = stage()?;
            staged.copy_from(&source)?;
            staged.publish(existing)
        });
        if published.await? { Ok(()) } else { Err(already_exists(to)) }
    }

    async fn get_opts(&self, path: &Path, options: GetOptions) -> Result<GetResult> {
        if inline::is_allowed()
            && let Some(found) = inline::get(&self.reader.path_to_filesystem(path)?, path, &options)
        {
            return found;
        }
        self.reader.get_opts(path, options).await
    }

    async fn get_ranges(&self, path: &Path, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        let (file, wanted) = (self.reader.path_to_filesystem(path)?, ranges.to_vec());
        match tokio::task::spawn_blocking(move || read_ranges(file, wanted)).await? {
            Some(parts) => Ok(parts),
            // That reader has the errors that callers know.
            None => self.reader.get_ranges(path, ranges).await,
        }
    }

    fn delete_stream(
        &self,
        paths: BoxStream<'static, Result<Path>>,
    ) -> BoxStream<'static, Result<Path>> {
        self.reader.delete_stream(paths)
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        self.reader.list(prefix)
    }

    fn list_with_offset(
        &self,
        prefix: Option<&Path>,
        offset: &Path,
    ) -> BoxStream<'static, Result<ObjectMeta>> {
        self.reader.list_with_offset(prefix, offset)
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> Result<ListResult> {
        self.reader.list_with_delimiter(prefix).await
    }
}

impl fmt::Display for DurableDisk {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(STORE_NAME)
    }
}

#[derive(Debug)]
struct Upload {
    path: Path,
    staged: Arc<Staged>,
    length: u64,
}

#[async_trait]
impl MultipartUpload for Upload {
    fn put_part(&mut self, data: PutPayload) -> UploadPart {
        let (path, staged, offset) = (self.path.clone(), Arc::clone(&self.staged), self.length);
        self.length += data.content_length() as u64;
        async move { blocking(&path, move || staged.write_at(offset, &data)).await }.boxed()
    }

    async fn complete(&mut self) -> Result<PutResult> {
        let staged = Arc::clone(&self.staged);
        blocking(&self.path, move || staged.publish(Existing::Replace)).await.map(|_| WRITTEN)
    }

    async fn abort(&mut self) -> Result<()> {
        self.staged.discard();
        Ok(())
    }
}

/// Unlike `object_store`, this does not zero a buffer before it fills it, which scans would feel.
fn read_ranges(file: PathBuf, ranges: Vec<Range<u64>>) -> Option<Vec<Bytes>> {
    let mut file = std::fs::File::open(file).ok()?;
    let size = file.metadata().ok()?.len();
    let read = |range: Range<u64>| {
        let length = range.end.checked_sub(range.start).filter(|_| range.end <= size)?;
        let mut bytes = Vec::with_capacity(length.try_into().ok()?);
        file.seek(SeekFrom::Start(range.start)).ok()?;
        let count = file.by_ref().take(length).read_to_end(&mut bytes).ok()?;
        (count as u64 == length).then(|| bytes.into())
    };
    ranges.into_iter().map(read).collect()
}

fn folder_on_disk(folder: &Path) -> PathBuf {
    PathBuf::from(format!("/{folder}"))
}

fn already_exists(path: &Path) -> Error {
    let source = io::Error::from(io::ErrorKind::AlreadyExists).into();
    Error::AlreadyExists { path: path.to_string(), source }
}

async fn blocking<T: Send + 'static>(
    path: &Path,
    work: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> Result<T> {
    tokio::task::spawn_blocking(work).await?.map_err(|cause| cannot_write(path, &cause))
}

/// Like [`blocking`], for work beside which the caller has nothing else to do.
async fn in_place<T: Send + 'static>(
    path: &Path,
    work: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> Result<T> {
    if inline::is_allowed() {
        return work().map_err(|cause| cannot_write(path, &cause));
    }
    blocking(path, work).await
}

fn cannot_write(path: &Path, cause: &io::Error) -> Error {
    Error::Generic { store: STORE_NAME, source: format!("cannot write /{path}: {cause}").into() }
}

#[cfg(test)]
mod tests {
    use object_store::ObjectStoreExt;

    use super::*;

    fn scratch() -> (tempfile::TempDir, DurableDisk, Path) {
        let folder = tempfile::tempdir().unwrap();
        let root = Path::from_absolute_path(folder.path()).unwrap();
        (folder, DurableDisk::default(), root)
    }

    #[tokio::test]
    async fn data_is_on_disk_before_the_entry_that_names_it() {
        let (folder, store, root) = scratch();
        let mut upload = store.put_multipart(&root.clone().join("p=1").join("data")).await.unwrap();
        upload.put_part("rows".into()).await.unwrap();
        upload.complete().await.unwrap();
        let entry = root.join("log").join("0");
        store.put_opts(&entry, "add".into(), PutMode::Create.into()).await.unwrap();

        let steps = store.disk.steps.lock().join("\n");
        let expected = [
            "sync folder T",
            "sync staged T/p=1/data",
            "publish T/p=1/data",
            "sync folder T/p=1",
            "sync folder T",
            "sync staged T/log/0",
            "publish T/log/0",
            "sync folder T/log",
        ];
        assert_eq!(steps.replace(folder.path().to_str().unwrap(), "T"), expected.join("\n"));
    }

    #[tokio::test]
    async fn an_entry_gets_its_name_after_the_syncs_that_run_beside_its_own() {
        let (folder, store, root) = scratch();
        std::fs::create_dir(folder.path().join("log")).unwrap();
        let syncs = Syncs::default();
        let data = PutOptions { extensions: syncs.joining(), ..PutOptions::default() };
        store.put_opts(&root.clone().join("data"), "rows".into(), data).await.unwrap();
        let disk = Arc::clone(&store.disk);
        syncs.start(move || {
            std::thread::sleep(std::time::Duration::from_millis(200));
            disk.steps.lock().push("a slow sync ends".into());
            Ok(())
        });
        let entry = PutOptions { extensions: syncs.awaiting(), ..PutMode::Create.into() };
        let log = root.join("log");
        store.put_opts(&log.clone().join("0"), "add".into(), entry.clone()).await.unwrap();

        let steps =
            store.disk.steps.lock().join("\n").replace(folder.path().to_str().unwrap(), "T");
        let mut steps: Vec<_> = steps.lines().collect();
        steps[1..5].sort_unstable();
        let beside = ["a slow sync ends", "sync T/data", "sync folder T", "sync staged T/log/0"];
        let after = ["publish T/log/0", "sync folder T/log"];
        assert_eq!(steps, [&["publish T/data"][..], &beside, &after].concat());

        syncs.start(|| Err(io::Error::other("the disk failed")));
        let refusal = store.put_opts(&log.join("1"), "add".into(), entry).await.unwrap_err();
        assert!(refusal.to_string().contains("not synced: the disk failed"));
        assert_eq!(std::fs::read_dir(folder.path().join("log")).unwrap().count(), 1);
    }

    #[tokio::test]
    async fn lost_and_abandoned_writes_leave_nothing() {
        let (folder, store, root) = scratch();
        let entry = root.clone().join("0");
        store.put_opts(&entry, "first".into(), PutMode::Create.into()).await.unwrap();
        let second = store.put_opts(&entry, "second".into(), PutMode::Create.into()).await;
        assert!(matches!(second, Err(Error::AlreadyExists { .. })));
        drop(store.put_multipart(&root.join("abandoned")).await.unwrap());

        assert_eq!(std::fs::read_dir(folder.path()).unwrap().count(), 1);
        assert_eq!(std::fs::read(folder.path().join("0")).unwrap(), b"first");
    }
}
