//! What passes between the server and a worker: a tag, a length of 8 bytes, and that many bytes.
//!
//! Both ends come from one binary, so the format needs no version. `channel.py` is the other end.

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};

use arrow::array::RecordBatch;
use arrow::buffer::Buffer;
use arrow::ipc::reader::StreamDecoder;
use arrow::ipc::writer::StreamWriter;
use deltawire_types::Result;
use tokio::io::{AsyncReadExt, AsyncWriteExt, BufStream};
use tokio::net::UnixStream;

use super::errors::garbled;

/// To a new worker: the source of its modules.
pub(super) const SOURCE: u8 = b'S';
/// The name of an uploaded file, whose `BYTES` follow until an `END`.
pub(super) const FILE: u8 = b'F';
pub(super) const BYTES: u8 = b'Y';
/// A task's description, which the `BYTES` of its function follow.
pub(super) const LOAD: u8 = b'L';
/// Begins a run of a task that was loaded.
pub(super) const RUN: u8 = b'R';
/// In either direction, as an Arrow stream of one batch.
pub(super) const BATCH: u8 = b'B';
pub(super) const END: u8 = b'E';
/// In place of a batch: nobody wants the rest of the result.
pub(super) const CANCEL: u8 = b'C';
/// From a new worker: its version of Python.
pub(super) const READY: u8 = b'V';
/// The worker waits for a batch.
pub(super) const MORE: u8 = b'M';
pub(super) const DONE: u8 = b'D';
/// The run has ended with this exception.
pub(super) const RAISED: u8 = b'X';

const MAX_FRAME_BYTES: u64 = 2 << 30;

pub(super) type Channel = BufStream<UnixStream>;

/// It may stay in the buffer until the next [`read`].
pub(super) async fn write(channel: &mut Channel, tag: u8, body: &[u8]) -> io::Result<()> {
    channel.write_u8(tag).await?;
    channel.write_u64_le(body.len() as u64).await?;
    channel.write_all(body).await
}

pub(super) async fn read(channel: &mut Channel) -> io::Result<(u8, Vec<u8>)> {
    channel.flush().await?;
    let (tag, length) = (channel.read_u8().await?, channel.read_u64_le().await?);
    if length > MAX_FRAME_BYTES {
        return Err(io::Error::new(io::ErrorKind::InvalidData, "it is larger than 2 GiB"));
    }
    let mut body = vec![0; length as usize];
    channel.read_exact(&mut body).await?;
    Ok((tag, body))
}

pub(super) fn encode(batch: &RecordBatch) -> Result<Vec<u8>> {
    let mut writer = StreamWriter::try_new(Vec::new(), &batch.schema())?;
    writer.write(batch)?;
    Ok(writer.into_inner()?)
}

pub(super) fn decode(body: Vec<u8>) -> Result<RecordBatch> {
    let mut body = Buffer::from_vec(body);
    // Arrow's decoder panics on some damaged input.
    let decoded = catch_unwind(AssertUnwindSafe(|| StreamDecoder::new().decode(&mut body)));
    let batch = decoded.map_err(|_| garbled("it is not Arrow"))?.map_err(garbled)?;
    batch.ok_or_else(|| garbled("it holds no batch"))
}
