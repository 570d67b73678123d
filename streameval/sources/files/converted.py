"""Records that were put together from several rows or files, and then saved as JSON Lines."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from streameval.core.arrays import Array
from streameval.core.errors import Rejection
from streameval.core.messages import Documents, Undecoded
from streameval.core.plan import Plan
from streameval.sources.files.content import DEFAULT_ENCODING
from streameval.sources.files.folders import Part
from streameval.sources.files.record_file import RecordFile

_encode = msgspec.json.Encoder(decimal_format="number", enc_hook=str).encode


class Record(NamedTuple):
    place: str
    """Where it came from, for messages."""
    document: dict[str, Any] | Rejection


class ConvertedFile(RecordFile):
    def __init__(self, origin: Path, plan: Plan, copy: Path, max_record_bytes: int, records: Iterable[Record]) -> None:
        self._places: list[str] = []
        self._rejected: list[Record] = []
        with copy.open("wb") as file:
            for record in records:
                if isinstance(record.document, Rejection):
                    self._rejected.append(record)
                else:
                    self._places.append(record.place)
                    file.write(_encode(record.document) + b"\n")
        super().__init__(Part(Path(copy.name), True), plan, None, copy, DEFAULT_ENCODING, max_record_bytes)
        self.path = origin

    def batches(self) -> Iterator[Undecoded]:
        if rejected := self._rejected:
            yield Documents([one.document for one in rejected], lambda at: rejected[at].place)
        yield from super().batches()

    def _locator(self, unit: str, numbers: Sequence[int] | Array) -> Callable[[int], str]:
        return lambda at: self._places[numbers[at] - 1]
