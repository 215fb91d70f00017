//! Rows to be read again in their order: the first in memory, and the rest on disk.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion::execution::TaskContext;
use deltawire_types::Result;
use futures::{StreamExt, stream};

use super::{Batches, Gathered, Piece, Shelf, may_spill};

pub(crate) struct Kept {
    schema: SchemaRef,
    first: Gathered,
    shelf: Option<Shelf>,
    rest: Vec<Piece>,
}

impl Kept {
    pub fn new(schema: &SchemaRef, task: &TaskContext) -> Self {
        let first = Gathered::new(may_spill("kept rows", task), |bytes, _| bytes);
        Self { schema: Arc::clone(schema), first, shelf: None, rest: Vec::new() }
    }

    pub fn push(&mut self, batch: RecordBatch, task: &TaskContext) -> Result<()> {
        if let Some(shelf) = &self.shelf {
            self.rest.extend(shelf.put(batch)?);
        } else if !self.first.push(batch)? {
            self.shelf = Some(Shelf::new(Arc::clone(&self.schema), task)?);
        }
        Ok(())
    }

    pub fn read(&self) -> Batches {
        let first = stream::iter(self.first.batches().to_vec()).map(Ok);
        first.chain(Shelf::read(self.rest.clone())).boxed()
    }
}
