//! Which rows of a row group are read. They are numbered from its first.

use std::ops::Range;

use arrow::array::BooleanBufferBuilder;
use parquet::arrow::arrow_reader::RowSelection;

pub struct RowGroup {
    pub index: usize,
    pub first_row: usize,
    /// Fits `u32`.
    pub rows: usize,
    pub selected: Selected,
}

/// In ascending order.
pub enum Selected {
    Runs(Vec<Range<u32>>),
    Listed(Vec<u32>),
}

/// How far a [`Selected`] has been read.
#[derive(Default)]
pub struct Position {
    item: usize,
    within_run: u32,
}

impl Selected {
    pub fn of(selection: &RowSelection) -> Self {
        let mut next = 0;
        let runs = selection.iter().filter_map(|run| {
            let start = next;
            next += run.row_count as u32;
            (!run.skip && start < next).then_some(start..next)
        });
        Self::Runs(runs.collect())
    }

    pub fn count(&self) -> usize {
        match self {
            Self::Runs(runs) => runs.iter().map(Range::len).sum(),
            Self::Listed(rows) => rows.len(),
        }
    }

    pub fn touches(&self, rows: Range<usize>) -> bool {
        let next = match self {
            Self::Runs(runs) => runs
                .get(runs.partition_point(|run| run.end as usize <= rows.start))
                .map(|it| it.start),
            Self::Listed(listed) => {
                listed.get(listed.partition_point(|row| (*row as usize) < rows.start)).copied()
            }
        };
        next.is_some_and(|next| (next as usize) < rows.end)
    }

    /// Replaces `batch` with the next rows, of which there are `most` until they run out.
    pub fn next_batch(&self, from: &mut Position, most: usize, batch: &mut Vec<u32>) {
        batch.clear();
        match self {
            Self::Listed(rows) => {
                batch.extend_from_slice(&rows[from.item..rows.len().min(from.item + most)]);
                from.item += batch.len();
            }
            Self::Runs(runs) => {
                while let Some(run) = runs.get(from.item).filter(|_| batch.len() < most) {
                    let start = run.start + from.within_run;
                    let length = (run.end - start).min((most - batch.len()) as u32);
                    batch.extend(start..start + length);
                    from.within_run += length;
                    if start + length == run.end {
                        *from = Position { item: from.item + 1, within_run: 0 };
                    }
                }
            }
        }
    }
}

impl RowGroup {
    pub fn selection(&self) -> RowSelection {
        match &self.selected {
            Selected::Runs(runs) => {
                let runs = runs.iter().map(|run| run.start as usize..run.end as usize);
                RowSelection::from_consecutive_ranges(runs, self.rows)
            }
            Selected::Listed(rows) => {
                let mut mask = BooleanBufferBuilder::new(self.rows);
                mask.append_n(self.rows, false);
                rows.iter().for_each(|row| mask.set_bit(*row as usize, true));
                RowSelection::from_boolean_buffer(mask.finish())
            }
        }
    }
}

/// The rows as a range, if they have no gap.
pub fn as_range(rows: &[u32]) -> Option<Range<u32>> {
    let (first, last) = (*rows.first()?, *rows.last()?);
    ((last - first) as usize + 1 == rows.len()).then(|| first..last + 1)
}
