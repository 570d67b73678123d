"""One source's records while they are put together, and the images that one stream lists and the other leaves out."""

import logging
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from streameval.core.errors import Failure
from streameval.core.plan import Plan
from streameval.sources.files.converted import Record

log = logging.getLogger(__name__)

Listed = dict[str, Any]
"""The ids that a stream has, each with its time or None."""


@dataclass
class Assembly:
    origin: Path
    plan: Plan
    unit: str
    """What an empty image has none of."""
    omits_empty: bool
    records: dict[tuple[str, str], Record] = field(default_factory=dict)
    """By id and model."""
    rejected: list[Record] = field(default_factory=list)
    skipped: set[str] = field(default_factory=set)
    """The ids that `where` leaves out."""

    def put(self, image: str, model: str, place: str, boxes: list[Any], others: dict[str, Any]) -> None:
        """Each field goes where the config looks for it."""
        fields = {"id": image, self.plan.payload_fields[0]: boxes} | ({"model": model} if model else {})
        own = {self.plan.spelled(name): value for name, value in fields.items()}
        self.records[image, model] = Record(place, others | own)

    def listed(self) -> Listed:
        documents = ((image, one.document) for (image, _), one in self.records.items())
        return {image: one.get("timestamp") if isinstance(one, dict) else None for image, one in documents}

    def add_empty_images(self, of_others: Listed) -> None:
        """Streams with times may cover different periods, and their labels may be a sample, so less is assumed."""
        own = {image for image, _ in self.records}
        if own and of_others and own.isdisjoint(of_others):
            raise Failure(
                f"no image of {self.origin} is in the other stream: it has {min(own)!r}, and the other has "
                f"{min(of_others)!r}. Check that both name their images alike"
            )
        is_of_labels, has_times = self.plan.stream == "labels", any(of_others.values())
        sizes = Counter(model for _, model in self.records) or {"": 0}
        is_shared_out = len(sizes) > 1 and len(self.records) < 1.5 * len(own)  # as in an A/B test
        for model, size in sizes.items():
            missing = [one for one in of_others if (one, model) not in self.records and one not in self.skipped]
            if is_shared_out:
                missing = [one for one in missing if one not in own]
            if not missing:
                continue
            lack = f"{len(missing):,} images, such as {missing[0]!r}, have no {self.unit} in {self.origin}"
            lack += f" for {model}" * bool(model)
            if is_shared_out or (has_times and (is_of_labels or len(missing) > size)):
                log.warning("%s, and are not counted. If they are empty, give each an empty %s", lack, self.unit)
                continue
            log.warning("%s, and count as having no %s", lack, self.plan.payload_fields[0])
            for image in missing:
                time = {"timestamp": of_others[image]} if of_others[image] and self.plan.source.keys.gather else {}
                self.put(image, model, f"{self.origin}, the image {image!r}", [], time)
