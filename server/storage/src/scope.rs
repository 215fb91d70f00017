//! Stores that ask before every request.

use std::fmt::{self, Debug};
use std::ops::Range;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use object_store::path::Path;
use object_store::{
    CopyOptions, Error, GetOptions, GetResult, ListResult, MultipartUpload, ObjectMeta,
    ObjectStore, PutMultipartOptions, PutOptions, PutPayload, PutResult, Result,
};

use crate::{Links, Location};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Usage {
    Read,
    Write,
    /// With all that it holds.
    DeleteFolder,
}

pub trait Scope: Debug + Send + Sync {
    /// `real` is where `named` leads, unless its links lead nowhere.
    fn check(
        &self,
        named: &Location,
        real: Option<&Location>,
        usage: Usage,
    ) -> deltawire_types::Result<()>;
}

/// Asks a scope about the paths of one object store.
#[derive(Clone, Debug)]
pub(crate) struct Guard {
    pub scope: Arc<dyn Scope>,
    /// Any place in that store.
    pub home: Location,
}

#[derive(Debug)]
pub(crate) struct Guarded {
    pub objects: Arc<dyn ObjectStore>,
    pub guard: Guard,
}

impl Guard {
    pub fn check(&self, path: &Path, usage: Usage) -> deltawire_types::Result<()> {
        let named = self.home.with_path(path.clone());
        self.scope.check(&named, Links::default().real(&named).ok().as_ref(), usage)
    }

    /// The refusal names the table, as the file's own name may hold partition values.
    pub fn check_outside(&self, table: &Location, file: &Location) -> deltawire_types::Result<()> {
        let checked =
            self.scope.check(table, Links::default().real(file).ok().as_ref(), Usage::Read);
        checked.map_err(|refusal| {
            refusal.adding(
                "Its log names files of another table or folder, as a shallow clone's does.",
            )
        })
    }

    fn allow(&self, path: &Path, usage: Usage) -> Result<()> {
        self.check(path, usage).map_err(wrapped)
    }

    /// A listing that left files out would give a wrong result, so it fails, in the folder's name.
    fn listing(
        &self,
        folder: Option<&Path>,
        list: impl FnOnce() -> BoxStream<'static, Result<ObjectMeta>>,
    ) -> BoxStream<'static, Result<ObjectMeta>> {
        let folder = self.home.with_path(folder.cloned().unwrap_or_default());
        if let Err(error) = self.allow(folder.path(), Usage::Read) {
            return stream::iter([Err(error)]).boxed();
        }
        let (scope, mut links) = (Arc::clone(&self.scope), Links::default());
        let checked = move |file: Result<ObjectMeta>| {
            let file = file?;
            let real = links.real(&folder.with_path(file.location.clone())).ok();
            scope.check(&folder, real.as_ref(), Usage::Read).map_err(wrapped).map(|()| file)
        };
        list().map(checked).boxed()
    }
}

#[async_trait]
impl ObjectStore for Guarded {
    async fn put_opts(&self, path: &Path, data: PutPayload, opts: PutOptions) -> Result<PutResult> {
        self.guard.allow(path, Usage::Write)?;
        self.objects.put_opts(path, data, opts).await
    }

    async fn put_multipart_opts(
        &self,
        path: &Path,
        options: PutMultipartOptions,
    ) -> Result<Box<dyn MultipartUpload>> {
        self.guard.allow(path, Usage::Write)?;
        self.objects.put_multipart_opts(path, options).await
    }

    async fn copy_opts(&self, from: &Path, to: &Path, options: CopyOptions) -> Result<()> {
        self.guard.allow(from, Usage::Read)?;
        self.guard.allow(to, Usage::Write)?;
        self.objects.copy_opts(from, to, options).await
    }

    async fn get_opts(&self, path: &Path, options: GetOptions) -> Result<GetResult> {
        self.guard.allow(path, Usage::Read)?;
        self.objects.get_opts(path, options).await
    }

    async fn get_ranges(&self, path: &Path, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        self.guard.allow(path, Usage::Read)?;
        self.objects.get_ranges(path, ranges).await
    }

    fn delete_stream(
        &self,
        paths: BoxStream<'static, Result<Path>>,
    ) -> BoxStream<'static, Result<Path>> {
        let guard = self.guard.clone();
        let allowed = paths.and_then(move |path| {
            std::future::ready(guard.allow(&path, Usage::Write).map(|()| path))
        });
        self.objects.delete_stream(allowed.boxed())
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        self.guard.listing(prefix, || self.objects.list(prefix))
    }

    fn list_with_offset(
        &self,
        prefix: Option<&Path>,
        offset: &Path,
    ) -> BoxStream<'static, Result<ObjectMeta>> {
        self.guard.listing(prefix, || self.objects.list_with_offset(prefix, offset))
    }

    /// The names in a folder belong to that folder. What they lead to is checked when it is used.
    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> Result<ListResult> {
        self.guard.allow(&prefix.cloned().unwrap_or_default(), Usage::Read)?;
        self.objects.list_with_delimiter(prefix).await
    }
}

impl fmt::Display for Guarded {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.objects, f)
    }
}

fn wrapped(refusal: deltawire_types::Error) -> Error {
    Error::Generic { store: "scope", source: Box::new(refusal) }
}
