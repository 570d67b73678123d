"""The cluster's engine, driven by hand, with its tasks run in this process or on a real Spark."""

import pickle
from collections import defaultdict
from functools import partial
from typing import NamedTuple

from streameval.cluster.dealing import deal
from streameval.cluster.engine import ClusterEngine
from streameval.cluster.spark import Shuffled, Spark
from streameval.config.load import parse_config
from streameval.core.errors import Unavailable
from streameval.core.times import SECOND
from streameval.engine.engine import Engine, Setup
from streameval.store.store import DiskStore
from tests.support.engine import WALL, Driven, messages


class InProcess:
    """Stands in for `Spark`. All that goes to a task or comes back is pickled. Each task runs `attempts` times."""

    def __init__(self):
        self.attempts, self.tasks, self.failing_task, self.most_returned_bytes = 1, 0, None, 0

    def map(self, inputs, work):
        return [self._returned(self._run(work, one)) for one in inputs]

    def shuffle(self, inputs, split, keys):
        blocks = defaultdict(list)
        for one in inputs:
            for key, value in self._run(partial(_listed, split), one):
                blocks[key].append(value)
        return Shuffled(blocks, [self._returned(note) for note in blocks.pop(None, [])])

    def reduce(self, shuffled, keys, work):
        """Spark gives the blocks in no order."""
        return [self._returned(self._run(work, key, reversed(shuffled.blocks[key]))) for key in keys]

    def _run(self, *call):
        for _ in range(self.attempts):
            work, *arguments = pickle.loads(pickle.dumps(call))
            result = work(*arguments)
        self.tasks += 1
        if self.tasks == self.failing_task:
            raise Unavailable("the task was lost")
        return result

    def _returned(self, result):
        self.most_returned_bytes = max(self.most_returned_bytes, len(packed := pickle.dumps(result)))
        return pickle.loads(packed)


def _listed(split, one):
    return list(split(one))


class OnExecutors(Spark):
    """A real one. Each task does all of its work and then fails, until Spark has run it `attempts` times."""

    def __init__(self, config):
        super().__init__(config, "m")
        self.attempts, self.most_returned_bytes = 1, 0

    def shuffle(self, inputs, split, keys):
        self._measure((shuffled := super().shuffle(inputs, split, keys)).notes)
        return shuffled

    def reduce(self, shuffled, keys, work):
        self._measure(results := super().reduce(shuffled, keys, work))
        return results

    def _checked(self, work):
        return super()._checked(partial(_failing_before, self.attempts, work))

    def _measure(self, results):
        self.most_returned_bytes = max([self.most_returned_bytes, *(len(pickle.dumps(one)) for one in results)])


def _failing_before(attempts, work, given):
    from pyspark import TaskContext

    yield from work(given)
    if TaskContext.get().attemptNumber() + 1 < attempts:
        raise Unavailable("the task was lost")


class _Given(NamedTuple):
    source: str
    records: list
    arrivals: object

    def batches(self, monitor, wall, read):
        yield self.source, messages(self.records, self.arrivals)


class Sharded(Driven):
    """What is sent waits for `advance`, which is one batch. The folder holds `state` and `shared`."""

    def __init__(self, folder, shards, spark=None, judges=False, shared="shared", **keys):
        self.folder, self.spark, self._judges, self._inputs = folder, spark or InProcess(), judges, []
        self._keys = {"name": "m", "task": "binary", "windows": ["all"], "shards": shards} | keys
        place = shared if "://" in shared else str(folder / shared)
        config = parse_config({"monitors": [self._keys], "spark": {"dir": place}})
        self.store, monitor, setup = DiskStore(folder / "state"), config.monitors[0], Setup(judges, has_ledger=True)
        deal(config, monitor, self.store)
        on_shards = partial(ClusterEngine, config, spark=self.spark)
        self.engine = (on_shards if shards > 1 else Engine)(monitor, self.store, setup)

    def send(self, stream, records, arrivals=None):
        if self.engine.config.shards == 1:
            return super().send(stream, records, arrivals)
        self._inputs.append(_Given(stream, records, arrivals))
        return self

    def advance(self, seconds):
        if self.engine.config.shards > 1:
            self.engine.count_batch(self._inputs, WALL, float(round(seconds * SECOND)), {})
            self._inputs = []
        return super().advance(seconds)

    def restarted(self, **edits):
        self.engine.checkpoint()
        return Sharded(self.folder, spark=self.spark, judges=self._judges, **self._keys | edits)
