//! `dropDuplicates` and `dropDuplicatesWithinWatermark`: the first row of each key passes.

use arrow::array::{Array, BooleanArray};
use arrow::compute::filter_record_batch;
use arrow::datatypes::DataType as Arrow;
use deltawire_types::Result;

use super::Run;
use crate::streaming::tap::event_times;

/// The input has `width` columns, and then the keys.
pub(super) struct Deduplication {
    pub keys: Vec<Arrow>,
    pub width: usize,
    pub time: Option<usize>,
    pub kept_millis: Option<i64>,
    pub within_watermark: bool,
}

impl Deduplication {
    pub async fn run(&self, run: &mut Run<'_>) -> Result<()> {
        while let Some(batch) = run.next(self.time).await? {
            let (columns, keys) = batch.columns().split_at(self.width);
            let keys = run.state.keys.encode(keys, batch.num_rows())?;
            let times = self.time.and_then(|at| columns.get(at)).map(event_times).transpose()?;
            let expiry = |row: usize| {
                let time = times.as_ref().filter(|times| times.is_valid(row))?.value(row);
                Some(time.saturating_add(self.kept_millis?.saturating_mul(1000)))
            };
            let mut is_first = Vec::with_capacity(batch.num_rows());
            for (row, key) in keys.iter().enumerate() {
                let is_new = run.state.get(key).is_none();
                if is_new {
                    run.state.put(key, &[], expiry(row));
                }
                is_first.push(is_new);
            }
            run.state.account()?;
            let first = filter_record_batch(&batch, &BooleanArray::from(is_first))?;
            run.tally.updated += first.num_rows();
            run.emit(first.columns(), first.num_rows())?;
        }
        run.tally.removed = run.state.evict(run.watermark).len();
        Ok(())
    }
}
