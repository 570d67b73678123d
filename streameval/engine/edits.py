"""What an edit of the config means for the state that was made before it."""

import math
import shlex
from collections.abc import Collection
from dataclasses import replace
from typing import Any

from streameval.core.config import STREAMS, MonitorConfig
from streameval.core.errors import StateError
from streameval.core.sections import as_list
from streameval.core.times import DAY, NEVER, SECOND, Micros, iso, spell
from streameval.core.values import names_meant_by, tidy
from streameval.engine.state import State
from streameval.join.join import Join
from streameval.stats.summary import MISSING
from streameval.store.formats import Ledger, Manifest, Settings
from streameval.tasks import AnyTask, make_task

READING_KEYS = {"positive"}
"""They say how a label is read, and the ledger has the labels as they came."""
PAIRING_KEYS = {
    "label_wait",
    "window_by",
    "default_label",
    "unlabelled_where",
    "weights",
    "amounts",
    "priorities",
    "proxies",
    "slices",
    *READING_KEYS,
}
"""After an edit of one of these, the records must be joined again before they are counted again."""

_UNSTORED: dict[str, Any] = {
    "box_units": "pixels",
    "weights": [],
    "amounts": [],
    "priorities": [],
    "proxies": [],
    "models": {},
    "costs": [],
    "unlabelled_where": {},
}
"""What state that lacks a key was counted under."""


def unlabelled_values(config: MonitorConfig) -> dict[str, list[str]]:
    """`unlabelled_where`, with its values as they are stored. Null asks for a field that is absent."""
    return {
        field: sorted({tidy(name) or MISSING for one in as_list(values) or [""] for name in names_meant_by(one)})
        for field, values in config.unlabelled_where.items()
    }


def settings_of(config: MonitorConfig, task: AnyTask) -> Settings:
    ids = {f"{one.key}.fields.id": " + ".join(as_list(one.keys.fields.get("id", "id"))) for one in config.sources()}
    pairing = {
        "label_wait": config.label_wait.seconds,
        "window_by": config.window_by,
        "default_label": None if config.default_label is None else task.read_label(config.default_label),
        "unlabelled_where": unlabelled_values(config),
        "weights": [stream for stream in STREAMS if config.maps("weight", stream)],
        "amounts": [stream for stream in STREAMS if config.maps("amount", stream)],
        "priorities": [[one.name, one.keys.priority] for one in config.sources("labels") if one.keys.priority],
        "proxies": config.proxies,
    }
    windows = [window.micros for window in config.windows]
    return Settings(
        {"task": config.task} | ids | task.meaning, pairing | task.counting, windows, config.slices, config.memory
    )


def counting_of(settings: Settings) -> dict[str, Any]:
    """The keys that a recount can follow."""
    return settings.counting | {key: value for key, value in settings.meaning.items() if key in READING_KEYS}


def differing(old: dict[str, Any], new: dict[str, Any], models: Collection[str]) -> list[str]:
    """`models` are those that have been counted. A threshold for any other changes nothing yet."""
    before, after = _UNSTORED | old, _UNSTORED | new
    for counting in (before, after):
        counting["models"] = {model: cut for model, cut in counting["models"].items() if model in models}
    return [key for key, value in after.items() if before.get(key, value) != value]


def task_and_edits(config: MonitorConfig, state: State) -> tuple[AnyTask, Settings, list[str]]:
    """The keys are those that make the stored counts wrong. It raises if stored records would lose their meaning."""
    classes_shown = state.classes.shown  # under the last config
    task = make_task(config, state.classes)
    new = settings_of(config, task)
    old = state.settings or new
    new.removed_sources = _removed_sources(config, old)
    for key, was in old.meaning.items():
        now = new.meaning.get(key, was if key.endswith(".fields.id") else None)  # a source may be taken away
        # Values may be added to `positive` or taken away. With other ones, a score would be that of another class.
        is_nested = isinstance(was, list) and isinstance(now, list) and (set(was) <= set(now) or set(now) <= set(was))
        if was != now and not is_nested:
            raise StateError(
                f"monitor {config.name}: `{key}` was {was} and is now {now}, so its stored records lose their meaning. "
                f"Change it back, or start afresh with `--rebuild-monitor {shlex.quote(config.name)}`"
            )
    if not state.commits and set(old.meaning.get("positive", ())) < set(new.meaning.get("positive", ())):
        # An earlier release kept its counts when `positive` gained values, and its labels cannot be read again.
        old.meaning["positive"] = new.meaning["positive"]
    keys = differing(counting_of(old), counting_of(new), state.series.models)
    keys = [key for key in keys if key != "priorities"]
    if "proxies" not in keys and _reranks_stored_labels(old, new, state.counters.by_source):
        keys.append("priorities")
    if 0 < classes_shown < state.classes.size - 1:  # a higher limit lets in classes that were `__other__`
        keys.append("max_classes")
    stored = _fields_in(state.ledger)
    return task, new, keys + ["slices"] * any(field in stored for field in new.slices if field not in old.slices)


