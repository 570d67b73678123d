"""What comes before the join: decoding each source's records, counting them, and noting the signs of a wrong config."""

from collections import Counter
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from streameval.core.arrays import Array
from streameval.core.batches import Labels, Pairs, Predictions
from streameval.core.columns import Column
from streameval.core.config import STREAMS, MonitorConfig, Source, Stream, StreamConfig
from streameval.core.messages import Delivery, Messages, Rejected
from streameval.core.snapshot import Notice, RejectionNote
from streameval.core.times import END, HOUR, NEVER, Micros, iso
from streameval.decode.binary_formats import BinaryReader
from streameval.decode.decoder import Decoder
from streameval.decode.extracted import Extracted
from streameval.decode.rejections import RejectionLog
from streameval.decode.sightings import Sightings
from streameval.engine.state import State
from streameval.join.mismatch import RecentIds
from streameval.tasks import AnyTask
from streameval.timeline.features import FeatureIndex
from streameval.timeline.summarising import Fault

Records = Extracted | Predictions | Labels

_DISAGREEING = (
    "some ids have several predictions from one model that disagree, and only the earliest counts. If they come from "
    "different models or horizons, name that field in predictions.fields.model; if they are for different things, give "
    "`fields.id` all the parts of the id, as a list, in both streams"
)
_LATE = (
    "records came too late to count rightly, since the ids of their time had been forgotten. If their topics hold "
    "history, start once with --rebuild-monitor; if they are often delayed, raise `lateness`"
)


def _no_reader(source: StreamConfig) -> None:
    return None


class Reading(NamedTuple):
    reader_of: Callable[[StreamConfig], BinaryReader | None] = _no_reader
    up_to: Micros = END
    """Records timed after this are passed over."""
    shares_records: bool = False
    """Whether each record is offered to both streams."""
    logs_rejections: bool = True


class Experience(NamedTuple):
    """What decoding has met, which notices and the list of rejections are made from."""

    sightings: dict[str, Sightings]
    signs: Counter[str]
    ids: dict[Stream, Column]
    rejections: list[RejectionNote]


class Decoded(NamedTuple):
    usable: Predictions | Labels | None
    rejected_at: Array
    """When each of the others arrived, as far as that is known."""


