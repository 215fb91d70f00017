//! Rows that the client sent, in the plan or as uploaded blobs.

use std::panic::{AssertUnwindSafe, catch_unwind};

use arrow::array::RecordBatch;
use arrow::buffer::Buffer;
use arrow::datatypes::SchemaRef;
use arrow::ipc::reader::StreamDecoder;
use bytes::{Buf, Bytes};
use deltawire_proto::spark::connect as spark;
use deltawire_types::{DataType, Error, Result, StructField, StructType};

use super::Blobs;
use super::errors::{invalid_plan, refuse_if, required, undecodable};
use crate::plan::Plan;
use crate::sql;

/// NULLs and rows without columns take no bytes. A relation may have this many values beyond what
/// its bytes account for.
const MAX_VALUES_WITHOUT_BYTES: u64 = 1 << 25;

pub(super) fn inline(rows: &spark::LocalRelation) -> Result<Plan> {
    table(rows.schema.as_deref(), rows.data.iter().cloned().map(Ok))
}

pub(super) fn cached(rows: &spark::CachedLocalRelation, blobs: &dyn Blobs) -> Result<Plan> {
    inline(&deltawire_proto::decode(blob(&rows.hash, blobs)?).map_err(undecodable)?)
}

pub(super) fn chunked(rows: &spark::ChunkedCachedLocalRelation, blobs: &dyn Blobs) -> Result<Plan> {
    let schema = rows.schema_hash.as_ref().map(|hash| blob(hash, blobs)).transpose()?;
    let schema = schema.as_deref().map(str::from_utf8).transpose();
    let schema = schema.map_err(|_| invalid_plan("The uploaded schema is not UTF-8 text."))?;
    table(schema, rows.data_hashes.iter().map(|hash| blob(hash, blobs)))
}

fn blob(hash: &str, blobs: &dyn Blobs) -> Result<Bytes> {
    blobs.read(hash)?.ok_or_else(|| {
        let message = format!("This session holds no uploaded rows with the hash '{hash}'.");
        Error::analysis("CONNECT_INVALID_PLAN.CANNOT_FIND_CACHED_LOCAL_RELATION", "56K00", message)
            .with("hash", hash)
    })
}

fn table(declared: Option<&str>, streams: impl Iterator<Item = Result<Bytes>>) -> Result<Plan> {
    let mut sent: Option<SchemaRef> = None;
    let mut batches = Vec::new();
    let mut values_left = MAX_VALUES_WITHOUT_BYTES;
    for stream in streams {
        let stream = stream?;
        values_left = (values_left + 8 * stream.len() as u64).checked_sub(check_sizes(&stream)?).ok_or_else(|| {
            let message = format!("The uploaded rows have more than {MAX_VALUES_WITHOUT_BYTES} values that take no bytes.");
            Error::analysis("LOCAL_RELATION_SIZE_LIMIT_EXCEEDED", "54000", message)
        })?;
        let schema = read_stream(stream, &mut batches)?;
        if sent.get_or_insert_with(|| schema.clone()).fields() != schema.fields() {
            return Err(invalid_plan("The chunks of a local relation differ in their schemas."));
        }
    }
    let schema = match declared.map(sql::parse_schema).transpose()? {
        Some(DataType::Struct(schema)) => schema,
        Some(value) => [StructField::new("value", value, true)].into_iter().collect(),
        None => StructType::from_arrow(required(sent.as_ref(), "a schema for its rows")?.fields())?,
    };
    match sent.map(|sent| sent.fields().len()) {
        Some(columns) if columns != schema.len() => Err(invalid_plan(format!(
            "A local relation has {columns} columns, but its schema has {}.",
            schema.len()
        ))),
        _ => Ok(Plan::Local { schema, batches }),
    }
}

/// An Arrow stream that anybody may have written.
pub fn read_arrow(stream: Bytes) -> Result<Vec<RecordBatch>> {
    if check_sizes(&stream)? > MAX_VALUES_WITHOUT_BYTES + 8 * stream.len() as u64 {
        return Err(damaged("it claims more values than it can hold"));
    }
    let mut batches = Vec::new();
    read_stream(stream, &mut batches).map(|_| batches)
}

/// The batches share the memory of `stream` where it is aligned.
fn read_stream(stream: Bytes, batches: &mut Vec<RecordBatch>) -> Result<SchemaRef> {
    let mut rest = Buffer::from(stream);
    let mut decoder = StreamDecoder::new();
    while !rest.is_empty() {
        // Arrow panics on many a wrong type, offset or count.
        let batch = catch_unwind(AssertUnwindSafe(|| decoder.decode(&mut rest)));
        batches.extend(batch.map_err(|_| damaged("a header in it is wrong"))?.map_err(damaged)?);
    }
    decoder.finish().map_err(damaged)?;
    decoder.schema().ok_or_else(|| damaged("it has no schema"))
}

/// Arrow allocates whatever size a stream claims, so no claim may exceed the bytes that were sent.
/// Returns the number of values that it claims.
fn check_sizes(mut rest: &[u8]) -> Result<u64> {
    const CONTINUATION: u32 = u32::MAX;
    let cut_short = || damaged("it is cut short");
    let mut values = 0_u64;
    while !rest.is_empty() {
        let length = rest.try_get_u32_le().map_err(|_| cut_short())?;
        if length == CONTINUATION || length == 0 {
            continue;
        }
        let header = rest.split_off(..length as usize).ok_or_else(cut_short)?;
        let message = arrow::ipc::root_as_message(header).map_err(damaged)?;
        let dictionary = message.header_as_dictionary_batch().and_then(|batch| batch.data());
        let batch = message.header_as_record_batch().or(dictionary);
        refuse_if(batch.is_some_and(|b| b.compression().is_some()), "compressed Arrow uploads")?;
        if let Some(batch) = batch {
            let lengths =
                batch.nodes().into_iter().flatten().map(|node| node.length().cast_unsigned());
            let claimed = lengths.fold(0, u64::saturating_add).max(batch.length().cast_unsigned());
            values = values.saturating_add(claimed);
        }
        let body = usize::try_from(message.bodyLength()).map_err(damaged)?;
        rest.split_off(..body).ok_or_else(cut_short)?;
    }
    Ok(values)
}

fn damaged(cause: impl std::fmt::Display) -> Error {
    invalid_plan(format!("A local relation is not a valid Arrow stream: {cause}."))
}
