//! One data file while it is written, and the record of all files of a write.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use bytes::Bytes;
use deltawire_storage::{Store, encode_uri_path};
use deltawire_types::{Error, Result};
use object_store::PutOptions;
use object_store::buffered::BufWriter;
use object_store::path::Path;
use parking_lot::Mutex;
use parquet::arrow::ArrowWriter;
use tokio::io::AsyncWriteExt;
use tokio::task::JoinHandle;
use uuid::Uuid;

use super::splitter::Folder;
use super::stats::Collector;
use super::variant::FileColumns;
use super::{Codec, Encoding, TextEncoder, WriteSpec, layout};
use crate::actions::Add;

/// The smallest part that S3 accepts.
const UPLOAD_PART_BYTES: usize = 5 << 20;

/// What the tasks of one write share. If the write is abandoned, the last holder removes its files,
/// so one that was still being published does not stay behind.
#[derive(Debug)]
pub struct Job {
    pub spec: WriteSpec,
    pub schema: SchemaRef,
    pub stats: Collector,
    published: Mutex<Vec<Path>>,
    abandoned: AtomicBool,
}

pub struct DataFile {
    job: Arc<Job>,
    add: Add,
    path: Path,
    /// All its bytes, until they are too many for a single put.
    held: Vec<Bytes>,
    upload: BufWriter,
    encoder: Encoder,
    uploaded: usize,
    rows: usize,
}

enum Encoder {
    Parquet(Box<ArrowWriter<Vec<u8>>>, Collector, FileColumns),
    Text(Arc<dyn TextEncoder>, Vec<u8>),
    /// See [`DataFile::assembled`].
    None,
}

impl Job {
    pub fn new(spec: WriteSpec) -> Result<Arc<Self>> {
        let schema = layout::file_schema(&spec)?;
        if schema.fields().is_empty() {
            return Err(Error::unsupported("writing files that have no columns"));
        }
        let (published, abandoned) = Default::default();
        Ok(Arc::new(Self { stats: Collector::new(&spec), spec, schema, published, abandoned }))
    }

    pub fn abandon(&self) {
        self.abandoned.store(true, Ordering::Relaxed);
    }

    pub async fn remove_published(&self) {
        let paths = self.published.lock().clone();
        remove(self.spec.store.clone(), paths).await;
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        if *self.abandoned.get_mut()
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            runtime
                .spawn(remove(self.spec.store.clone(), std::mem::take(self.published.get_mut())));
        }
    }
}

pub async fn remove(store: Store, paths: Vec<Path>) {
    for path in paths {
        if let Err(error) = store.delete(&path).await {
            tracing::warn!(%path, %error, "cannot remove a file of a failed write");
        }
    }
}

/// [`BufWriter`] would drop the extensions of such a put.
async fn put_whole(spec: &WriteSpec, path: &Path, parts: Vec<Bytes>) -> std::io::Result<()> {
    let extensions = spec.syncs.as_ref().map(|syncs| syncs.joining()).unwrap_or_default();
    let options = PutOptions { extensions, ..PutOptions::default() };
    spec.store.objects().put_opts(path, parts.into_iter().collect(), options).await?;
    Ok(())
}

impl DataFile {
    /// Files list in the order of `task` and then `number`, which is the order of their rows.
    pub fn create(
        job: &Arc<Job>,
        folder: &Folder,
        task: usize,
        number: usize,
        first_rows: &RecordBatch,
    ) -> Result<Self> {
        let spec = &job.spec;
        let (encoder, extension) = match &spec.encoding {
            Encoding::Parquet(codec) => {
                let columns = FileColumns::new(spec, &job.schema, first_rows)?;
                let schema = Arc::clone(&columns.schema);
                let options = layout::writer_options(spec, *codec)
                    .with_parquet_schema(columns.parquet_schema()?);
                let writer = ArrowWriter::try_new_with_options(Vec::new(), schema, options)?;
                (
                    Encoder::Parquet(Box::new(writer), job.stats.clone(), columns),
                    codec.extension.to_owned(),
                )
            }
            Encoding::Text(text) => {
                (Encoder::Text(Arc::clone(text), text.header()?), text.extension())
            }
        };
        Self::start(job, folder, [task, number], encoder, &extension)
    }

    /// A Parquet file that the caller encodes, and gives to [`Self::append`].
    pub fn assembled(job: &Arc<Job>, folder: &Folder, number: usize, codec: Codec) -> Result<Self> {
        Self::start(job, folder, [0, number], Encoder::None, codec.extension)
    }

