//! The nodes of a fragment as data. What differs between a leaf's partitions travels apart, as
//! a share for each, so that a task gets only its own.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::datasource::source::DataSourceExec;
use datafusion::physical_plan::empty::EmptyExec;
use datafusion::physical_plan::placeholder_row::PlaceholderRowExec;
use deltawire_delta::scan::{Format, PortableScan, ScanNode, batch_of};
use deltawire_delta::write::{PortableWrite, WriteExec};
use deltawire_engine::cluster::{Counting, InOrderExec, gather, rows_in_memory, trimmed};
use deltawire_engine::files::TextRecipe;
use deltawire_storage::{Storage, Store};
use deltawire_types::Result;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::functions::Functions;
use super::input::Facts;
use super::operator::{decode_schema, decode_value, encode_schema, encode_value};
use super::{Plan, garbled, pack, unpack};

/// In a fragment, a node follows its inputs.
#[derive(Serialize, Deserialize)]
pub(super) enum Node {
    Input(Facts),
    Leaf(Leaf),
    Inner(Inner),
}

#[derive(Serialize, Deserialize)]
pub(super) enum Leaf {
    Scan { scan: PortableScan, text: Option<TextRecipe>, filters: Vec<ByteBuf> },
    Range { has_column: bool, limit: Option<usize> },
    Rows { schema: ByteBuf, limit: Option<usize> },
    Empty { schema: ByteBuf },
    OneRow { schema: ByteBuf },
}

#[derive(Serialize, Deserialize)]
pub(super) enum Inner {
    Operator { inputs: usize, operator: ByteBuf },
    InOrder,
    Write(PortableWrite),
}

impl Leaf {
    /// `None` for a leaf whose rows only the server has.
    pub fn of(node: &Plan, functions: &Functions) -> Result<Option<Self>> {
        if let Some(scan) = ScanNode::of(node) {
            let text = match scan.text_format().map(TextRecipe::of) {
                Some(None) => return Ok(None),
                text => text.flatten().cloned(),
            };
            let filters =
                scan.filters().iter().map(|it| functions.encode_expr(it)).try_collect()?;
            return Ok(Some(Self::Scan { scan: scan.portable(), text, filters }));
        }
        let schema = || encode_schema(&node.schema());
        Ok(if let Some(range) = Counting::of(node) {
            Some(Self::Range { has_column: !node.schema().fields().is_empty(), limit: range.limit })
        } else if rows_in_memory(node).is_some() {
            Some(Self::Rows { schema: schema()?, limit: node.fetch() })
        } else if node.is::<EmptyExec>() {
            Some(Self::Empty { schema: schema()? })
        } else if node.is::<PlaceholderRowExec>() {
            Some(Self::OneRow { schema: schema()? })
        } else {
            None
        })
    }

    pub fn share(node: &Plan, partition: usize) -> Result<ByteBuf> {
        let missing = || garbled("a leaf lacks a partition");
        let share = if let Some(scan) = ScanNode::of(node) {
            pack(&scan.share(partition, encode_value)?)?
        } else if let Some(range) = Counting::of(node) {
            pack(range.slices.get(partition).ok_or_else(missing)?)?
        } else if let Some(rows) = rows_in_memory(node) {
            let batches = rows.partitions().get(partition).ok_or_else(missing)?;
            encode_rows(&node.schema(), batches, rows.projection().as_deref())?
        } else {
            Vec::new()
        };
        Ok(share.into())
    }

    /// A node with a partition for each of `shares`.
    pub fn into_plan(
        self,
        shares: &[ByteBuf],
        storage: &Storage,
        functions: &Functions,
    ) -> Result<Plan> {
        Ok(match self {
            Self::Scan { scan, text, filters } => {
                let table = scan.table();
                let filters =
                    filters.iter().map(|it| functions.decode_expr(it, &table)).try_collect()?;
                let format =
                    |store: &Store| text.map_or(Ok(Format::Parquet), |it| it.reopen(store));
                let shares = shares.iter().map(|share| unpack(share)).try_collect()?;
                scan.into_plan(storage, format, filters, shares, decode_value)?
            }
            Self::Range { has_column, limit } => Counting::plan(
                shares.iter().map(|share| unpack(share)).try_collect()?,
                has_column,
                limit,
            ),
            Self::Rows { schema, limit } => {
                let partitions: Vec<_> = shares.iter().map(|it| decode_rows(it)).try_collect()?;
                let rows = MemorySourceConfig::try_new(&partitions, decode_schema(&schema)?, None)?;
                DataSourceExec::from_data_source(rows.with_limit(limit))
            }
            Self::Empty { schema } => {
                Arc::new(EmptyExec::new(decode_schema(&schema)?).with_partitions(shares.len()))
            }
            Self::OneRow { schema } => Arc::new(
                PlaceholderRowExec::new(decode_schema(&schema)?).with_partitions(shares.len()),
            ),
        })
    }
}

impl Inner {
    pub fn of(node: &Plan, functions: &Functions) -> Result<Self> {
        if let Some(write) = node.downcast_ref::<WriteExec>() {
            let write = PortableWrite::of(write.spec().clone());
            return write.map(Self::Write).ok_or_else(|| garbled("it writes text"));
        }
        if node.is::<InOrderExec>() {
            return Ok(Self::InOrder);
        }
        Ok(Self::Operator {
            inputs: node.children().len(),
            operator: functions.encode_operator(node)?,
        })
    }

    /// Takes its inputs from the end of `made`.
    pub fn into_plan(
        self,
        made: &mut Vec<Plan>,
        storage: &Storage,
        functions: &Functions,
    ) -> Result<Plan> {
        let missing = || garbled("a node lacks an input");
        match self {
            Self::Operator { inputs, operator } => {
                let first = made.len().checked_sub(inputs).ok_or_else(missing)?;
                functions.decode_operator(&operator, &made.split_off(first))
            }
            Self::InOrder => Ok(gather(made.pop().ok_or_else(missing)?)?),
            Self::Write(write) => {
                let input = made.pop().ok_or_else(missing)?;
                Ok(Arc::new(WriteExec::new(write.into_spec(storage)?, input)?))
            }
        }
    }
}

fn encode_rows(
    schema: &SchemaRef,
    batches: &[RecordBatch],
    columns: Option<&[usize]>,
) -> Result<Vec<u8>> {
    let mut writer = StreamWriter::try_new(Vec::new(), schema)?;
    for batch in batches {
        let batch = columns.map_or_else(|| Ok(batch.clone()), |columns| batch.project(columns))?;
        let (_, columns, rows) = batch.into_parts();
        writer.write(&trimmed(batch_of(schema, columns, rows)?)?)?;
    }
    Ok(writer.into_inner()?)
}

fn decode_rows(bytes: &[u8]) -> Result<Vec<RecordBatch>> {
    Ok(StreamReader::try_new(bytes, None)?.try_collect()?)
}
