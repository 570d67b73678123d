"""A backfill's fingerprint is that of its records, whatever codes their classes got."""

import numpy as np
import pytest

from streameval.core.messages import Delivery
from streameval.engine.stretches import Extent
from tests.support.engine import T0, WALL, Driven, messages
from tests.support.oracles import ORACLES


def fingerprint(task, records):
    """Each record is read by an engine of its own, if it is in a list of its own."""
    extent = Extent()
    for own in records:
        engine = Driven(**ORACLES[task].keys | {"task": task}).engine
        for source, batch in engine.decode(Delivery([("predictions", messages(own))], WALL)):
            extent.add(Extent.of(source.stream, batch, engine.task.layouts[source.stream]))
    assert extent.records == sum(map(len, records))
    return extent.fingerprint


@pytest.mark.parametrize("task", ["multiclass", "multilabel", "detection"])
def test_the_fingerprint_follows_the_records_and_not_the_order_of_reading(task):
    rng = np.random.default_rng(0)
    records = [ORACLES[task].make(rng)[0] | {"id": n, "timestamp": T0} for n in range(12)]
    whole = fingerprint(task, [records])
    assert whole == fingerprint(task, [records[::-1]]) == fingerprint(task, [[one] for one in records])
    assert whole != fingerprint(task, [[one | {"id": (one["id"] + 1) % 12} for one in records]])
