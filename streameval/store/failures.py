"""The errors of the disk and of RocksDB, in words that say what to do."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from streameval.core.errors import REBUILD_HINT, StateError, Unavailable


class Damaged(StateError):
    """A file is not what was written."""

    fault: str


class DamagedLedger(StateError):
    @classmethod
    def of(cls, error: StateError) -> "DamagedLedger":
        return cls(f"the ledger is damaged: {error.fault if isinstance(error, Damaged) else error}")


def damaged(file: Path | str, how: str) -> StateError:
    error = Damaged(f"the state is damaged: its file {file} {how}. {REBUILD_HINT}")
    error.fault = f"its file {file} {how}"
    return error


@contextmanager
def outage_as_state_error() -> Iterator[None]:
    """For a start, which cannot go on without the shared folder."""
    try:
        yield
    except Unavailable as error:
        raise StateError(str(error)) from None


@contextmanager
def translated(action: str, path: Path) -> Iterator[None]:
    try:
        yield
    except StateError:
        raise
    except Exception as error:
        if type(error) is not Exception and not isinstance(error, OSError):  # rocksdict raises plain Exceptions
            raise
        cause = str(error)
        if "No space left" in cause or "quota" in cause or "File too large" in cause:
            cause = f"the disk is full ({cause}). The last checkpoint is intact: make room and start again"
        elif "Corruption" in cause or "No such file" in cause:
            cause = f"it is damaged ({cause}). {REBUILD_HINT}"
        raise StateError(f"cannot {action} the state in {path}: {cause}") from None
