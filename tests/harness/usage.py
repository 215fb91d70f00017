"""What a process uses of the machine, as Linux tells it."""

import resource
import time
from pathlib import Path


def cpu_seconds(pid: int) -> float:
    """From Linux's clock for that process, as `/proc` counts only in hundredths of a second."""
    return time.clock_gettime(~pid << 3 | 2)


def status_bytes(pid: int, name: str) -> int:
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.partition(f"{name}:")[2].split()[0]) * 1024


def peak_resident_bytes(pid: int) -> int:
    return status_bytes(pid, "VmHWM")


def cap_growth(pid: int, more_bytes: int) -> None:
    """Limits its address space, of which each new thread's stack takes 256 MiB."""
    pages = int(Path(f"/proc/{pid}/statm").read_text().split()[0])
    most = pages * resource.getpagesize() + more_bytes
    resource.prlimit(pid, resource.RLIMIT_AS, (most, most))


def forget_peak(pid: int) -> None:
    Path(f"/proc/{pid}/clear_refs").write_text("5")


def open_files(pid: int, folder: Path) -> list[Path]:
    """Its descriptors for files in `folder`, with or without a name."""
    found = []
    for descriptor in Path(f"/proc/{pid}/fd").iterdir():
        try:
            if descriptor.readlink().parent == folder:
                found.append(descriptor)
        except FileNotFoundError:
            continue
    return found