def _standings(settings: Settings) -> dict[str, int | None]:
    """The priority of each source of labels, or None for a proxy. One that is not named has 0."""
    priorities, proxies = (settings.counting.get(key, ()) for key in ("priorities", "proxies"))
    return settings.removed_sources | dict(priorities) | dict.fromkeys(proxies)


def _removed_sources(config: MonitorConfig, old: Settings) -> dict[str, int | None]:
    """Their labels keep their standing, or renaming a source would let the others overrule all that it has said."""
    named = {source.name for source in config.sources("labels")}
    return {name: standing for name, standing in _standings(old).items() if name not in named}


def _reranks_stored_labels(old: Settings, new: Settings, sources_read: Collection[str]) -> bool:
    before, after = _standings(old), _standings(new)
    read = [name for name in {*before, *after} if f"labels/{name}" in sources_read]
    return any(before.get(name, 0) != after.get(name, 0) for name in read)


def _fields_in(ledger: Ledger) -> set[str]:
    return {name.partition(":")[2] for name in ledger.columns}


def effect_of_edits(config: MonitorConfig, stored: Manifest) -> str | None:
    """What a start with this config would do to that state. Raises `StateError` if it could not go on from it."""
    state = State.of(stored)
    if not (keys := task_and_edits(config, state)[2]):
        return None
    said = f"{', '.join(f'`{key}`' for key in keys)} changed, so the pairs will be counted again from the ledger"
    lacking = [f"`{field}`" for field in config.unlabelled_where if field not in _fields_in(state.ledger)]
    caveat = f". Its predictions lack {', '.join(lacking)}, so `unlabelled_where` names only later ones" * bool(lacking)
    start = complete_after(state.ledger, keys)
    if PAIRING_KEYS.intersection(keys):
        start = max(start, paired_from(config, state.ledger.reach, state.now, state.now))
    if not state.commits:  # an earlier release kept no ledger
        held = "will start with those of about the last label_wait" if config.default_label is None else "has none yet"
    elif start > NEVER:
        held = f"has those since {iso(start)}"
    else:
        return f"{said}, which has all of them{caveat}"
    if keys == ["slices"]:
        return f"{said}, which {held}. The new slice will lack earlier ones"
    return (
        f"{said}, which {held}. Earlier ones will leave the windows, but stay in history, "
        f"and count again if the edit is undone{caveat}"
    )


def complete_after(ledger: Ledger, keys: Collection[str]) -> Micros:
    """The ledger can count again all that is later, after an edit of these keys."""
    return max(ledger.reach, ledger.paired_from, ledger.given_from if READING_KEYS.intersection(keys) else NEVER)


def paired_from(config: MonitorConfig, reach: Micros, forgotten_to: Micros, now: Micros) -> Micros:
    """For a new join. A pair needs its prediction, which may lie a whole wait before it.

    The old join remembers one that has a label, back to `forgotten_to`.
    """
    known_from = min(reach, forgotten_to)
    if config.window_by == "prediction" or known_from == NEVER:
        return min(known_from, now)
    return min(known_from + config.label_wait.micros, forgotten_to if config.default_label is None else now, now)


def effect_of_keep(config: MonitorConfig, stored: Manifest) -> str | None:
    """The ledger gives way all the time, so this is only about a loss of more than a day at once."""
    if (kept_from := stored.now - config.kept_for) - stored.ledger.oldest > DAY and stored.ledger.files:
        what = f"its records from before {iso(kept_from)}" if config.kept_for else "all of its records"
        return f"`keep` is shorter than the ledger, so {what} will be deleted for good"
    return None


def memory_of(config: MonitorConfig, before: Settings) -> Micros:
    wait: Micros = before.counting.get("label_wait", 0) * SECOND
    return wait + config.lateness.micros if before.memory is None else before.memory


def waiting_to_be_dropped(config: MonitorConfig, before: Settings, join: Join, now: Micros, wall: Micros) -> int:
    wait, memory = before.counting.get("label_wait", 0) * SECOND, memory_of(config, before)
    rules = replace(join.rules, wait=wait, memory=memory, default_label=before.counting["default_label"])
    return join.waiting_between(wall - memory, wall - config.memory, rules, now)


def refuse_dropping(config: MonitorConfig, before: Settings, dropped: int) -> None:
    """A slip such as 7m for 7d would forget nearly every waiting record at once."""
    if dropped:
        was = "without end" if math.isinf(memory := memory_of(config, before)) else spell(memory)
        raise StateError(
            f"monitor {config.name}: label_wait plus lateness was {was} and is now {spell(config.memory)}, which "
            f"would drop {dropped:,} waiting records. Change it back, or confirm by starting once with "
            f"`--drop-waiting {config.name}`"
        )
