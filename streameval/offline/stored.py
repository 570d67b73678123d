"""Finding the ledger of a config's monitor, to read it beside a running daemon."""

import os
from pathlib import Path
from typing import NamedTuple

from streameval.core.config import MonitorConfig
from streameval.core.errors import Failure, StateError
from streameval.core.findings import Finding
from streameval.judge.book import Book
from streameval.judge.suspects import with_coincidences
from streameval.stats.summary import SeriesName
from streameval.store.directory import monitor_folder, require_known_format
from streameval.store.files import load
from streameval.store.formats import File, Judge, Manifest
from streameval.store.store import Store, read_manifest
from streameval.timeline.baseline import Span


class Stored(NamedTuple):
    folder: Path
    manifest: Manifest
    """Of its last commit."""


def stored_state(state_dir: str, monitor: MonitorConfig) -> tuple[Path, Manifest | None]:
    """Its folder, and the manifest of its last commit."""
    require_known_format(Path(state_dir))
    folder = monitor_folder(Path(state_dir), monitor.name)
    if not os.path.isdir(folder):
        raise Failure(
            f"monitor {monitor.name} has no state in {os.path.abspath(state_dir)} that this user can read. "
            "Run this where `streameval run` runs, and as its user"
        )
    if (manifest := read_manifest(folder)) and not manifest.commits:
        raise Failure(f"monitor {monitor.name} has the state of an earlier version; start the daemon to convert it")
    return folder, manifest


def stored_ledger(state_dir: str, monitor: MonitorConfig) -> Stored:
    """Raises a `Failure` that says why, if the monitor has no ledger there."""
    folder, manifest = stored_state(state_dir, monitor)
    if not (manifest and manifest.ledger.files):
        why = "`keep` is 0s" if not monitor.kept_for else "no checkpoint has a record as recent as `keep`"
        raise Failure(f"the ledger of monitor {monitor.name} is empty: {why}")
    return Stored(folder, manifest)


def stored_findings(folder: Path) -> list[Finding]:
    judge = _stored_judge(folder)
    book, first_ticks = Book.restored(judge), {SeriesName(*one.series): one.first_tick for one in judge.watched}
    return [with_coincidences(case, book, first_ticks) for case in book.in_order()]


def stored_faults(folder: Path) -> dict[str, list[Span]]:
    return Book.restored(_stored_judge(folder)).faults()


def _stored_judge(folder: Path) -> Judge:
    """As of the last commit."""
    while file := _judge_file(folder):
        try:
            judge: Judge = load(Store(folder).folder("attachments"), file, Judge)
            return judge
        except StateError:
            if file == _judge_file(folder):  # or else a checkpoint has just replaced it
                raise
    return Judge()


def _judge_file(folder: Path) -> File | None:
    manifest = read_manifest(folder)
    return manifest.files.get("judge") if manifest else None
