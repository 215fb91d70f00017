"""The worker's end of the channel. `frames.rs` says what each frame means."""

import os
import struct
from collections.abc import Iterator
from typing import BinaryIO

import pyarrow as pa

HEADER = struct.Struct("<cQ")
FILE, BYTES, LOAD, RUN, BATCH, END, CANCEL = b"F", b"Y", b"L", b"R", b"B", b"E", b"C"
READY, MORE, DONE, RAISED = b"V", b"M", b"D", b"X"
# Larger results are sent in parts.
BATCH_BYTES = 32 << 20


class Cancelled(BaseException):
    """Nobody wants the rest of the result. A function's `except Exception` lets it pass."""


class Channel:
    def __init__(self, reader: BinaryIO, writer: BinaryIO):
        self._reader = reader
        self._writer = writer

    def read(self) -> tuple[bytes, bytes]:
        self._writer.flush()
        header = self._reader.read(HEADER.size)
        if len(header) < HEADER.size:
            os._exit(0)
        tag, length = HEADER.unpack(header)
        return tag, self._reader.read(length)

    def write(self, tag: bytes, body: bytes = b"") -> None:
        self._writer.write(HEADER.pack(tag, len(body)))
        self._writer.write(body)

    def batches(self) -> Iterator[pa.RecordBatch]:
        """The input of the run that has just begun."""
        while True:
            self.write(MORE)
            tag, body = self.read()
            if tag == CANCEL:
                raise Cancelled
            if tag == END:
                return
            yield pa.ipc.open_stream(body).read_next_batch()

    def send(self, batch: pa.RecordBatch) -> None:
        if batch.num_rows > 1 and batch.nbytes > BATCH_BYTES:
            half = batch.num_rows // 2
            self.send(batch.slice(0, half))
            self.send(batch.slice(half))
        elif batch.num_rows > 0:
            sink = pa.BufferOutputStream()
            with pa.ipc.new_stream(sink, batch.schema) as stream:
                stream.write_batch(batch)
            self.write(BATCH, sink.getvalue())
            self._writer.flush()
