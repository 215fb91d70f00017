//! Handles on a folder of an object store.

use std::collections::BTreeMap;
use std::io::ErrorKind::{InvalidFilename, NotADirectory};
use std::sync::Arc;

use bytes::Bytes;
use deltawire_types::{Error, Result};
use futures::TryStreamExt;
use object_store::buffered::BufWriter;
use object_store::path::Path;
use object_store::{ListResult, ObjectMeta, ObjectStore, ObjectStoreExt, PutMode, PutOptions};
use tokio::io::AsyncWriteExt;

use crate::cloud::{CloudStore, Clouds, Settings};
use crate::local::{DurableDisk, Syncs};
use crate::scope::{Guard, Guarded};
use crate::{Location, Scope, Usage};

/// Up to this many files on disk are quicker to ask for one by one than to list.
const FEW_FILES: usize = 64;
const COPY_STEP_BYTES: usize = 16 << 20;

/// Knows the object store behind each location.
#[derive(Clone, Debug, Default)]
pub struct Storage {
    local: Arc<DurableDisk>,
    clouds: Arc<Clouds>,
}

/// A folder and the object store that holds it. Every write is durable once it returns, also
/// through [`Self::objects`], except [`Self::put_expendable`] and one that joins [`Syncs`].
#[derive(Clone, Debug)]
pub struct Store {
    objects: Arc<dyn ObjectStore>,
    backend: Backend,
    location: Location,
    /// `objects` asks it too. Whatever goes straight to the backend must [`Self::check`] first.
    guard: Option<Arc<Guard>>,
}

/// Does what [`ObjectStore`] has no words for.
#[derive(Clone, Debug)]
enum Backend {
    Disk(Arc<DurableDisk>),
    Cloud(Arc<CloudStore>),
}

#[must_use]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Put {
    Created,
    /// Written by another call.
    AlreadyExists,
}

impl Storage {
    /// Reaches only the local disk.
    pub fn new() -> Self {
        Self::default()
    }

    /// Also reaches the clouds, with these settings and those in the environment.
    pub fn configured(settings: &BTreeMap<String, String>) -> Result<Self> {
        Ok(Self { clouds: Arc::new(Clouds::new(Settings::read(settings)?)), ..Self::default() })
    }

    /// Refuses the name of a session's setting or of an option if it is the operator's to set.
    pub fn refuse_override(&self, name: &str) -> Result<()> {
        self.clouds.settings.refuse_override(name)
    }

    pub fn store(&self, location: &Location) -> Result<Store> {
        let backend = match location.bucket() {
            None => Backend::Disk(Arc::clone(&self.local)),
            Some(bucket) => Backend::Cloud(self.clouds.store(bucket)?),
        };
        let objects: Arc<dyn ObjectStore> = match &backend {
            Backend::Disk(disk) => Arc::clone(disk) as _,
            Backend::Cloud(cloud) => Arc::clone(cloud) as _,
        };
        Ok(Store { objects, backend, location: location.clone(), guard: None })
    }
}

impl Store {
    /// The same folder, where `scope` decides every request.
    #[must_use]
    pub fn scoped(self, scope: Arc<dyn Scope>) -> Self {
        let guard = Guard { scope, home: self.location.clone() };
        let objects = Arc::new(Guarded { objects: self.objects, guard: guard.clone() });
        Self { objects, guard: Some(Arc::new(guard)), ..self }
    }

    pub fn is_scoped(&self) -> bool {
        self.guard.is_some()
    }

    /// Asks the scope, if there is one. Call it before answering about `path` from a cache.
    pub fn check(&self, path: &Path, usage: Usage) -> Result<()> {
        self.guard.as_ref().map_or(Ok(()), |guard| guard.check(path, usage))
    }

    /// A folder below this one, in the same scope.
    pub fn below(&self, relative: &str) -> Result<Self> {
        Ok(Self { location: self.location.join(relative)?, ..self.clone() })
    }

    pub fn objects(&self) -> Arc<dyn ObjectStore> {
        Arc::clone(&self.objects)
    }

    pub fn is_local(&self) -> bool {
        self.location.is_local()
    }

    /// Whether it is a file system, where an empty folder exists and a listing cannot skip ahead.
    pub fn has_folders(&self) -> bool {
        match &self.backend {
            Backend::Disk(_) => true,
            Backend::Cloud(cloud) => cloud.has_folders(),
        }
    }

    pub fn location(&self) -> &Location {
        &self.location
    }

    pub fn root(&self) -> &Path {
        self.location.path()
    }

    /// The path of a file or folder below the root. Nothing is escaped or unescaped.
    pub fn path(&self, relative: &str) -> Result<Path> {
        Ok(self.location.join(relative)?.path().clone())
    }

