//! A file of the log, open for reading. A small one costs one request, and a large one is never
//! held whole.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use deltawire_storage::Store;
use deltawire_types::Result;
use futures::future::BoxFuture;
use object_store::path::Path;
use object_store::{ObjectMeta, ObjectStoreExt};
use parquet::arrow::arrow_reader::ArrowReaderOptions;
use parquet::arrow::async_reader::AsyncFileReader;
use parquet::errors::{ParquetError, Result as ParquetResult};
use parquet::file::metadata::{ParquetMetaData, ParquetMetaDataReader};

pub(super) const PIECE_BYTES: u64 = 4 << 20;
const LIKELY_FOOTER_BYTES: usize = 256 << 10;

#[derive(Clone)]
pub(super) struct LogFile {
    pub(super) store: Store,
    pub(super) meta: ObjectMeta,
    /// All of it, if it is no longer than one piece.
    pub(super) content: Option<Bytes>,
}

impl LogFile {
    /// `None` if there is no such file.
    pub(super) async fn open(store: &Store, path: &Path) -> Result<Option<Self>> {
        let found = match store.objects().get(path).await {
            Err(object_store::Error::NotFound { .. }) => return Ok(None),
            found => found?,
        };
        let meta = found.meta.clone();
        let content = if meta.size <= PIECE_BYTES { Some(found.bytes().await?) } else { None };
        Ok(Some(Self { store: store.clone(), meta, content }))
    }
}

impl AsyncFileReader for LogFile {
    fn get_bytes(&mut self, range: Range<u64>) -> BoxFuture<'_, ParquetResult<Bytes>> {
        Box::pin(async move {
            let mut parts = self.get_byte_ranges(vec![range]).await?;
            Ok(parts.pop().unwrap_or_default())
        })
    }

    fn get_byte_ranges(
        &mut self,
        ranges: Vec<Range<u64>>,
    ) -> BoxFuture<'_, ParquetResult<Vec<Bytes>>> {
        Box::pin(async move {
            let size = self.content.as_ref().map_or(self.meta.size, |it| it.len() as u64);
            if ranges.iter().any(|range| range.start > range.end || range.end > size) {
                return Err(ParquetError::EOF("it is shorter than its footer says".into()));
            }
            let Some(content) = &self.content else {
                return Ok(self.store.objects().get_ranges(&self.meta.location, &ranges).await?);
            };
            Ok(ranges.iter().map(|it| content.slice(it.start as usize..it.end as usize)).collect())
        })
    }

    fn get_metadata<'a>(
        &'a mut self,
        _: Option<&'a ArrowReaderOptions>,
    ) -> BoxFuture<'a, ParquetResult<Arc<ParquetMetaData>>> {
        Box::pin(async move {
            let size = self.meta.size;
            let reader = ParquetMetaDataReader::new().with_prefetch_hint(Some(LIKELY_FOOTER_BYTES));
            Ok(Arc::new(reader.load_and_finish(self, size).await?))
        })
    }
}
