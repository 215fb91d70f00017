//! Batches in a spill file, each of which can be read back on its own, any number of times.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use arrow::ipc::writer::StreamWriter;
use datafusion::execution::TaskContext;
use datafusion::physical_plan::SpillManager;
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, SpillMetrics};
use deltawire_functions::statement::check_interrupt;
use deltawire_types::{Error, Result};
use futures::{StreamExt, TryStreamExt, stream};

use super::disk::{Disk, Extent, Scratch};
use super::{Batches, cut, tight, used_bytes};

pub(crate) struct Shelf {
    scratch: Arc<Scratch>,
    reader: Arc<SpillManager>,
}

/// The file lasts as long as any of its pieces.
#[derive(Clone)]
pub(crate) struct Piece {
    extent: Extent,
    reader: Arc<SpillManager>,
    pub rows: usize,
}

impl Shelf {
    /// The size of a piece, unless it is a single row. A merge holds a few for each of its runs.
    pub const PIECE_BYTES: usize = 512 << 10;

    pub fn new(schema: SchemaRef, task: &TaskContext) -> Result<Self> {
        let disk = task.session_config().get_extension::<Disk>();
        let disk = disk.ok_or_else(|| Error::internal("A task has no spill folder."))?;
        let metrics = SpillMetrics::new(&ExecutionPlanMetricsSet::new(), 0);
        let reader = Arc::new(SpillManager::new(task.runtime_env(), metrics, schema));
        Ok(Self { scratch: disk.create()?, reader })
    }

    pub fn put(&self, batch: RecordBatch) -> Result<Vec<Piece>> {
        let write = |batch: RecordBatch| {
            let room = Vec::with_capacity(used_bytes(&batch) + 512 * (batch.num_columns() + 1));
            let mut encoder = StreamWriter::try_new(room, self.reader.schema())?;
            encoder.write(&tight(batch.clone(), 0)?)?;
            let bytes = self.scratch.append(&encoder.into_inner()?)?;
            let extent = Extent { scratch: Arc::clone(&self.scratch), bytes };
            Ok(Piece { extent, reader: Arc::clone(&self.reader), rows: batch.num_rows() })
        };
        cut(batch, Self::PIECE_BYTES, used_bytes).into_iter().map(write).collect()
    }

    pub fn read(pieces: Vec<Piece>) -> Batches {
        let open = |piece: Piece| -> Result<_> {
            check_interrupt()?;
            let file = Arc::new(piece.extent);
            Ok(piece.reader.read_spill_as_stream_unbuffered(file, None)?.err_into::<Error>())
        };
        stream::iter(pieces).map(open).try_flatten().boxed()
    }
}

impl Piece {
    pub fn bytes(&self) -> usize {
        (self.extent.bytes.end - self.extent.bytes.start) as usize
    }
}
