//! A bucket as an object store that behaves as the rest of the server expects of any.

use std::fmt;
use std::future::ready;
use std::sync::Arc;

use async_trait::async_trait;
use chrono::SubsecRound;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use object_store::path::Path;
use object_store::{
    CopyOptions, Error, GetOptions, GetResult, GetResultPayload, ListResult, MultipartUpload,
    ObjectMeta, ObjectStore, PutMultipartOptions, PutOptions, PutPayload, PutResult, Result,
};

use super::CloudStore;
use super::conditional::PROBE_PREFIX;
use super::failure::carrying;
use super::upload::Upload;

type Stream<T> = BoxStream<'static, Result<T>>;

impl CloudStore {
    /// A folder is there while a key starts with its name.
    pub(crate) async fn is_folder(&self, folder: &Path) -> Result<bool> {
        if let Some(hdfs) = &self.hdfs {
            return hdfs.is_folder(folder).await.map_err(|error| self.censor.clean(error));
        }
        let first = self.censored(self.client.list(Some(folder))).try_next().await?;
        Ok(first.is_some() || folder.as_ref().is_empty())
    }

    pub(crate) async fn delete_empty_folder(&self, folder: &Path) -> Result<bool> {
        let Some(hdfs) = &self.hdfs else { return Ok(false) };
        hdfs.delete_empty_folder(folder).await.map_err(|error| self.censor.clean(error))
    }

    pub(crate) async fn delete_folder(&self, folder: &Path) -> Result<()> {
        if let Some(hdfs) = &self.hdfs {
            return hdfs.delete_folder(folder).await.map_err(|error| self.censor.clean(error));
        }
        let own = folder.clone();
        let paths = self.client.list(Some(folder)).map_ok(|file| file.location);
        // The folder's own marker reads as the name of a file beside it.
        let paths = paths.try_filter(move |path| ready(*path != own));
        let mut outcomes = self.delete_stream(paths.boxed());
        while let Some(outcome) = outcomes.next().await {
            if !matches!(outcome, Err(Error::NotFound { .. })) {
                outcome?;
            }
        }
        Ok(())
    }

    fn comparable(&self) -> fn(ObjectMeta) -> ObjectMeta {
        if self.hdfs.is_some() { std::convert::identity } else { comparable }
    }

    fn censored<T: Send + 'static>(&self, items: Stream<T>) -> Stream<T> {
        let censor = Arc::clone(&self.censor);
        items.map_err(move |error| censor.clean(error)).boxed()
    }

    fn files(&self, folder: Option<&Path>, listed: Stream<ObjectMeta>) -> Stream<ObjectMeta> {
        let folder = folder.cloned();
        let files = listed.try_filter(move |file| ready(is_file(folder.as_ref(), file)));
        self.censored(files.map_ok(self.comparable()).boxed())
    }
}

#[async_trait]
impl ObjectStore for CloudStore {
    async fn put_opts(&self, path: &Path, data: PutPayload, opts: PutOptions) -> Result<PutResult> {
        self.check_writable(path).await.map_err(carrying)?;
        self.client.put_opts(path, data, opts).await.map_err(|error| self.censor.clean(error))
    }

    async fn put_multipart_opts(
        &self,
        path: &Path,
        options: PutMultipartOptions,
    ) -> Result<Box<dyn MultipartUpload>> {
        self.check_writable(path).await.map_err(carrying)?;
        let (client, censor, path) =
            (Arc::clone(&self.client), Arc::clone(&self.censor), path.clone());
        // In a task, so that an upload whose caller is cancelled meanwhile is still aborted.
        let started = tokio::spawn(async move {
            match client.put_multipart_opts(&path, options).await {
                Ok(open) => Ok(Upload::new(open, censor)),
                Err(error) => Err(censor.clean(error)),
            }
        });
        Ok(Box::new(started.await??))
    }

    async fn copy_opts(&self, from: &Path, to: &Path, options: CopyOptions) -> Result<()> {
        self.check_writable(to).await.map_err(carrying)?;
        self.client.copy_opts(from, to, options).await.map_err(|error| self.censor.clean(error))
    }

    async fn get_opts(&self, path: &Path, options: GetOptions) -> Result<GetResult> {
        if path.as_ref().is_empty() {
            return Err(Error::NotFound {
                path: self.to_string(),
                source: "it is a bucket".into(),
            });
        }
        let found = self.client.get_opts(path, options).await;
        let found = found.map_err(|error| self.censor.clean(error))?;
        let (meta, range) = (self.comparable()(found.meta.clone()), found.range.clone());
        let attributes = found.attributes.clone();
        let payload = GetResultPayload::Stream(self.censored(found.into_stream()));
        Ok(GetResult { payload, meta, range, attributes })
    }

    fn delete_stream(&self, paths: Stream<Path>) -> Stream<Path> {
        self.censored(self.client.delete_stream(paths))
    }

    fn list(&self, folder: Option<&Path>) -> Stream<ObjectMeta> {
        self.files(folder, self.client.list(folder))
    }

    fn list_with_offset(&self, folder: Option<&Path>, offset: &Path) -> Stream<ObjectMeta> {
        let (listed, offset) = (self.client.list_with_offset(folder, offset), offset.clone());
        // Not every store heeds the offset.
        self.files(folder, listed.try_filter(move |file| ready(file.location > offset)).boxed())
    }

    async fn list_with_delimiter(&self, folder: Option<&Path>) -> Result<ListResult> {
        let listed = self.client.list_with_delimiter(folder).await;
        let ListResult { common_prefixes, objects } =
            listed.map_err(|error| self.censor.clean(error))?;
        let files = objects.into_iter().filter(|file| is_file(folder, file));
        Ok(ListResult { common_prefixes, objects: files.map(self.comparable()).collect() })
    }
}

/// Consoles and Hadoop mark a folder with an empty object whose key ends in a slash.
fn is_file(listed_folder: Option<&Path>, object: &ObjectMeta) -> bool {
    Some(&object.location) != listed_folder
        && !object.location.filename().is_some_and(|name| name.starts_with(PROBE_PREFIX))
}

/// Makes what a listing says of a file equal to what a read says, as caches compare the two.
fn comparable(file: ObjectMeta) -> ObjectMeta {
    ObjectMeta {
        last_modified: file.last_modified.trunc_subsecs(0),
        e_tag: file.e_tag.map(|tag| if tag.ends_with('"') { tag } else { format!("\"{tag}\"") }),
        version: None,
        ..file
    }
}

impl fmt::Display for CloudStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.bucket.spelling)
    }
}

/// The client's own form would show its credentials.
impl fmt::Debug for CloudStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
