"""Running functions on Spark. No other module knows of it."""

import importlib.metadata
import importlib.util
import os
import re
import socket
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, NamedTuple, TypeVar

from streameval.core.config import SparkConfig
from streameval.core.errors import ConfigError, Failure, StateError, Unavailable

Input = TypeVar("Input")
Result = TypeVar("Result")
Block = bytes

_DEFAULTS = {"spark.app.name": "streameval", "spark.ui.showConsoleProgress": "false"}
_SECONDS_FOR_AN_EXECUTOR = 120
_ERRORS = {kind.__name__: kind for kind in (Unavailable, StateError, ConfigError, Failure)}
_CARRIED_ERROR = re.compile(r"RuntimeError: streameval (\w+): (.*)")

_starting = threading.Lock()


class Shuffled(NamedTuple):
    """Blocks that lie on the executors, by their keys. Spark makes any that are lost again."""

    blocks: Any
    notes: list[Any]


class Spark:
    """The monitors of one process share one driver. `Unavailable` means that the same work may be tried again."""

    def __init__(self, config: SparkConfig, monitor: str) -> None:
        if importlib.util.find_spec("pyspark") is None:
            raise ConfigError(f"monitor {monitor}: `shards` needs the extra `spark`; install streameval[spark]")
        self._config, self._monitor, self._version = config, monitor, importlib.metadata.version("streameval")
        self._started: Any = None
        self._has_answered = False

    def connect(self) -> None:
        """To the master. It asks nothing of any executor."""
        self._context()

    def start(self) -> None:
        """Raises unless an executor answers with the driver's version of streameval."""
        if self._has_answered:
            return
        context, group = self._context(), f"streameval {self._monitor}"
        context.setJobGroup(group, group)
        timer = threading.Timer(_SECONDS_FOR_AN_EXECUTOR, context.cancelJobGroup, [group])
        timer.daemon = True
        timer.start()
        try:
            self._mapped([None], str)
            self._has_answered = True
        except Unavailable as error:
            raise Failure(f"no executor of Spark answered within {_SECONDS_FOR_AN_EXECUTOR} s: {error}") from None
        finally:
            timer.cancel()

    def map(self, inputs: Sequence[Input], work: Callable[[Input], Result]) -> list[Result]:
        self.start()  # an edit is followed as the monitor opens, and must not wait for an executor without end
        return self._mapped(inputs, work)

    def _mapped(self, inputs: Sequence[Input], work: Callable[[Input], Result]) -> list[Result]:
        with _translated():
            tasks = self._context().parallelize(inputs, len(inputs))
            return list(tasks.mapPartitions(self._checked(partial(map, work))).collect())

    def shuffle(
        self, inputs: Sequence[Input], split: Callable[[Input], Iterable[tuple[int | None, Any]]], keys: int
    ) -> Shuffled:
        """`split` gives blocks under keys from 0. What it gives under None comes to the driver, as the notes."""
        with _translated():
            context = self._context()
            tasks = context.parallelize(inputs, max(len(inputs), 1))
            keyed = tasks.mapPartitions(self._checked(partial(_keyed, split, keys)))
            blocks = keyed.partitionBy(keys + 1, int)
            return Shuffled(blocks, context.runJob(blocks.values(), list, [keys]))

    def reduce(
        self, shuffled: Shuffled, keys: Sequence[int], work: Callable[[int, Iterator[Block]], Result]
    ) -> list[Result]:
        with _translated():
            checked = self._checked(partial(_once, work))
            tasks = shuffled.blocks.values().mapPartitionsWithIndex(lambda key, blocks: checked((key, blocks)))
            return list(self._context().runJob(tasks, list, list(keys)))

    def _checked(self, work: Callable[[Any], Iterable[Any]]) -> Callable[[Any], Iterator[Any]]:
        """It is sent whole, and `work` as bytes, so that an executor with another version can say so."""
        from pyspark import cloudpickle

        version, packed, known = self._version, cloudpickle.dumps(work), tuple(_ERRORS)

        def checked(given: Any) -> Iterator[Any]:
            import importlib.metadata
            import pickle
            import traceback

            theirs = next((one.version for one in importlib.metadata.distributions(name="streameval")), "none")
            if theirs != version:
                raise RuntimeError(
                    f"streameval ConfigError: an executor's version of streameval is {theirs}, and the driver's is "
                    f"{version}; install the same one in the Python that spark.pyspark.python names"
                )
            from streameval.core.logs import redacted

            try:
                yield from pickle.loads(packed)(given)
            except Exception as error:
                kind = next((one.__name__ for one in type(error).__mro__ if one.__name__ in known), None)
                told = f"{kind}: {error}" if kind else f"Failure: an executor met {error!r}\n{traceback.format_exc()}"
                raise RuntimeError(redacted(f"streameval {told}")) from None  # Spark logs it

        return checked

    def _context(self) -> Any:
        from pyspark import SparkConf, SparkContext

        with _starting:
            running = SparkContext._active_spark_context
            if running and not _is_alive(running):
                with suppress(Exception):
                    running.stop()
            elif running:
                self._started = running
                return running
            master = self._config.master
            try:
                _require_reachable(master)
                if not master or master.startswith("local"):
                    os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
                conf = SparkConf().setAll([(key, _as_text(value)) for key, value in self._config.conf.items()])
                for key, value in _DEFAULTS.items():
                    conf.setIfMissing(key, value)
                SparkContext._ensure_initialized(conf=conf)  # only the JVM knows what spark-submit was given
                conf.setIfMissing("spark.ui.enabled", SparkConf().get("spark.ui.enabled", "false"))
                with ThreadPoolExecutor(1) as aside:  # in the main thread, it would take SIGINT for itself
                    self._started = aside.submit(SparkContext, master, conf=conf).result()
            except Exception as error:
                kind = Unavailable if self._started else Failure
                raise kind(f"cannot start Spark on {master or 'its default master'}: {_first_line(error)}") from None
            return self._started


def _keyed(split: Callable[[Any], Iterable[Any]], of_notes: int, inputs: Iterable[Any]) -> Iterator[tuple[int, Any]]:
    return ((of_notes if key is None else key, value) for one in inputs for key, value in split(one))


def _once(work: Callable[[int, Iterator[Block]], Result], given: tuple[int, Iterator[Block]]) -> list[Result]:
    return [work(*given)]


def _is_alive(context: Any) -> bool:
    with suppress(Exception):
        return not context._jsc.sc().isStopped()
    return False


def _require_reachable(master: str | None) -> None:
    """Spark itself tries for a minute, and then says only that it has stopped."""
    if master and master.startswith("spark://"):
        for address in master.removeprefix("spark://").split(","):
            host, _, port = address.rpartition(":")
            with suppress(OSError):
                socket.create_connection((host.strip("[]"), int(port)), 5).close()
                return
        raise OSError("no master answers there")


def _as_text(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def _first_line(error: Exception) -> str:
    lines = [line.strip(": ") for line in str(error).splitlines() if not line.startswith("An error occurred")]
    return lines[0][:300] if lines else type(error).__name__


@contextmanager
def _translated() -> Iterator[None]:
    """An error of a task reaches the driver only as text."""
    try:
        yield
    except Failure:
        raise
    except Exception as error:
        if carried := _CARRIED_ERROR.search(str(error)):
            raise _ERRORS[carried[1]](carried[2]) from None
        raise Unavailable(f"Spark failed: {_first_line(error)}") from None
