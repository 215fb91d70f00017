"""Puts the session's uploaded files in the worker's current folder."""

import contextlib
import os
import shutil
import sys
import tarfile

from deltawire_worker.channel import BYTES, FILE, Channel


def receive(channel: Channel) -> list[str]:
    """Gives their names, which begin with their kind."""
    names = []
    while (frame := channel.read())[0] == FILE:
        names.append(frame[1].decode())
        with open(parts(names[-1])[1], "wb") as file:
            while (chunk := channel.read())[0] == BYTES:
                file.write(chunk[1])
    return names


def install(names: list[str]) -> None:
    root = os.getcwd()
    sys.path.insert(0, root)
    for name in names:
        kind, file, folder = parts(name)
        if kind == "archives":
            unpack(file, folder)
        elif kind == "pyfiles" and not file.endswith(".py"):
            sys.path.insert(1, os.path.join(root, file))
    # The distribution that has only the client lacks this module.
    with contextlib.suppress(ImportError):
        from pyspark.core.files import SparkFiles

        SparkFiles._root_directory, SparkFiles._is_running_on_worker = root, True


def parts(name: str) -> tuple[str, str, str]:
    """The kind, the file, and the folder that an archive is unpacked into."""
    kind, _, file = name.partition("/")
    if kind != "archives":
        return kind, file, ""
    file, _, folder = file.partition("#")
    return kind, f".packed-{file}", folder or file


def unpack(file: str, folder: str) -> None:
    if file.endswith((".zip", ".jar")):
        shutil.unpack_archive(file, folder, "zip")
    else:
        with tarfile.open(file) as archive:
            archive.extraction_filter = getattr(tarfile, "tar_filter", None)
            archive.extractall(folder)
    os.remove(file)
