"""Which fields a stream has, and where its config says to find them."""

from collections import Counter

from msgspec import structs

from streameval.core.config import MonitorConfig, Source, Stream, StreamConfig
from streameval.core.paths import FeaturePath, FieldPath
from streameval.core.readable import Readable
from streameval.core.sections import as_list
from streameval.core.values import Kind, names_meant_by


def measures_of(task: Readable) -> tuple[str, ...]:
    """The fields that are read only where the config maps them."""
    return ("weight", "amount") if task.has_amounts else ("weight",)


def field_kinds(config: MonitorConfig, task: Readable, stream: Stream) -> dict[str, Kind]:
    common: dict[str, Kind] = {"id": "name", "timestamp": "time"}
    common |= dict.fromkeys(measures_of(task), "number")
    if stream == "labels":
        return common | {task.label_field: task.label_kind}
    names: dict[str, Kind] = dict.fromkeys([*config.stored_slices, "model"], "name")
    return names | common | task.prediction_fields | dict.fromkeys(task.further_numbers, "number")


def _once_gathered(keys: StreamConfig, measures: tuple[str, ...]) -> StreamConfig:
    """Gathering has reshaped and filtered the rows, and has given each field its own name."""
    fields: dict[str, str | list[str]] = {name: name for name in measures if name in keys.fields}
    return structs.replace(keys, format="json", jq=None, fields=fields, where={}, timestamp_format=None)


class Plan:
    """`paths` has, for each field that is not a constant, its one path (or several, for an id)."""

    def __init__(
        self, config: MonitorConfig, task: Readable, source: Source, row_fields: dict[str, Kind] | None = None
    ) -> None:
        """With `row_fields` it is of the rows that are to be gathered, which have those in place of their list."""
        if source.keys.gather and not row_fields:
            source = source._replace(keys=_once_gathered(source.keys, measures_of(task)))
        stream, _, keys = self.source = source
        self.measures = [name for name in measures_of(task) if name in keys.fields or name in keys.constants]
        unmapped = set(measures_of(task)).difference(self.measures)
        self.kinds = {name: kind for name, kind in field_kinds(config, task, stream).items() if name not in unmapped}
        self.kinds |= dict.fromkeys(
            unmapped.intersection(config.stored_slices if stream == "predictions" else ()), "name"
        )
        self.stream, self.row_fields = stream, row_fields or {}
        self.needs_id = config.has_labels
        # `fields: {score: prediction}` says that this column holds scores, so it is not the field `prediction` too.
        claimed = [path for name, path in keys.fields.items() if name in task.prediction_fields]
        absent = [name for name in task.prediction_fields if name in claimed and name not in keys.fields]
        self.constants = dict.fromkeys(absent) | keys.constants
        further = task.further_numbers if stream == "predictions" else {}
        fields = {**further, **keys.fields}
        self.configured = list(fields)
        self.timestamp_format = keys.timestamp_format
        self.has_jq = keys.jq is not None
        self.is_plain = keys.format == "json" and not self.has_jq
        self.payload_fields = [task.label_field] if stream == "labels" else [*task.prediction_fields, *further]
        if row_fields:
            self.kinds = {name: kind for name, kind in self.kinds.items() if name not in self.payload_fields}
            self.kinds |= row_fields | {name: "number" for name in row_fields if as_list(keys.fields.get(name, []))[1:]}
            self.payload_fields = list(row_fields)[:1]
        self.paths = {
            name: [FieldPath(text) for text in as_list(fields.get(name, name))]
            for name in self.kinds
            if name not in self.constants
        }
        self.structures = {self.spelled(name) for name in self.paths if self.kinds[name] == "structure"}
        """The paths of lists and mappings. A table may have a mapping as a column for each key."""
        is_lone_list = [self.kinds[name] for name in self.payload_fields] == ["structure"]
        has_nulls = (stream == "labels" or is_lone_list) and not row_fields
        self.path_of_nulls = self.spelled(self.payload_fields[0]) if has_nulls else None
        """Where a null means something else than an absent key does."""
        self.reads_structures = task.reads_structures
        self.where = {
            FieldPath(text): [name for one in as_list(allowed) for name in names_meant_by(one)]
            for text, allowed in keys.where.items()
        }
        own = {name: FieldPath(as_list(keys.fields.get(name, name))[0]) for name in keys.constants}
        self.overruled_paths = {name: path for name, path in own.items() if self.kinds.get(name) == "name"}
        """Where a record would have its own value for a constant."""
        read = [path for paths in self.paths.values() for path in paths]
        every_path = [*read, *self.where, *self.overruled_paths.values()]
        features = [FeaturePath(text) for text in dict.fromkeys(config.features)] if stream == "predictions" else []
        self.features = [one.path for one in features if one.path and not one.is_group]
        self.feature_groups = [one for one in features if one.is_group]
        self.categorical = [FeaturePath(text) for text in config.categorical]
        self.field_names = {name for path in every_path for name in path.top_level_names} | {task.label_field}
        """The keys that have a meaning of their own, and so are not among the features `*`."""
        every_path += self.features
        self.distinct_paths = list({path.text: path for path in every_path}.values())
        uses = Counter(name for path in every_path for name in path.top_level_names)
        typed = ((self.paths[name][0], kind) for name, kind in task.usual_types.items() if name in self.paths)
        self.usual_types = {path.text: kind for path, kind in typed if path.is_flat and uses[path.text] == 1}
        """By the keys that nothing else reads."""
        self.needs_envelope = keys.format != "json" or any(path.source != "value" for path in every_path)

    def is_read_as_name(self, path: FieldPath) -> bool:
        named = [one for field, paths in self.paths.items() if self.kinds[field] == "name" for one in paths]
        named += [*self.where, *self.overruled_paths.values()]
        return any(one.text == path.text for one in named) or self.is_categorical(path.text)

    def is_categorical(self, feature: str) -> bool:
        return any(one.covers(feature) for one in self.categorical)

    def is_in_a_group(self, column: str) -> bool:
        """Whether a file's column is a feature that only a * names."""
        return any(group.covers(column) for group in self.feature_groups) and column not in self.field_names

    @property
    def top_level_names(self) -> set[str]:
        """The keys of a record, or the columns of a file, that any field may lie under."""
        paths = self.distinct_paths + [group.path for group in self.feature_groups if group.path]
        return {name for path in paths for name in path.top_level_names}

    def hint_for(self, field: str) -> str:
        """To end a message that says that a field is missing."""
        what = {"detections": "box", "objects": "box", "items": "item", "relevant": "item"}.get(field)
        return f"; for a file with a row for each {what}, set `{self.source.key}.gather: true`" if what else ""

    def spelled(self, field: str) -> str:
        """A field as the user's records name it."""
        return ", ".join(path.text for path in self.paths[field]) if field in self.paths else field
