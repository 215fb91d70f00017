//! Batches that an operator holds, with the memory that it has reserved to work on them.

use arrow::array::RecordBatch;
use datafusion::common::utils::memory::RecordBatchMemoryCounter;
use datafusion::execution::memory_pool::MemoryReservation;
use deltawire_types::Result;

use super::{tight, used_bytes};

/// A column is not copied to free less than this.
const SLACK_BYTES: usize = 4096;

/// The memory that it takes to work on this many bytes and rows.
type Cost = fn(usize, usize) -> usize;

pub(crate) struct Gathered {
    batches: Vec<RecordBatch>,
    rows: usize,
    counter: RecordBatchMemoryCounter,
    /// Batches are copied to free what they do not use only once memory has been short.
    is_frugal: bool,
    /// If it counts: what the rows would take if they shared nothing.
    used_bytes: Option<usize>,
    cost: Cost,
    pub memory: MemoryReservation,
}

impl Gathered {
    pub fn new(memory: MemoryReservation, cost: Cost) -> Self {
        let counter = RecordBatchMemoryCounter::new();
        Self {
            batches: Vec::new(),
            rows: 0,
            counter,
            is_frugal: false,
            used_bytes: None,
            cost,
            memory,
        }
    }

    /// For an operator that gives each row its own copy of text that they share.
    pub fn writing_out(self) -> Self {
        Self { used_bytes: Some(0), ..self }
    }

    pub fn batches(&self) -> &[RecordBatch] {
        &self.batches
    }

    pub fn rows(&self) -> usize {
        self.rows
    }

    pub fn bytes(&self) -> usize {
        self.counter.memory_usage().max(self.used_bytes.unwrap_or(0))
    }

    /// Keeps `batch` in any case, and says whether the pool had room.
    pub fn push(&mut self, batch: RecordBatch) -> Result<bool> {
        Ok(self.keep(batch)?.is_ok())
    }

    /// Fails if the pool has no room.
    pub fn push_or_fail(&mut self, batch: RecordBatch) -> Result<()> {
        self.keep(batch)?
    }

    /// The memory stays reserved until the next batch comes.
    pub fn take(&mut self) -> Vec<RecordBatch> {
        (self.rows, self.counter) = (0, RecordBatchMemoryCounter::new());
        self.used_bytes = self.used_bytes.and(Some(0));
        std::mem::take(&mut self.batches)
    }

    fn keep(&mut self, batch: RecordBatch) -> Result<Result<()>> {
        self.count(batch)?;
        let mut reserved = self.reserve();
        if reserved.is_err() && !self.is_frugal {
            self.is_frugal = true;
            self.take().into_iter().try_for_each(|batch| self.count(batch))?;
            reserved = self.reserve();
        }
        Ok(reserved)
    }

    fn count(&mut self, batch: RecordBatch) -> Result<()> {
        if batch.num_rows() > 0 {
            let batch = if self.is_frugal { tight(batch, SLACK_BYTES)? } else { batch };
            self.rows += batch.num_rows();
            self.counter.count_batch(&batch);
            self.used_bytes = self.used_bytes.map(|before| before + used_bytes(&batch));
            self.batches.push(batch);
        }
        Ok(())
    }

    fn reserve(&self) -> Result<()> {
        Ok(self.memory.try_resize((self.cost)(self.bytes(), self.rows))?)
    }
}
