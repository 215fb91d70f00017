//! The sink `memory`: a temporary view that grows.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::RecordBatch;
use deltawire_syntax::plan::{HeldRows, OutputMode, Plan};
use deltawire_types::{Result, StructType};
use futures::TryStreamExt;
use parking_lot::Mutex;

use crate::Session;
use crate::access::Grounds;
use crate::memory::{Lease, tight};
use crate::resolve::{Parameters, Relation, Resolver};
use crate::rows::Rows;
use crate::views::View;

const HOLDER: &str = "The rows of a memory sink";

pub(crate) struct MemoryTable {
    schema: StructType,
    contents: Mutex<Contents>,
}

#[derive(Default)]
struct Contents {
    batches: Vec<(RecordBatch, Lease)>,
    /// The privileges that the last batch was read by.
    grounds: Grounds,
}

impl MemoryTable {
    pub(super) fn create(session: &Session, name: &str, schema: StructType) -> Arc<Self> {
        let table = Arc::new(Self { schema: schema.clone(), contents: Mutex::default() });
        let view = View {
            plan: Plan::Held(HeldRows(Arc::clone(&table) as _)),
            columns: Vec::new(),
            schema,
            database: session.database(),
            settings: session.settings().for_results(),
            parameters: Parameters::default(),
            built_on: Some(HashMap::new()),
        };
        if let Some(old) = session.views.insert(name, view, true) {
            session.caches.remove_view(&old);
        }
        table
    }

    pub fn read(&self) -> (Rows, Grounds) {
        let contents = self.contents.lock();
        let batches = contents.batches.iter().map(|(batch, _)| batch.clone()).collect();
        (Rows { schema: self.schema.clone(), batches }, contents.grounds.clone())
    }

    pub(super) async fn write(
        &self,
        resolver: &Resolver,
        rows: Relation,
        mode: OutputMode,
    ) -> Result<()> {
        let (mut output, mut new) = (resolver.executor().run(rows).await?, Vec::new());
        while let Some(batch) = output.batches.try_next().await? {
            if batch.num_rows() > 0 {
                let batch = tight(batch, 0)?;
                let mut memory = Lease::new(&resolver.executor().resources.pool, HOLDER);
                memory.resize(batch.get_array_memory_size())?;
                new.push((batch, memory));
            }
        }
        let mut contents = self.contents.lock();
        if mode == OutputMode::Complete {
            contents.batches.clear();
        }
        contents.batches.extend(new);
        contents.grounds = resolver.access().grounds().of_checkpoint();
        Ok(())
    }
}
