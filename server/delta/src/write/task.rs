//! Writes one partition of the input.
//!
//! Rows of a few folders go to files that stay open side by side. With many folders that would
//! take too much memory, so the rest of the input is sorted by folder, on disk if need be.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use deltawire_types::{Error, Result};
use futures::TryStreamExt;
use tokio::task::JoinHandle;

use super::file::{DataFile, Job};
use super::splitter::{Folder, Splitter};
use super::streams;
use crate::actions::{Add, PartitionValues};

/// How much of a partitioned input is held before it is split.
const HELD_BYTES: usize = if cfg!(test) { 1 << 20 } else { 64 << 20 };
const ENCODER_BYTES: usize = 256 << 20;
/// A smaller file stays open in case more rows come.
const CLOSED_BYTES: usize = 4 << 20;
const MAX_OPEN_FILES: usize = 64;
const MAX_CLOSING_FILES: usize = 8;

pub struct Task {
    job: Arc<Job>,
    number: usize,
    open: BTreeMap<PartitionValues, DataFile>,
    /// The folders that the input has left, unless it has come back to one.
    passed: Option<BTreeSet<PartitionValues>>,
    created: usize,
    closing: VecDeque<JoinHandle<Result<Add>>>,
    adds: Vec<Add>,
    /// For the open files.
    memory: MemoryReservation,
}

impl Task {
    pub fn new(job: Arc<Job>, number: usize, context: &TaskContext) -> Self {
        let memory = MemoryConsumer::new("a write").with_can_spill(true);
        let (open, closing, adds) = Default::default();
        Self {
            job,
            number,
            open,
            passed: Some(BTreeSet::new()),
            created: 0,
            closing,
            adds,
            memory: memory.register(context.memory_pool()),
        }
    }

    pub async fn run(
        mut self,
        mut input: SendableRecordBatchStream,
        context: Arc<TaskContext>,
    ) -> Result<Vec<Add>> {
        if self.job.spec.partition_columns.is_empty() {
            while let Some(batch) = input.try_next().await? {
                self.write(&Folder::default(), batch).await?;
            }
        } else {
            self.write_partitioned(input, context).await?;
        }
        while let Some((_, file)) = self.open.pop_first() {
            self.close(file).await?;
        }
        self.wait_for_closing(0).await?;
        Ok(self.adds)
    }

    async fn write_partitioned(
        &mut self,
        mut input: SendableRecordBatchStream,
        context: Arc<TaskContext>,
    ) -> Result<()> {
        let job = Arc::clone(&self.job);
        let mut held = Splitter::new(&job.spec)?;
        let (held_memory, mut sorted) = (self.memory.new_empty(), false);
        while let Some(batch) = input.try_next().await? {
            held.push(&job.spec, batch)?;
            // These rows are still in the processor's cache, and gain nothing by waiting.
            let files = self.open.len() + held.groups.len();
            if held.has_long_runs() && !sorted && files <= MAX_OPEN_FILES / 2 {
                let runs = std::mem::replace(&mut held, Splitter::new(&job.spec)?);
                self.close_passed(&runs).await?;
                self.drain(&runs, 0, false).await?;
            }
            if held.bytes < HELD_BYTES && held_memory.try_resize(held.bytes).is_ok() {
                continue;
            }
            let full = std::mem::replace(&mut held, Splitter::new(&job.spec)?);
            let new = full.groups.iter().filter(|g| !self.open.contains_key(&g.folder.values));
            if !sorted && self.open.len() + new.count() > MAX_OPEN_FILES {
                let rest = streams::prepend(full.batches, input);
                input = streams::sort(rest, &job.spec.partition_columns, Arc::clone(&context))?;
                sorted = true;
            } else {
                // In sorted input, only the last folder can have more rows to come.
                let complete = if sorted { full.groups.len().saturating_sub(1) } else { 0 };
                self.drain(&full, complete, sorted).await?;
            }
            held_memory.free();
        }
        self.drain(&held, held.groups.len(), false).await
    }

    /// While the input seems ordered by folder, closes the large files that `next` has no rows for,
    /// so that they go to the disk while others are encoded. A wrong guess costs a folder one file.
    async fn close_passed(&mut self, next: &Splitter) -> Result<()> {
        let coming: Vec<_> = next.groups.iter().map(|group| &group.folder.values).collect();
        self.passed.take_if(|passed| coming.iter().any(|values| passed.contains(*values)));
        let Some(passed) = &mut self.passed else { return Ok(()) };
        let is_passed = |values: &PartitionValues, file: &mut DataFile| {
            !coming.contains(&values)
                && passed.insert(values.clone())
                && file.size() >= CLOSED_BYTES
        };
        for (_, file) in self.open.extract_if(.., is_passed).collect::<Vec<_>>() {
            self.close(file).await?;
        }
        Ok(())
    }

    /// Writes all held rows, and closes the files of the first `complete` folders.
    async fn drain(&mut self, held: &Splitter, complete: usize, sorted: bool) -> Result<()> {
        for (at, group) in held.groups.iter().enumerate() {
            for rows in held.rows_of(group) {
                self.write(&group.folder, rows?).await?;
            }
            if at < complete
                && let Some(file) = self.open.remove(&group.folder.values)
            {
                self.close(file).await?;
            }
        }
        // A folder whose rows ended exactly with an earlier drain is still open.
        if let Some(last) = held.groups.last().filter(|_| sorted) {
            let passed = self.open.extract_if(.., |values, _| *values != last.folder.values);
            for (_, file) in passed.collect::<Vec<_>>() {
                self.close(file).await?;
            }
        }
        Ok(())
    }

    async fn write(&mut self, folder: &Folder, mut rows: RecordBatch) -> Result<()> {
        while rows.num_rows() > 0 {
            let mut file = match self.open.remove(&folder.values) {
                Some(file) => file,
                None => {
                    self.created += 1;
                    DataFile::create(&self.job, folder, self.number, self.created - 1, &rows)?
                }
            };
            let taken = file.room().min(rows.num_rows());
            file.write(&rows.slice(0, taken)).await?;
            rows = rows.slice(taken, rows.num_rows() - taken);
            if file.room() == 0 {
                self.close(file).await?;
            } else {
                self.open.insert(folder.values.clone(), file);
            }
        }
        let encoding = self.open.values().map(DataFile::memory).sum::<usize>();
        if (encoding > ENCODER_BYTES || self.memory.try_resize(encoding).is_err())
            && let Some(largest) = self.open.values_mut().max_by_key(|file| file.memory())
        {
            largest.flush().await?;
        }
        tokio::task::consume_budget().await;
        Ok(())
    }

    async fn close(&mut self, file: DataFile) -> Result<()> {
        self.closing.push_back(file.close().await?);
        self.wait_for_closing(MAX_CLOSING_FILES).await
    }

    async fn wait_for_closing(&mut self, allowed: usize) -> Result<()> {
        while self.closing.len() > allowed
            && let Some(closing) = self.closing.pop_front()
        {
            self.adds.push(closing.await.map_err(|cause| Error::internal(cause.to_string()))??);
        }
        Ok(())
    }
}
