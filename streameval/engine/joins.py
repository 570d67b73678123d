"""The join that a config asks for."""

from streameval.core.config import STREAMS, MonitorConfig
from streameval.core.counters import Counters
from streameval.core.plan import measures_of
from streameval.engine.edits import unlabelled_values
from streameval.engine.state import State
from streameval.join.entry_log import EntryLog
from streameval.join.join import Join
from streameval.join.rules import Rules
from streameval.store import formats
from streameval.store.files import Files
from streameval.tasks import AnyTask

_MOST_UNSEALED_BYTES = 64 << 20


def open_join(
    config: MonitorConfig,
    task: AnyTask,
    state: State,
    files: Files,
    cache_bytes: int,
    stored: formats.Join,
    counters: Counters,
) -> Join:
    named = [source for source in config.sources("labels") if source.name]
    priorities = {source.name: source.keys.priority for source in named}
    removed = state.settings.removed_sources if state.settings else {}
    priorities |= {name: priority for name, priority in removed.items() if priority is not None}
    proxies = [*config.proxies, *(name for name, priority in removed.items() if priority is None)]
    lowest = min([0, *priorities.values()])  # any true label overrules a proxy's
    priorities |= {name: lowest - place for place, name in enumerate(proxies, 1)}
    rules = Rules(
        config.label_wait.micros,
        config.memory,
        config.window_by == "prediction",
        None if config.default_label is None else task.read_label(config.default_label),
        config.champion or "champion",
        priorities,
        task.labels_add_up,
        unlabelled_values(config),
        proxies,
    )
    extras: dict[str, list[str]] = {
        stream: [name for name in measures_of(task) if config.maps(name, stream)] for stream in STREAMS
    }
    extras["labels"] += ["source"] if priorities else []
    schema = formats.entry_schema(list(dict.fromkeys([*state.series.slice_fields, *config.stored_slices])), extras)
    log = EntryLog(files, stored, schema, min(cache_bytes // 4, _MOST_UNSEALED_BYTES))
    return Join(rules, log, counters, config.stored_slices, stored.settled_to)
