"""The first code that the interpreter runs. It forks the worker, and cleans up after it.

A function can keep every thread of its own process from running, so only another process can be
sure to notice that the server has gone, and to end the worker and whatever that has started.
"""

import contextlib
import json
import os
import shutil
import signal
import struct
import sys
import tempfile
import threading
from typing import NoReturn


def work(folder: str) -> NoReturn:
    # The channel moves to a descriptor that no `input()` reads and no subprocess inherits.
    channel = os.dup(0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    reader = os.fdopen(channel, "rb")
    _, length = struct.unpack("<cQ", reader.read(9))
    package = os.path.join(folder, "code", "deltawire_worker")
    os.makedirs(package)
    for name, source in json.loads(reader.read(length)).items():
        with open(os.path.join(package, name), "w", encoding="utf-8") as file:
            file.write(source)
    sys.path.insert(0, os.path.dirname(package))
    for name in ("files", "tmp"):
        os.mkdir(os.path.join(folder, name))
    os.chdir(os.path.join(folder, "files"))
    os.environ["HOME"] = os.environ["TMPDIR"] = tempfile.tempdir = os.path.join(folder, "tmp")
    try:
        from deltawire_worker.main import serve
    except ImportError as error:
        needs = "Workers need pyspark[connect] 4.2 or later"
        print(f"{needs}, but in {sys.executable}: {error}", file=sys.stderr)
        os._exit(1)
    serve(reader, os.fdopen(channel, "wb", closefd=False))
    os._exit(0)


def end(worker: int) -> None:
    with contextlib.suppress(OSError):
        os.killpg(worker, signal.SIGKILL)


def end_with_server(worker: int) -> None:
    with contextlib.suppress(OSError):
        os.read(1, 1)
    end(worker)


def supervise() -> NoReturn:
    # Descriptors that the server itself inherited may not be marked to close.
    for name in os.listdir("/dev/fd"):
        if int(name) > 2:
            with contextlib.suppress(OSError):
                os.close(int(name))
    folder = tempfile.mkdtemp(prefix="deltawire-python-")
    worker = os.fork()
    # Both do this, so that the group exists whichever runs first.
    with contextlib.suppress(OSError):
        os.setpgid(worker, worker)
    if worker == 0:
        work(folder)
    threading.Thread(target=end_with_server, args=(worker,), daemon=True).start()
    _, status = os.waitpid(worker, 0)
    end(worker)
    shutil.rmtree(folder, ignore_errors=True)
    os._exit(128 + os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status))


if __name__ == "__main__":
    supervise()