    /// The path that a percent-encoded path in a Delta log stands for.
    pub fn resolve(&self, uri: &str) -> Result<Path> {
        self.path_of(&self.location.resolve(uri)?)
    }

    /// The path of a place that a log names, which must be in this store.
    pub fn path_of(&self, place: &Location) -> Result<Path> {
        if place.origin() != self.location.origin() {
            return Err(Error::unsupported(format_args!(
                "a table with files in another store: the log of {} names {place}",
                self.location
            )));
        }
        if let (Backend::Cloud(cloud), Some(bucket)) = (&self.backend, place.bucket()) {
            cloud.check_account(bucket)?;
        }
        if let Some(guard) = self.guard.as_ref().filter(|_| !self.location.contains(place)) {
            guard.check_outside(&self.location, place)?;
        }
        Ok(place.path().clone())
    }

    /// A path of this store as messages show it.
    pub fn locate(&self, path: &Path) -> Location {
        self.location.with_path(path.clone())
    }

    /// `None` if there is no such file.
    pub async fn read(&self, path: &Path) -> Result<Option<Bytes>> {
        Ok(self.read_with_meta(path).await?.map(|(bytes, _)| bytes))
    }

    pub async fn read_with_meta(&self, path: &Path) -> Result<Option<(Bytes, ObjectMeta)>> {
        let Some(found) = if_found(self.objects.get(path).await)? else { return Ok(None) };
        let meta = found.meta.clone();
        Ok(Some((found.bytes().await?, meta)))
    }

    /// `None` if there is no such file. A folder is not a file.
    pub async fn head(&self, path: &Path) -> Result<Option<ObjectMeta>> {
        if_found(self.objects.head(path).await)
    }

    /// Every file below `folder`, in order of path.
    pub async fn list(&self, folder: &Path) -> Result<Vec<ObjectMeta>> {
        let mut files: Vec<_> = self.objects.list(Some(folder)).try_collect().await?;
        files.sort_unstable_by(|left, right| left.location.cmp(&right.location));
        Ok(files)
    }

    /// The files and folders directly inside `folder`, in no order.
    pub async fn list_children(&self, folder: &Path) -> Result<ListResult> {
        Ok(self.objects.list_with_delimiter(Some(folder)).await?)
    }

    /// The files directly inside `folder` that sort after `after`, which need not exist, in order.
    /// A cloud store answers with one request for each 1,000.
    pub async fn list_after(&self, folder: &Path, after: &Path) -> Result<Vec<ObjectMeta>> {
        self.check(folder, Usage::Read)?;
        let few = match &self.backend {
            Backend::Disk(disk) => Some(disk.names_after(folder, after).await?),
            Backend::Cloud(_) => None,
        };
        let mut files = Vec::new();
        if let Some(paths) = few.filter(|paths| paths.len() <= FEW_FILES) {
            for path in paths {
                files.extend(self.head(&path).await?);
            }
        } else {
            files = self.objects.list_with_offset(Some(folder), after).try_collect().await?;
            files.retain(|file| file.location.parent().as_ref() == Some(folder));
        }
        files.sort_unstable_by(|left, right| left.location.cmp(&right.location));
        Ok(files)
    }

    /// Whether any file lies below the root.
    pub async fn has_files(&self) -> Result<bool> {
        Ok(self.objects.list(Some(self.root())).try_next().await?.is_some())
    }

    /// Whether `folder` exists. Only in a file system is an empty one sure to.
    pub async fn is_folder(&self, folder: &Path) -> Result<bool> {
        self.check(folder, Usage::Read)?;
        Ok(match &self.backend {
            Backend::Disk(disk) => disk.is_folder(folder).await?,
            Backend::Cloud(cloud) => cloud.is_folder(folder).await?,
        })
    }

    /// The content of a file that only has to exist. On a cloud store it is unique, as nothing else
    /// there tells two such files apart: their times are in whole seconds.
    pub fn marker(&self) -> Bytes {
        if self.is_local() { Bytes::new() } else { uuid::Uuid::new_v4().to_string().into() }
    }

    /// Writes or replaces a file. Readers see all of it or none.
    pub async fn put(&self, path: &Path, bytes: Bytes) -> Result<()> {
        self.objects.put(path, bytes.into()).await?;
        Ok(())
    }