class Intake:
    def __init__(
        self, config: MonitorConfig, task: AnyTask, state: State, features: FeatureIndex, reading: Reading
    ) -> None:
        self._config, self._task, self._state, self._reading = config, task, state, reading
        self._decoders = {
            one.key: Decoder(config, task, one, reading.reader_of(one.keys), features.admit) for one in config.sources()
        }
        self.rejections = RejectionLog(config.name, reading.logs_rejections)
        self._recent_ids = RecentIds()
        self._late_at = self._disagreed_at = NEVER
        self._reported_accepted = self._accepted()

    def extract(self, delivery: Delivery) -> list[tuple[Source, Records]]:
        """The part of reading that may wait for a service, and raise `Unavailable`. It changes nothing.

        A batch is named for one source, or else for a stream, whose sources are each offered the records.
        """
        return [
            (one.plan.source, records if isinstance(records, Predictions | Labels) else one.extractor.extract(records))
            for name, records in delivery.batches
            for key, one in self._decoders.items()
            if name in (key, one.plan.stream)
        ]

    def decode(self, source: Source, records: Records, wall: Micros) -> Decoded:
        if not isinstance(records, Extracted):
            return Decoded(records, np.zeros(0))
        stream, (usable, skipped, rejected) = source.stream, self._decoders[source.key].decode(records, wall)
        faults, read = [one for one in rejected if not self._is_of_other_stream(source, one)], records.records
        self._state.counters.records[stream]["skipped"] += skipped + len(rejected) - len(faults)
        self._state.counters.count_rejected(stream, [rejection.reason for _, rejection in faults])
        self.rejections.add(source.key, faults, read.locate, wall)
        places, rejected_at = np.array([at for at, _ in faults], np.int64), np.zeros(0)
        if isinstance(read, Messages) and read.arrivals is not None:
            rejected_at = np.fmin(read.arrivals[places], wall)
        elif usable:  # a file's bad record is taken to lie among its neighbours
            rejected_at = usable.arrival.take(places - np.arange(len(faults)), mode="clip")
        return Decoded(usable and self._in_time(stream, usable), rejected_at)

    def note_ids(self, stream: Stream, ids: Column) -> None:
        self._recent_ids.add(stream, ids)

    def note_troubles(self, late: int, disagreements: int, arrived_at: Micros) -> None:
        """Of records that the join has just met."""
        if late:
            self._late_at = self._state.now
        if disagreements:
            self._disagreed_at = max(self._state.now, arrived_at)

    def experience(self) -> Experience:
        sightings = {key: one.sightings for key, one in self._decoders.items()}
        return Experience(sightings, self._task.signs, self._recent_ids.latest, list(self.rejections.latest))

    def resume(self, experience: Experience) -> None:
        """On an executor, from the driver's."""
        self.learn(experience._replace(ids={}, rejections=[]), 0)

    def learn(self, experience: Experience, wall: Micros) -> None:
        """From an intake that had resumed from this one."""
        for key, sightings in experience.sightings.items():
            self._decoders[key].sightings.learn(sightings)
        self._task.signs |= experience.signs
        for stream, ids in experience.ids.items():
            self._recent_ids.add(stream, ids)
        self.rejections.add_notes(experience.rejections, wall)

    def note_reported(self) -> None:
        self._reported_accepted = self._accepted()

    def reject(self, fault: Fault) -> None:
        """For a record that was accepted, and that the task then failed on. For a pair, the label is rejected."""
        row = fault.row
        if isinstance(row, Pairs) and row.sign[0] < 0:
            return
        stream: Stream = "labels" if isinstance(row, Pairs) else "predictions"
        if self._accepted()[stream] > self._reported_accepted[stream]:  # a counter must never be seen to fall
            self._state.counters.records[stream]["accepted"] -= 1
        self._state.counters.count_rejected(stream, [fault.cause.reason])
        where = f"a record timed {iso(row.time[0])}" if row.time[0] < END else "a record without a time"
        self.rejections.add(stream, [Rejected(0, fault.cause)], lambda _: where, self.rejections.last_wall)

    def notices(self, least: int) -> Iterator[Notice]:
        """Signs that the config misreads the streams. An absence is one only in `least` records or more."""
        labels_lead = self._state.clock.last_arrival.get("labels", NEVER) - self._state.now
        yield from self._recent_ids.notices(self._state.counters, least, labels_lead)
        for decoder in self._decoders.values():
            yield from decoder.sightings.notices(least)
        if self._disagreed_at > (NEVER if least == 1 else self._state.now - HOUR):
            yield Notice("duplicates", _DISAGREEING)
        if self._late_at > self._state.now - HOUR:
            yield Notice("late", _LATE)

    def _accepted(self) -> dict[Stream, int]:
        return {stream: self._state.counters.records[stream]["accepted"] for stream in STREAMS}

    def _in_time(self, stream: Stream, batch: Predictions | Labels) -> Predictions | Labels:
        is_wanted = (batch.time <= self._reading.up_to) | (batch.time == END)
        if self._state.backfill:  # neither the join nor the ledger can tell whether it has read these
            is_covered = batch.time <= min(self._state.backfill.covers, self._state.ledger.reach)
            self._state.counters.count_read(stream, 0, int(is_covered.sum()))
            is_wanted &= ~is_covered
        return batch if is_wanted.all() else batch.take(is_wanted)

    def _is_of_other_stream(self, source: Source, rejected: Rejected) -> bool:
        plan, rejection = self._decoders[source.key].plan, rejected.rejection
        payload_paths = map(plan.spelled, plan.payload_fields)
        lacks_payload = rejection.reason == "missing_field" and rejection.field in payload_paths
        # Where an id is all of a prediction, each record of a shared topic is one, and only some are labels too.
        topics = {*source.keys.topics} & {*self._config.topics_of("predictions")}
        return bool(self._reading.shares_records or (topics and not self._task.prediction_fields)) and lacks_payload
