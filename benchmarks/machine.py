"""The host that a run's real times belong to."""

import os
import platform
import statistics
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from benchmarks.report import Report, Table

_PAGE_BYTES = 4096
_SYNCS = 51


def _processor() -> str:
    with suppress(OSError):
        for line in Path("/proc/cpuinfo").read_text().splitlines():
            if line.startswith("model name"):
                return line.partition(":")[2].strip()
    return platform.machine()


def _sync_seconds(folder: Path) -> float:
    """Every commit waits for one."""
    seconds = []
    with tempfile.TemporaryFile(dir=folder, buffering=0) as file:
        for _ in range(_SYNCS):
            began = time.perf_counter()
            file.write(bytes(_PAGE_BYTES))
            os.fsync(file.fileno())
            seconds.append(time.perf_counter() - began)
    return statistics.median(seconds)


def describe_machine(report: Report, folder: Path) -> Table:
    table = report.table("machine", "Processor", "Cores", "Load before", "Disk sync", "Python")
    load, sync = f"{os.getloadavg()[0]:.1f}", f"{1000 * _sync_seconds(folder):.1f} ms"
    table.add(_processor(), str(os.cpu_count()), load, sync, platform.python_version())
    return table
