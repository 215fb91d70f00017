"""The worker's end of the channel. `frames.rs` says what each frame means."""

import os
import struct
import threading
from collections.abc import Iterator
from contextlib import contextmanager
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
        # A function may read ahead on a thread of its own.
        self._turn = threading.Lock()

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

    @contextmanager
    def input(self) -> Iterator[Iterator[pa.RecordBatch]]:
        """The batches of the run that has just begun. They end when it does."""
        is_open = True

        def ask() -> tuple[bytes, bytes]:
            with self._turn:
                if not is_open:
                    return END, b""
                self.write(MORE)
                return self.read()

        def batches() -> Iterator[pa.RecordBatch]:
            while (frame := ask())[0] == BATCH:
                yield pa.ipc.open_stream(frame[1]).read_next_batch()
            if frame[0] == CANCEL:
                raise Cancelled

        try:
            yield batches()
        finally:
            with self._turn:
                is_open = False

    def send(self, batch: pa.RecordBatch) -> None:
        if batch.num_rows > 1 and batch.nbytes > BATCH_BYTES:
            half = batch.num_rows // 2
            self.send(batch.slice(0, half))
            self.send(batch.slice(half))
        elif batch.num_rows > 0:
            sink = pa.BufferOutputStream()
            with pa.ipc.new_stream(sink, batch.schema) as stream:
                stream.write_batch(batch)
            with self._turn:
                self.write(BATCH, sink.getvalue())
                self._writer.flush()
