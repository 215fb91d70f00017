//! HDFS, spoken without a JVM.
//!
//! `hdfs-native-object-store` lists files and streams uploads. Reads and puts are our own: its reads
//! panic on a file that has just been replaced, and each put that loses a race leaves a file behind.

mod calls;
mod settings;
mod upload;

use std::fmt;

use async_trait::async_trait;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use hdfs_native::{Client, WriteOptions};
use hdfs_native_object_store::HdfsObjectStore;
use object_store::path::Path;
use object_store::{
    CopyOptions, Error, GetOptions, GetResult, GetResultPayload, ListResult, MultipartUpload,
    ObjectMeta, ObjectStore, ObjectStoreExt, PutMode, PutMultipartOptions, PutOptions, PutPayload,
    PutResult, Result,
};
use uuid::Uuid;

use self::calls::{Patience, failure, is_exception};
pub(crate) use self::settings::Settings;
use self::upload::Upload;
use crate::origin::Bucket;

/// Each step of a put has the whole time limit.
const STEP_BYTES: usize = 4 << 20;
const MOST_OPENINGS: usize = 4;

#[derive(Clone, Debug)]
pub(crate) struct Hdfs {
    client: Client,
    library: HdfsObjectStore,
    patience: Patience,
}

impl Hdfs {
    /// Sends no request.
    pub fn open(settings: &Settings, cluster: &Bucket) -> deltawire_types::Result<Self> {
        let client = settings.client(cluster)?;
        let patience = Patience::new(&cluster.spelling, settings.timeout());
        Ok(Self { library: HdfsObjectStore::new(client.clone()), client, patience })
    }

    pub async fn is_folder(&self, folder: &Path) -> Result<bool> {
        match self.patience.ask(self.client.get_file_info(&absolute(folder))).await {
            Err(Error::NotFound { .. }) => Ok(false),
            status => Ok(status?.isdir),
        }
    }

    pub async fn delete_folder(&self, folder: &Path) -> Result<()> {
        if self.is_folder(folder).await? {
            self.patience.ask(self.client.delete(&absolute(folder), true)).await?;
        }
        Ok(())
    }

    pub async fn delete_empty_folder(&self, folder: &Path) -> Result<bool> {
        let deletion = async {
            match self.client.delete(&absolute(folder), false).await {
                Err(error) if is_exception(&error, "PathIsNotEmptyDirectoryException") => Ok(false),
                outcome => outcome,
            }
        };
        self.patience.ask(deletion).await
    }

    async fn write(&self, path: &str, payload: PutPayload) -> Result<()> {
        let mut file = self.patience.ask(self.client.create(path, WriteOptions::default())).await?;
        for mut bytes in payload {
            while !bytes.is_empty() {
                self.patience.ask(file.write(bytes.split_to(bytes.len().min(STEP_BYTES)))).await?;
            }
        }
        self.patience.ask(file.close()).await
    }
}

#[async_trait]
impl ObjectStore for Hdfs {
    /// The name node renames atomically, and refuses a name that is taken.
    async fn put_opts(
        &self,
        path: &Path,
        payload: PutPayload,
        options: PutOptions,
    ) -> Result<PutResult> {
        let replaces = match options.mode {
            PutMode::Overwrite => true,
            PutMode::Create => false,
            PutMode::Update(_) => return Err(not_implemented("a conditional update")),
        };
        let name = format!(".{}.tmp", Uuid::new_v4());
        let (staged, path) =
            (absolute(&path.parent().unwrap_or_default().join(name)), absolute(path));
        let mut outcome = self.write(&staged, payload).await;
        if outcome.is_ok() {
            outcome = self.patience.ask(self.client.rename(&staged, &path, replaces)).await;
        }
        if outcome.is_err() {
            let _ = self.patience.ask(self.client.delete(&staged, false)).await;
        }
        outcome.map(|()| PutResult { e_tag: None, version: None })
    }

    async fn put_multipart_opts(
        &self,
        path: &Path,
        options: PutMultipartOptions,
    ) -> Result<Box<dyn MultipartUpload>> {
        let open = self.patience.wait(self.library.put_multipart_opts(path, options)).await?;
        Ok(Box::new(Upload { open, patience: self.patience.clone() }))
    }

    async fn get_opts(&self, path: &Path, options: GetOptions) -> Result<GetResult> {
        for _ in 0..MOST_OPENINGS {
            let meta = self.patience.wait(self.library.head(path)).await?;
            options.check_preconditions(&meta)?;
            let mut range = 0..0;
            let mut bytes = futures::stream::empty().boxed();
            if !options.head {
                let file = self.patience.ask(self.client.read(&absolute(path))).await?;
                if file.file_length() as u64 != meta.size {
                    continue;
                }
                let asked = options.range.as_ref().map(|range| range.as_range(meta.size));
                range = asked.transpose().map_err(failure)?.unwrap_or(0..meta.size);
                let length = (range.end - range.start) as usize;
                let read = file.read_range_stream(range.start as usize, length);
                bytes = self.patience.each(read.map_err(failure).boxed());
            }
            let payload = GetResultPayload::Stream(bytes);
            return Ok(GetResult { payload, meta, range, attributes: Default::default() });
        }
        Err(failure(format!("/{path} changes while it is read")))
    }

    fn delete_stream(
        &self,
        paths: BoxStream<'static, Result<Path>>,
    ) -> BoxStream<'static, Result<Path>> {
        self.patience.each(self.library.delete_stream(paths))
    }

    fn list(&self, folder: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        let listed = self.patience.each(self.library.list(folder));
        listed
            .filter(|file| std::future::ready(!matches!(file, Err(Error::NotFound { .. }))))
            .boxed()
    }

    async fn list_with_delimiter(&self, folder: Option<&Path>) -> Result<ListResult> {
        match self.patience.wait(self.library.list_with_delimiter(folder)).await {
            Err(Error::NotFound { .. }) => {
                Ok(ListResult { common_prefixes: Vec::new(), objects: Vec::new() })
            }
            listed => listed,
        }
    }

    /// [`crate::Store::copy_from`] reads and writes instead.
    async fn copy_opts(&self, _: &Path, _: &Path, _: CopyOptions) -> Result<()> {
        Err(not_implemented("a copy"))
    }
}

impl fmt::Display for Hdfs {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("HDFS")
    }
}

fn absolute(path: &Path) -> String {
    format!("/{path}")
}

fn not_implemented(operation: &str) -> Error {
    Error::NotImplemented { operation: operation.to_owned(), implementer: "HDFS".to_owned() }
}
