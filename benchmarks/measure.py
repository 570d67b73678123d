"""CPU time, memory, and printing."""

import os
import subprocess
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from statistics import median
from typing import Any, TypeVar

Result = TypeVar("Result")


def rounds(scale: float) -> int:
    return 3 if scale >= 0.5 else 1


def cpu_seconds(work: Callable[[], object]) -> float:
    started = time.process_time()
    work()
    return time.process_time() - started


def cpu_seconds_so_far(pid: int) -> float:
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def cpu_seconds_at_exit(process: subprocess.Popen[bytes]) -> float:
    """Of all its threads, from its start."""
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise RuntimeError(f"{process.args!r} exited with {process.returncode}")
    return usage.ru_utime + usage.ru_stime


def cpu_seconds_of(*command: object) -> float:
    return cpu_seconds_at_exit(subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL))


def megabytes(field: str = "VmHWM", pid: int | str = "self") -> float:
    """Resident memory: at its peak, or with RssAnon now, less the mapped files that the system can take back."""
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) * 1024 / 1e6


def in_new_process(work: Callable[..., Result], *arguments: Any) -> Result:
    """So that its memory is its own."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(work, *arguments).result()


def paired(ours: Callable[[], float], theirs: Callable[[], float], times: int) -> tuple[float, float, float]:
    return medians([(ours(), theirs()) for _ in range(times)])


def medians(runs: Sequence[tuple[float, float]]) -> tuple[float, float, float]:
    """Of our rate, of theirs, and of the ratio within each pair of runs."""
    return median(a for a, _ in runs), median(b for _, b in runs), median(a / b for a, b in runs)


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print("| " + " | ".join(header) + " |\n" + "|---" * len(header) + "|")
    for row in rows:
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
    print()


def ratio_row(title: str, figures: tuple[float, float, float]) -> tuple[str, ...]:
    return title, f"{figures[0]:,.0f}", f"{figures[1]:,.0f}", f"{figures[2]:.2f}×"