    /// A cloud store may lose its answer, and then the content tells whose the file is: so `bytes`
    /// must be unique where that matters. After [`crate::OUTCOME_UNKNOWN`], the file may yet appear.
    pub async fn put_if_absent(&self, path: &Path, bytes: Bytes) -> Result<Put> {
        self.check(path, Usage::Write)?;
        match &self.backend {
            Backend::Disk(_) => self.put_once(path, bytes).await,
            Backend::Cloud(cloud) => cloud.put_if_absent(path, bytes).await,
        }
    }

    /// Like [`Self::put_if_absent`], but the file appears only once those of `syncs` are durable.
    pub async fn put_if_absent_after(
        &self,
        path: &Path,
        bytes: Bytes,
        syncs: &Syncs,
    ) -> Result<Put> {
        if !self.is_local() {
            return self.put_if_absent(path, bytes).await;
        }
        let options = PutOptions { extensions: syncs.awaiting(), ..PutMode::Create.into() };
        self.put_with(path, bytes, options).await
    }

    async fn put_once(&self, path: &Path, bytes: Bytes) -> Result<Put> {
        self.put_with(path, bytes, PutMode::Create.into()).await
    }

    async fn put_with(&self, path: &Path, bytes: Bytes, options: PutOptions) -> Result<Put> {
        match self.objects.put_opts(path, bytes.into(), options).await {
            Ok(_) => Ok(Put::Created),
            Err(object_store::Error::AlreadyExists { .. }) => Ok(Put::AlreadyExists),
            Err(error) => Err(error.into()),
        }
    }

    /// Writes a file unless it exists, without waiting for the disk: a power cut may lose it.
    pub async fn put_expendable(&self, path: &Path, bytes: Bytes) -> Result<()> {
        self.check(path, Usage::Write)?;
        match &self.backend {
            Backend::Disk(disk) => Ok(disk.put_expendable(path, bytes.into()).await?),
            Backend::Cloud(_) => self.put_once(path, bytes).await.map(drop),
        }
    }

    /// Copies a file of any store. Unless both are on disk its bytes pass through the server, as
    /// the clouds' own copies are limited in size or finish later.
    pub async fn copy_from(&self, source: &Store, from: &Path, to: &Path) -> Result<()> {
        source.check(from, Usage::Read)?;
        if self.is_local() && source.is_local() {
            return Ok(self.objects.copy(from, to).await?);
        }
        // In ranges, as one request has a time limit.
        let (size, mut copy) = (source.objects.head(from).await?.size, self.writer(to));
        for start in (0..size).step_by(COPY_STEP_BYTES) {
            let range = start..size.min(start + COPY_STEP_BYTES as u64);
            copy.put(source.objects.get_range(from, range).await?).await?;
        }
        let failed = |cause: std::io::Error| match cause.downcast::<object_store::Error>() {
            Ok(cause) => cause,
            Err(cause) => object_store::Error::Generic { store: "copy", source: cause.into() },
        };
        Ok(copy.shutdown().await.map_err(failed)?)
    }

    /// Streams a file, which appears on `shutdown`. Dropping the writer leaves nothing behind.
    pub fn writer(&self, path: &Path) -> BufWriter {
        BufWriter::new(self.objects(), path.clone())
    }

    /// Deletes a file, if it is there.
    pub async fn delete(&self, path: &Path) -> Result<()> {
        if_found(self.objects.delete(path).await).map(drop)
    }

    /// Deletes a folder unless something is in it, and tells whether it did.
    pub async fn delete_empty_folder(&self, folder: &Path) -> Result<bool> {
        self.check(folder, Usage::Write)?;
        match &self.backend {
            Backend::Disk(disk) => Ok(disk.delete_empty_folder(folder).await?),
            Backend::Cloud(cloud) => Ok(cloud.delete_empty_folder(folder).await?),
        }
    }

    /// Deletes a folder with all that is in it, if it is there.
    pub async fn delete_folder(&self, folder: &Path) -> Result<()> {
        self.check(folder, Usage::DeleteFolder)?;
        match &self.backend {
            Backend::Disk(disk) => Ok(disk.delete_folder(folder).await?),
            Backend::Cloud(cloud) => Ok(cloud.delete_folder(folder).await?),
        }
    }
}

fn if_found<T>(result: object_store::Result<T>) -> Result<Option<T>> {
    match result {
        Ok(value) => Ok(Some(value)),
        Err(object_store::Error::NotFound { .. }) => Ok(None),
        Err(error) if cannot_be_a_file(&error) => Ok(None),
        Err(error) => Err(error.into()),
    }
}

fn cannot_be_a_file(error: &(dyn std::error::Error + 'static)) -> bool {
    std::iter::successors(Some(error), |error| error.source())
        .filter_map(|error| error.downcast_ref::<std::io::Error>())
        .any(|error| matches!(error.kind(), NotADirectory | InvalidFilename))
}
