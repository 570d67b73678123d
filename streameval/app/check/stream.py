"""What one stream's sample looks like once decoded."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from streameval.app.check.sample import TopicSample
from streameval.core.errors import Rejection
from streameval.core.messages import Messages
from streameval.core.times import SECOND, iso, wall_clock
from streameval.decode.decoder import Decoder

_EXAMPLES = 3
_MAX_FIELDS = 30
_MAX_TEXT = 60


class StreamFindings:
    def __init__(self, decoder: Decoder, sample: TopicSample) -> None:
        self._decoder = decoder
        self.batches = [decoder.decode(batch.messages, wall_clock()) for batch in sample.batches]
        self.ids = [key.decode() for batch in self.batches for key in batch.ids]
        self.times = np.concatenate([np.zeros(0), *(batch.times for batch in self.batches)])
        self.arrivals = np.concatenate([np.zeros(0), *(batch.arrivals for batch in self.batches)])
        self.skipped = sum(batch.skipped for batch in self.batches)
        self.causes: Counter[tuple[str, str, str]] = Counter()
        self.first_of_cause: dict[tuple[str, str, str], tuple[str, str]] = {}
        self.examples: list[dict[str, str]] = []
        for fetched, decoded in zip(sample.batches, self.batches, strict=True):
            for at, rejection in decoded.rejected:
                cause = (rejection.reason, rejection.field, rejection.cause)
                self.causes[cause] += 1
                if cause not in self.first_of_cause:
                    self.first_of_cause[cause] = (fetched.messages.locate(at), self._fields_in(fetched.messages, at))
            if decoded.ids and len(self.examples) < _EXAMPLES:
                self._add_examples(fetched.messages)

    @property
    def rate_per_second(self) -> float | None:
        span = float(np.ptp(self.arrivals)) / SECOND if len(self.arrivals) else 0
        return len(self.arrivals) / span if span >= 1 else None

    def _add_examples(self, messages: Messages) -> None:
        for at in reversed(range(len(messages.values))):
            one = messages.only(at)
            decoded = self._decoder.decode(one, wall_clock())
            if decoded.ids:
                columns, plan = self._decoder.extractor.extract(one).columns, self._decoder.plan
                example = {"id": decoded.ids[0].decode(), "time": iso(decoded.times[0])}
                example |= {
                    name: values[0] for name, values in ({"model": decoded.models} | decoded.slices).items() if values
                }
                for name in plan.payload_fields:
                    value = plan.constants[name] if name in plan.constants else columns[plan.spelled(name)][0]
                    if isinstance(value, str | int | float | list | dict):
                        example[name] = str(value)
                self.examples.append({name: _shortened(text) for name, text in example.items()})
            if len(self.examples) == _EXAMPLES:
                return

    def _fields_in(self, messages: Messages, at: int) -> str:
        with suppress(Rejection):
            for document in self._decoder.extractor.documents(messages, at):
                return ", ".join(
                    _shortened(path) for _, path in zip(range(_MAX_FIELDS), _paths(document), strict=False)
                )
        return ""


def _shortened(text: str) -> str:
    return text if len(text) <= _MAX_TEXT else f"{text[: _MAX_TEXT - 1]}…"


def _paths(value: Any, path: str = "") -> Iterator[str]:
    if isinstance(value, dict) and value:
        for key, item in value.items():
            yield from _paths(item, f"{path}.{key}" if path else str(key))
    elif isinstance(value, list) and value:
        yield from _paths(value[0], f"{path}[0]")
    elif path:
        yield path
