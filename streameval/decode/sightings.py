"""What one source's records have held since the start, and the signs in it that the config misreads them."""

from collections import Counter
from collections.abc import Iterator

from streameval.core.arrays import Array
from streameval.core.columns import as_mask
from streameval.core.config import MonitorConfig
from streameval.core.plan import Plan
from streameval.core.snapshot import Notice
from streameval.core.values import absent
from streameval.decode.extracted import Part, Values
from streameval.decode.features import Features
from streameval.stats.vectors import MOST_DIMENSIONS


class Sightings:
    def __init__(self, config: MonitorConfig, plan: Plan) -> None:
        self._plan = plan
        self.overruled: Counter[str] = Counter()
        """For each of the `constants`, the records that had another value of their own."""
        self.null_labels = 0
        self._offered = self._usable = 0
        # A slice that no record has is named from the windows, and a record with no id is rejected.
        mapped = [field for field in plan.configured if field in plan.paths and field not in (*config.slices, "id")]
        self._unseen_fields = {
            field: plan.paths[field][0].text for field in [*mapped, *plan.measures] if field in plan.paths
        }
        self._unseen_conditions: list[str] = []
        if plan.stream == "predictions":
            asked = [field for field, values in config.unlabelled_where.items() if values and field in plan.paths]
            self._unseen_conditions = [plan.paths[field][0].text for field in asked]
        self._unseen_features = [path.text for path in plan.features]
        self._unread_features = self._unseen_features.copy()
        self._too_long: dict[str, int] = {}
        self._unseen_filters = [path.text for path, allowed in plan.where.items() if allowed]

    def add(self, part: Part, is_usable: Array) -> None:
        def is_unseen(path: str) -> bool:
            return not _has_a_value(part.columns[path], is_usable)

        self._offered += len(is_usable)
        self._usable += int(is_usable.sum())
        self._unseen_fields = {field: path for field, path in self._unseen_fields.items() if is_unseen(path)}
        self._unseen_features = list(filter(is_unseen, self._unseen_features))
        self._unseen_conditions = list(filter(is_unseen, self._unseen_conditions))
        every_row = is_usable | True
        self._unseen_filters = [one for one in self._unseen_filters if not _has_a_value(part.columns[one], every_row)]

    def add_features(self, features: Features) -> None:
        self._unread_features = [one for one in self._unread_features if not features.has_a_value(one)]
        self._too_long |= features.too_long

    def learn(self, other: "Sightings") -> None:
        """From a copy that has gone on in another process. The counts need only pass a threshold."""
        self.overruled |= other.overruled
        self.null_labels = max(self.null_labels, other.null_labels)
        self._offered, self._usable = max(self._offered, other._offered), max(self._usable, other._usable)
        self._unseen_fields = {key: path for key, path in self._unseen_fields.items() if key in other._unseen_fields}
        self._unseen_features = [one for one in self._unseen_features if one in other._unseen_features]
        self._unread_features = [one for one in self._unread_features if one in other._unread_features]
        self._too_long |= other._too_long
        self._unseen_filters = [one for one in self._unseen_filters if one in other._unseen_filters]
        self._unseen_conditions = [one for one in self._unseen_conditions if one in other._unseen_conditions]

    def notices(self, least: int) -> Iterator[Notice]:
        """An absence is one only in `least` records or more."""
        source = self._plan.source.key
        for field in +self.overruled:
            text = f"{source}.constants overrules another `{field}` that records have; remove it, or use `where`"
            yield Notice(f"constant {source} {field}", text)
        for feature, length in self._too_long.items():
            text = f"`{feature}` has lists of {length:,} numbers, but a vector may have up to {MOST_DIMENSIONS:,}"
            yield Notice(f"vector {source} {feature}", f"{text}, so they count as missing; send a part or a projection")
        if self._usable >= least:
            if unread := [one for one in self._unread_features if one not in (*self._unseen_features, *self._too_long)]:
                text = f"no value of {_listed(unread)} has been a number, text or a flat list of numbers"
                yield Notice(f"feature values {source}", f"{text}, so all count as missing; for an object, add `.*`")
            for field, path in self._unseen_fields.items():
                yield Notice(f"{field} {source}", f"no record of {source} has had the {field} `{path}`; check its path")
            if self._unseen_features:
                text = f"no record of {source} has had {_listed(self._unseen_features)}; check the paths in `features`"
                yield Notice(f"features {source}", text)
            if self._unseen_conditions:
                text = f"no record of {source} has had {_listed(self._unseen_conditions)}"
                yield Notice(f"unlabelled_where {source}", f"{text}; check the paths in `unlabelled_where`")
        if self._offered >= least and self._unseen_filters:
            text = f"no record of {source} has had {_listed(self._unseen_filters)}, so `where` skips them all"
            yield Notice(f"where {source}", f"{text}; check its paths")
        if self.null_labels and self._plan.kinds[field := self._plan.payload_fields[0]] == "structure":
            path = self._plan.spelled(field)
            yield Notice(
                f"null {source}",
                f"records of {source} whose `{path}` is null are skipped. If null means that there are none, write [] "
                "instead; if it means not labelled yet, leave those records out. `jq` can do either",
            )


def _has_a_value(values: Values, is_counted: Array) -> bool:
    if isinstance(values, list):
        return any(counted and not absent(value) for value, counted in zip(values, is_counted.tolist(), strict=True))
    return bool((as_mask(values.is_valid()) & is_counted).any())


def _listed(paths: list[str]) -> str:
    return ", ".join(f"`{path}`" for path in paths[:5]) + (f" and {len(paths) - 5} more" if len(paths) > 5 else "")
