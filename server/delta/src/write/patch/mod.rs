//! Writes a large file again after a few of its rows changed, without encoding what stayed the same.
//!
//! An updated row takes the place of the old one, so most columns of most row groups keep their
//! values, and their bytes are copied. Any new row that is not `held` for such a place is written as
//! usual, and its place closes. `source` says which files allow this, and `group` does the work.

mod group;
mod held;
mod source;

use std::sync::Arc;

use arrow::array::timezone::Tz;
use datafusion::common::runtime::SpawnedTask;
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::physical_plan::ExecutionPlan;
use deltawire_types::{Result, ScalarValue};
use futures::{StreamExt, TryStreamExt, stream};
use roaring::RoaringTreemap;

use self::group::{Group, Rewritten};
use self::held::{HELD_BYTES, Held};
use self::source::Source;
use super::exec::Unfinished;
use super::file::{DataFile, Job};
use super::{WriteSpec, Written, splitter, write_files};
use crate::actions::Add;
use crate::errors::task_failed;
use crate::scan::ScanSpec;

/// Each is held whole until its turn in the file comes.
const GROUPS_AT_ONCE: usize = 2;

pub struct Patches {
    job: Arc<Job>,
    scan: Arc<ScanSpec>,
    context: Arc<TaskContext>,
    sources: Vec<Arc<Source>>,
    /// About how much the changed rows take in memory.
    changed_bytes: u64,
    groups_memory: MemoryReservation,
}

impl Patches {
    /// `scan` reads the table's files as `spec` writes them.
    pub fn new(spec: WriteSpec, scan: ScanSpec, context: Arc<TaskContext>) -> Result<Self> {
        let consumer = MemoryConsumer::new("the row groups of a change");
        Ok(Self {
            job: Job::new(spec)?,
            scan: Arc::new(scan),
            groups_memory: consumer.register(context.memory_pool()),
            context,
            sources: Vec::new(),
            changed_bytes: 0,
        })
    }

    /// Takes on the writing of `file` without its `removed` rows, if the file and memory allow.
    pub async fn take(&mut self, file: &Add, removed: &RoaringTreemap, zone: Tz) -> Result<bool> {
        let Some(source) = Source::open(&self.job, &self.scan, file, removed, zone).await? else {
            return Ok(false);
        };
        let changed_bytes = self.changed_bytes.saturating_add(source.bytes_of_rows(removed.len()));
        // One more is on its way into the file.
        let needed = source.largest_group_bytes().saturating_mul(GROUPS_AT_ONCE + 1);
        let more = needed.saturating_sub(self.groups_memory.size());
        if changed_bytes > HELD_BYTES as u64 || self.groups_memory.try_grow(more).is_err() {
            return Ok(false);
        }
        self.changed_bytes = changed_bytes;
        self.sources.push(Arc::new(source));
        Ok(true)
    }

    pub fn is_empty(&self) -> bool {
        self.sources.is_empty()
    }

    /// Writes the files that were taken on, and all `new` rows. After the table's columns, those have
    /// the file and the index of the row that each replaces, or NULL.
    pub async fn write(self, new: Option<Arc<dyn ExecutionPlan>>) -> Result<Vec<Add>> {
        let (spec, context) = (&self.job.spec, &self.context);
        let held = Held::new(spec, &self.sources, context);
        let mut others = Vec::new();
        if let Some(new) = new {
            let rest = held.divert(&new, context)?;
            others = write_files(spec.clone(), rest, Arc::clone(context)).await?;
        }
        let others = Written::new(&spec.store, others);
        let mut unfinished = Unfinished::of(&self.job);
        match self.patch(&held).await {
            Ok(patched) => {
                unfinished.finish();
                Ok([patched, others.keep()].concat())
            }
            Err(error) => {
                self.job.remove_published().await;
                Err(error)
            }
        }
    }

    async fn patch(&self, held: &Held) -> Result<Vec<Add>> {
        // Without the query's progress, in which each column would count as a stage.
        let config = self.context.session_config().options().as_ref().clone();
        let context = TaskContext::default().with_session_config(config.into());
        let context = Arc::new(context.with_runtime(self.context.runtime_env()));
        let mut groups = Vec::new();
        for (source, updates) in self.sources.iter().zip(held.finish()) {
            let (source, updates) = (Arc::clone(source), Arc::new(updates));
            groups.extend((0..source.row_groups()).map(|index| Group {
                job: Arc::clone(&self.job),
                scan: Arc::clone(&self.scan),
                context: Arc::clone(&context),
                source: Arc::clone(&source),
                updates: Arc::clone(&updates),
                index,
            }));
        }
        let start = |group: Group| async {
            SpawnedTask::spawn(group.rewrite()).join().await.map_err(task_failed)?
        };
        let mut groups = stream::iter(groups).map(start).buffered(GROUPS_AT_ONCE).boxed();

        let (mut adds, mut closing) = (Vec::new(), None);
        for (number, source) in self.sources.iter().enumerate() {
            let file = self.assemble(source, number, (&mut groups).take(source.row_groups()));
            if let Some(previous) = closing.replace(file.await?.close().await?) {
                adds.push(previous.await.map_err(task_failed)??);
            }
        }
        if let Some(last) = closing {
            adds.push(last.await.map_err(task_failed)??);
        }
        Ok(adds)
    }

    async fn assemble(
        &self,
        source: &Source,
        number: usize,
        mut groups: impl futures::Stream<Item = Result<Rewritten>> + Unpin,
    ) -> Result<DataFile> {
        let keys = source.file.partition_values.iter().map(ScalarValue::to_array);
        let folder = splitter::folder(&self.job.spec, &keys.collect::<Result<Vec<_>, _>>()?, 0)?;
        let mut file = DataFile::assembled(&self.job, &folder, number, source.codec)?;
        let (mut writer, _) = source.writer(&self.job.spec)?;
        let mut stats = self.job.stats.clone();
        while let Some(group) = groups.try_next().await? {
            group.append_to(&mut writer, &mut stats)?;
            file.append(std::mem::take(writer.inner_mut())).await?;
        }
        file.describe(stats.to_json(&writer.finish()?));
        file.append(std::mem::take(writer.inner_mut())).await?;
        Ok(file)
    }
}
