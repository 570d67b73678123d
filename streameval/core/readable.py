"""What decoding needs of a task."""

from collections.abc import Mapping
from typing import Any, ClassVar, Protocol

from streameval.core.columns import Column
from streameval.core.config import Stream
from streameval.core.values import Kind


class Readable(Protocol):
    """`tasks/base.py` describes each member."""

    prediction_fields: ClassVar[dict[str, Kind]]
    further_numbers: Mapping[str, str]
    label_field: ClassVar[str]
    label_kind: ClassVar[Kind]
    reads_structures: ClassVar[bool]
    usual_types: ClassVar[dict[str, Any]]
    has_amounts: ClassVar[bool]

    def read_prediction(self, *values: Any) -> bytes: ...

    def read_label(self, value: Any) -> bytes: ...

    def read_columns(self, stream: Stream, *columns: Column) -> Column | None: ...
