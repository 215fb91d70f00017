//! `dropDuplicates` and `dropDuplicatesWithinWatermark`: the first row of each key passes.

use std::sync::OnceLock;

use arrow::array::{Array, BooleanArray};
use arrow::compute::filter_record_batch;
use arrow::datatypes::DataType as Arrow;
use deltawire_types::Result;
use futures::TryStreamExt;

use super::Run;
use crate::streaming::tap::event_times;

/// The input has `width` columns, and then the keys.
pub(super) struct Deduplication {
    pub keys: Vec<Arrow>,
    pub width: usize,
    pub time: Option<usize>,
    pub kept_millis: Option<i64>,
    pub within_watermark: bool,
    pub takes_late_rows: OnceLock<()>,
}

impl Deduplication {
    pub async fn run(&self, run: &mut Run<'_>) -> Result<()> {
        let time = self.time.filter(|_| self.takes_late_rows.get().is_none());
        while let Some(batch) = run.input.try_next().await? {
            let (columns, keys) = batch.columns().split_at(self.width);
            let keys = run.state.keys.encode(keys, batch.num_rows())?;
            let times = time.and_then(|at| columns.get(at)).map(event_times).transpose()?;
            let mut is_first = Vec::with_capacity(batch.num_rows());
            for (row, key) in keys.iter().enumerate() {
                let time = times.as_ref().filter(|it| it.is_valid(row)).map(|it| it.value(row));
                let is_late = time.is_some_and(|time| time <= run.late);
                let is_new = !is_late && run.state.get(key).is_none();
                if is_new {
                    run.state.put(key, &[], self.expiry(time));
                }
                run.tally.late += usize::from(is_late);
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

    fn expiry(&self, time: Option<i64>) -> Option<i64> {
        // As in Spark, a key that came without a time counts from 1970, and so does not stay.
        let time = time.or(self.within_watermark.then_some(0))?;
        Some(time.saturating_add(self.kept_millis?.saturating_mul(1000)))
    }
}
