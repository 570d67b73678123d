"""One field of a record, read in SQL as `decode/` reads it."""

from streameval.core.errors import Reason
from streameval.core.paths import FieldPath
from streameval.core.values import Kind
from streameval.flink import sql
from streameval.flink.sql import Sql, case, json_path, literal

Fault = tuple[Sql, Reason]
"""A condition under which a record is rejected, and the reason."""

_ISO_8601 = r"(?i)^\d{4}-\d\d-\d\d([T ]([01]\d|2[0-3]):[0-5]\d(:[0-5]\d(\.\d+)?)?(Z| UTC|[-+]\d\d(:?\d\d)?)?)?$"


class Field:
    """`text` names the column that holds the field as it stands, and NULL where it is absent or of the wrong shape."""

    def __init__(self, column: str, kind: Kind, source: FieldPath | Sql) -> None:
        self.text = column
        self.kind = kind
        self._steps = source.steps if isinstance(source, FieldPath) else []
        self._document = "payload" if isinstance(source, FieldPath) and source.source == "value" else "message_key"
        self._lookup = f"{self._document}, {json_path(self._steps)}"
        if not isinstance(source, FieldPath):
            self.extraction = source
        elif source.source == "header":
            self.extraction = f"DECODE(headers[{sql.text(source.header)}], 'UTF-8')"
        elif not source.steps:
            self.extraction = case([("message_key LIKE '\"%'", f"JSON_VALUE({self._lookup})")], "message_key")
        else:
            self.extraction = f"{'JSON_QUERY' if kind == 'structure' else 'JSON_VALUE'}({self._lookup})"

    @property
    def is_in_payload(self) -> bool:
        return self._document == "payload"

    @property
    def has_wrong_shape(self) -> Sql:
        return f"({self.text} IS NULL AND JSON_EXISTS({self._lookup}))" if self._steps else "FALSE"

    @property
    def is_json_null(self) -> Sql:
        """Flink's JSON functions take null for absent, so this looks for it in the text of the enclosing object."""
        if not self._steps or isinstance(self._steps[-1], int):
            return "FALSE"
        parent = f"JSON_QUERY({self._document}, {json_path(self._steps[:-1])})"
        member = literal('"' + self._steps[-1].replace("\\", "\\\\").replace('"', '\\"') + '":null')
        return f"({self.text} IS NULL AND POSITION({member} IN {parent}) > 0)"

    @property
    def name(self) -> Sql:
        """42, 42.0 and "42" are one name."""
        if not self._steps:
            return self.text
        is_number = f"JSON_QUERY({self._lookup} WITH UNCONDITIONAL ARRAY WRAPPER) NOT LIKE '[\"%'"
        whole = f"REGEXP_REPLACE({self.text}, '[.]0$', '')"
        return case([(f"RIGHT({self.text}, 2) = '.0' AND {is_number}", whole)], self.text)

    def faults(self, max_length: int) -> list[Fault]:
        too_long: list[Fault] = [(f"CHAR_LENGTH({self.text}) > {max_length}", "too_large")]
        return [(self.has_wrong_shape, "bad_value"), *(too_long if self.kind == "name" else [])]


def epoch_micros(value: Sql) -> Sql:
    """ISO 8601, or an epoch number whose unit shows in its size; NULL for other text."""

    def part(extracted: Sql) -> Sql:
        return f"COALESCE(TRY_CAST({extracted} AS DOUBLE), 0E0)"

    def matched(pattern: str) -> Sql:
        return f"REGEXP_EXTRACT({value}, {literal(pattern)}, 1)"

    days = f"TIMESTAMPDIFF(DAY, DATE '1970-01-01', TRY_CAST(SUBSTRING({value}, 1, 10) AS DATE))"
    clock = f"{part(f'SUBSTRING({value}, 12, 2)')} * 60 + {part(f'SUBSTRING({value}, 15, 2)')}"
    zone_hours, zone_minutes = part(matched(r":.*[-+](\d\d)")), part(matched(r":.*[-+]\d\d:?(\d\d)"))
    zone = f"({zone_hours} * 60 + {zone_minutes})"
    east = case([(f"{value} LIKE '%+%'", zone), (f"{value} LIKE '%:%-%'", f"-{zone}")], "0E0")
    seconds = part(matched(r"^.{16}:([\d.]+)"))
    iso = f"({days} * 1440E0 + {clock} - {east}) * 6E7\n+ {seconds} * 1E6"
    count = f"TRY_CAST({value} AS DOUBLE)"
    units = [(f"ABS({count}) < 1E{digits}", unit) for digits, unit in ((11, "1E6"), (14, "1E3"), (17, "1E0"))]
    micros = case([(f"REGEXP({value}, {literal(_ISO_8601)})", iso)], f"{sql.number(value)} * {case(units, '1E-3')}")
    return f"CAST(FLOOR({micros} + 0.5E0) AS BIGINT)"