    fn start(
        job: &Arc<Job>,
        folder: &Folder,
        [task, number]: [usize; 2],
        encoder: Encoder,
        extension: &str,
    ) -> Result<Self> {
        let spec = &job.spec;
        let stem = format!("{}part-{task:05}-{number:05}-{}", folder.path, Uuid::new_v4());
        let name = crate::uniform::hudi::file_name(&spec.schema, &stem);
        let name = name.unwrap_or_else(|| format!("{stem}.{extension}"));
        let path = spec.store.path(&name)?;
        let add = Add {
            path: encode_uri_path(&name),
            partition_values: folder.values.clone(),
            data_change: true,
            ..Add::default()
        };
        let upload =
            BufWriter::with_capacity(spec.store.objects(), path.clone(), UPLOAD_PART_BYTES);
        Ok(Self {
            job: Arc::clone(job),
            add,
            path,
            held: Vec::new(),
            upload,
            encoder,
            uploaded: 0,
            rows: 0,
        })
    }

    /// `rows` lack the partition columns.
    pub async fn write(&mut self, rows: &RecordBatch) -> Result<()> {
        match &mut self.encoder {
            Encoder::Parquet(writer, stats, columns) => {
                writer.write(&columns.stored(rows)?)?;
                stats.observe(rows);
            }
            Encoder::Text(text, bytes) => bytes.extend(text.encode(rows)?),
            Encoder::None => return Err(Error::internal("An assembled file takes no rows.")),
        }
        self.rows += rows.num_rows();
        self.upload_encoded().await
    }

    /// How many more rows the file may take.
    pub fn room(&self) -> usize {
        if self.rows > 0 && self.size() as u64 >= self.job.spec.target_file_size {
            return 0;
        }
        self.job.spec.max_file_rows.map_or(usize::MAX, |max| max.max(1) - self.rows)
    }

    /// About what it would be if the file were closed now.
    pub fn size(&self) -> usize {
        self.uploaded + self.parquet().map_or(0, ArrowWriter::in_progress_size)
    }

    pub fn memory(&self) -> usize {
        self.parquet().map_or(0, ArrowWriter::memory_size)
    }

    /// Ends the row group, which frees its memory.
    pub async fn flush(&mut self) -> Result<()> {
        if let Encoder::Parquet(writer, ..) = &mut self.encoder {
            writer.flush()?;
        }
        self.upload_encoded().await
    }

    /// Completes the file. It becomes durable in a task that runs to its end even if nobody waits.
    pub async fn close(mut self) -> Result<JoinHandle<Result<Add>>> {
        if let Encoder::Parquet(writer, stats, _) = &mut self.encoder {
            self.add.stats = Some(stats.to_json(&writer.finish()?));
        }
        self.upload_encoded().await?;
        let Self { job, add, path, held, mut upload, uploaded, .. } = self;
        Ok(tokio::spawn(async move {
            job.published.lock().push(path.clone());
            let stored = if uploaded < UPLOAD_PART_BYTES {
                put_whole(&job.spec, &path, held).await
            } else {
                upload.shutdown().await
            };
            stored.map_err(|cause| {
                let message = format!("Cannot write {}: {cause}.", job.spec.store.locate(&path));
                Error::new(
                    deltawire_types::ErrorKind::Execution,
                    "TASK_WRITE_FAILED",
                    "58030",
                    message,
                )
                .with("path", job.spec.store.location())
            })?;
            let modification_time = chrono::Utc::now().timestamp_millis();
            Ok(Add { size: uploaded as i64, modification_time, ..add })
        }))
    }

    fn parquet(&self) -> Option<&ArrowWriter<Vec<u8>>> {
        match &self.encoder {
            Encoder::Parquet(writer, ..) => Some(writer),
            Encoder::Text(..) | Encoder::None => None,
        }
    }

    async fn upload_encoded(&mut self) -> Result<()> {
        let bytes = std::mem::take(match &mut self.encoder {
            Encoder::Parquet(writer, ..) => writer.inner_mut(),
            Encoder::Text(_, bytes) => bytes,
            Encoder::None => return Ok(()),
        });
        self.append(bytes).await
    }

    pub fn describe(&mut self, stats: String) {
        self.add.stats = Some(stats);
    }

    pub async fn append(&mut self, bytes: Vec<u8>) -> Result<()> {
        self.uploaded += bytes.len();
        self.held.extend((!bytes.is_empty()).then(|| bytes.into()));
        if self.uploaded >= UPLOAD_PART_BYTES {
            for bytes in std::mem::take(&mut self.held) {
                self.upload.put(bytes).await?;
            }
        }
        Ok(())
    }
}
