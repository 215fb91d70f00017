//! Turns rows into positions on a curve.
//!
//! A value's coordinate is its rank in a sample of its column, so that each column weighs the same
//! whatever its type and skew.

use std::sync::Arc;

use arrow::array::{ArrayRef, UInt32Array, UInt64Array};
use arrow::compute::take;
use arrow::row::{RowConverter, SortField};
use deltawire_types::{DataType, Result, StructField};
use futures::TryStreamExt;
use itertools::Itertools;
use serde_bytes::ByteBuf;

use super::curve::Curve;
use crate::execution::Output;

/// The sample has from this many rows to twice as many, or else all of them.
const SAMPLE_ROWS: usize = 1 << 15;
/// Statistics hold only the start of a long value, so the rest cannot help to skip files.
const KEY_BYTES: usize = 256;

#[derive(Debug)]
pub(super) struct Sample {
    axes: Vec<Axis>,
    types: Vec<DataType>,
    /// All rows, sampled or not.
    pub row_count: usize,
}

/// The distinct values in a sample of one column, ascending, as bytes that sort as they do.
#[derive(Debug)]
struct Axis {
    converter: RowConverter,
    values: Vec<Box<[u8]>>,
    /// The first bytes of each value, which settle most searches.
    heads: Vec<u128>,
    /// How many sampled rows lie below each value, and last, how many there are.
    below: Vec<usize>,
}

impl Sample {
    /// Takes rows at random, halving the chance whenever the sample is full.
    pub async fn of(mut columns: Output) -> Result<Self> {
        let start = |field: &StructField| {
            let converter = RowConverter::new(vec![SortField::new(field.data_type.to_arrow())])?;
            Ok((converter, Vec::<Box<[u8]>>::new()))
        };
        let mut samples = columns.schema.iter().map(start).collect::<Result<Vec<_>>>()?;
        let (mut chance, mut row_count) = (1.0, 0);
        while let Some(batch) = columns.batches.try_next().await? {
            row_count += batch.num_rows();
            let chosen = (0..batch.num_rows() as u32).filter(|_| rand::random_bool(chance));
            let chosen = UInt32Array::from(chosen.collect_vec());
            for ((converter, sample), column) in samples.iter_mut().zip(batch.columns()) {
                let values = converter.convert_columns(&[take(column, &chosen, None)?])?;
                sample.extend(values.iter().map(|value| cut(value.data()).into()));
            }
            if samples.iter().any(|(_, sample)| sample.len() > 2 * SAMPLE_ROWS) {
                chance /= 2.0;
                samples.iter_mut().for_each(|(_, sample)| sample.retain(|_| rand::random()));
            }
        }
        let types = columns.schema.iter().map(|field| field.data_type.clone()).collect();
        Ok(Self { axes: samples.into_iter().map(Axis::new).collect(), types, row_count })
    }

    /// Each column's type and sampled values.
    pub fn columns(&self) -> Vec<(DataType, Vec<ByteBuf>)> {
        let values = |axis: &Axis| {
            let counts = axis.below.iter().tuple_windows().map(|(before, after)| after - before);
            let counted = axis.values.iter().zip(counts);
            counted.flat_map(|(it, count)| vec![ByteBuf::from(it.to_vec()); count]).collect()
        };
        self.types.iter().cloned().zip(self.axes.iter().map(values)).collect()
    }

    pub fn from_columns(columns: Vec<(DataType, Vec<ByteBuf>)>, row_count: usize) -> Result<Self> {
        let (mut axes, mut types) = (Vec::new(), Vec::new());
        for (data_type, values) in columns {
            let converter = RowConverter::new(vec![SortField::new(data_type.to_arrow())])?;
            let values = values.into_iter().map(|value| value.into_vec().into()).collect();
            axes.push(Axis::new((converter, values)));
            types.push(data_type);
        }
        Ok(Self { axes, types, row_count })
    }

    pub fn positions(&self, curve: &dyn Curve, columns: &[ArrayRef]) -> Result<ArrayRef> {
        let bits = (64 / self.axes.len().max(1) as u32).min(16);
        let encode = |(axis, column): (&Axis, &ArrayRef)| {
            axis.converter.convert_columns(std::slice::from_ref(column))
        };
        let values: Vec<_> = self.axes.iter().zip(columns).map(encode).try_collect()?;
        let mut point = Vec::with_capacity(self.axes.len());
        let positions = (0..columns.first().map_or(0, |column| column.len())).map(|row| {
            let axes = self.axes.iter().zip(&values);
            point.clear();
            point.extend(axes.map(|(axis, values)| axis.coordinate(values.row(row).data(), bits)));
            curve.position(&point, bits)
        });
        Ok(Arc::new(UInt64Array::from_iter_values(positions)))
    }
}

impl Axis {
    fn new((converter, mut sample): (RowConverter, Vec<Box<[u8]>>)) -> Self {
        sample.sort_unstable();
        let (mut values, mut below, mut rows) = (Vec::new(), vec![0], 0);
        for (count, value) in sample.into_iter().dedup_with_count() {
            rows += count;
            values.push(value);
            below.push(rows);
        }
        Self { converter, heads: values.iter().map(|value| head(value)).collect(), values, below }
    }

    /// The middle of a run of equal values, so that few distinct ones still split evenly.
    fn coordinate(&self, value: &[u8], bits: u32) -> u32 {
        let (value, head) = (cut(value), head(value));
        let mut at = self.heads.partition_point(|known| *known < head);
        let mut is_known = false;
        if self.heads.get(at) == Some(&head) {
            let is_value = |at: usize| self.values.get(at).is_some_and(|known| **known == *value);
            if !is_value(at) {
                at = self.values.partition_point(|known| **known < *value);
            }
            is_known = is_value(at);
        }
        let below = |at: usize| self.below.get(at).map_or(0, |rows| *rows as u64);
        let twice_the_rank = below(at) + below(at + usize::from(is_known));
        ((twice_the_rank << bits) / (2 * below(self.values.len()) + 1)) as u32
    }
}

fn cut(value: &[u8]) -> &[u8] {
    value.get(..KEY_BYTES).unwrap_or(value)
}

fn head(value: &[u8]) -> u128 {
    let mut bytes = [0; 16];
    bytes.iter_mut().zip(value).for_each(|(byte, given)| *byte = *given);
    u128::from_be_bytes(bytes)
}
