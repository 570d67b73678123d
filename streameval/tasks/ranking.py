"""A model that puts items in order, judged as trec_eval judges it."""

from collections.abc import Iterator
from itertools import chain
from typing import Annotated, Any, ClassVar

import numpy as np
import pyarrow as pa
from msgspec import Meta, field

from streameval.core.arrays import Array, ranks_in_runs, starts_of
from streameval.core.batches import Duels, Pairs, Predictions
from streameval.core.columns import Column, from_bytes, lengths_of, unpack
from streameval.core.config import MonitorConfig, Stream
from streameval.core.errors import Rejection
from streameval.core.metrics import Figures, Group, Metric, Sample
from streameval.core.mistakes import Mistakes
from streameval.core.snapshot import Notice
from streameval.core.values import Kind, absent, kind_of, name, numbers
from streameval.decode.extracted import as_column
from streameval.decode.ids import plain_names, with_plain_uuids
from streameval.join.hashing import hash_ids
from streameval.judge.signals import mean_signal
from streameval.stats.duels import duel_tables
from streameval.stats.losses import Losses, LossMetric
from streameval.stats.means import MEANS, means_of_each, means_table, read_mean, tally_means
from streameval.stats.profile import Profile
from streameval.stats.rows import Rows
from streameval.stats.selection import Selection
from streameval.stats.summary import PAIRS, PREDICTIONS, SeriesSummary, Summary
from streameval.stats.tables import HistogramsTable, Tables
from streameval.stats.tally import Tallies
from streameval.tasks.base import Task
from streameval.tasks.class_codes import Classes
from streameval.tasks.layouts import NUMBER, ItemList, Items
from streameval.tasks.scoring import report_interval

_in = Group("Ranked lists")
NDCG = _in("ndcg", "Discounted gain of the first k items, over that of the best order.", "k", sliced=True)
RECIPROCAL_RANK = _in("mean_reciprocal_rank", "Mean of one over the first relevant item's rank.", "k", sliced=True)
PRECISION = _in("precision_at_k", "Relevant items among the first k, over k.", "k", sliced=True)
RECALL = _in("recall_at_k", "Share of the relevant items that are among the first k.", "k", sliced=True)
AVERAGE_PRECISION = _in("average_precision_at_k", "Precision at each hit, over all relevant items.", "k", sliced=True)
HIT_RATE = _in("hit_rate", "Share of lists with a relevant item among the first k.", "k", sliced=True)
_METRICS = (NDCG, RECIPROCAL_RANK, HIT_RATE, PRECISION, RECALL, AVERAGE_PRECISION)
"""Their places are part of the stored keys."""
_WATCHED = (NDCG, HIT_RATE)
_in.intervals(*_METRICS)
_in.drops(*_WATCHED)

_LENGTHS = HistogramsTable("lengths")
_ITEM = np.dtype("<u8")
_GRADED = np.dtype([("item", _ITEM), ("grade", "<f8")])
_LARGEST_GRADE = 1e100

Length = Annotated[int, Meta(gt=0, le=100_000)]


class RankingConfig(MonitorConfig, kw_only=True):
    k: Annotated[list[Length], Meta(min_length=1, max_length=16)] = field(default_factory=lambda: [10])
    max_items: Length = 1000


class RankedLists(Task[RankingConfig]):
    """A payload has a 64-bit hash for each item, so no item's name is kept. A label's has each item's grade too."""

    config_type = RankingConfig
    prediction_fields: ClassVar[dict[str, Kind]] = {"items": "structure"}
    label_field = "relevant"
    label_kind = "structure"
    labels_add_up = reads_structures = True
    floors = duelled = tuple(metric.name for metric in _METRICS)
    signals = overall_signals = tuple(mean_signal(metric.name, slot) for slot, metric in enumerate(_WATCHED))
    kinds_of_mistake = ("missed", "nothing_relevant")
    tallied_means = tuple(metric.name for metric in _WATCHED)

    def __init__(self, config: RankingConfig, classes: Classes) -> None:
        super().__init__(config, classes, counting={"k": config.k})
        self.reference_settings["k"] = config.k[0]
        self.headline = [metric(None, k=str(config.k[0])) for metric in _METRICS]
        self.limitable.main_labels = {"k": str(config.k[0])}
        self.layouts = {
            "predictions": ItemList("items", Items(_ITEM, {"items": NUMBER})),
            "labels": ItemList("relevant", Items(_GRADED, {"item": NUMBER, "grade": NUMBER})),
        }

    def read_prediction(self, *values: Any) -> bytes:
        if absent(values[0]):
            raise Rejection("is missing", "items", "missing_field")
        payload: bytes = self._read("items", [*values])[0].as_py()
        return payload

    def read_label(self, value: Any) -> bytes:
        payload: bytes = self._read("relevant", [value])[0].as_py()
        return payload

    def read_columns(self, stream: Stream, *columns: Column) -> Column:
        values = columns[0] if isinstance(columns[0], list) else columns[0].to_pylist()
        return self._read("relevant" if stream == "labels" else "items", values)

    def summarise_predictions(self, rows: Rows, predictions: Predictions) -> Tables:
        lengths, capacities = lengths_of(predictions.payload) / _ITEM.itemsize, (self.config.slice_buckets,) * 2
        return {_LENGTHS: rows.histograms(0, lengths, np.ones((1, len(rows)), np.int8), capacities, probability=False)}

    def summarise_pairs(self, rows: Rows, pairs: Pairs) -> Tables:
        lists = _Graded(pairs, max(self.config.k))
        by_key = {_key(metric, k): values for k in self.config.k for metric, values in lists.figures(k).items()}
        return {PAIRS: rows.count(), MEANS: means_table(rows, by_key)}

    def summarise_duels(self, rows: Rows, duels: Duels) -> Tables:
        k = self.config.k[0]
        ours, theirs = (_Graded(pairs, k).figures(k) for pairs in (duels, duels.of_rivals))
        first, *further = ((ours[metric], theirs[metric]) for metric in _METRICS)
        return duel_tables(rows, *first, *further)

    def figures(self, summary: Summary, series: Array) -> Iterator[Figures]:
        wanted = [(metric, k) for k in dict.fromkeys(self.config.k) for metric in _METRICS]
        means = means_of_each(Selection(summary, series), [_key(metric, k) for metric, k in wanted])
        for (metric, k), values in zip(wanted, means, strict=True):
            yield Figures(metric, {"k": str(k)}, values)

    def report(self, summary: SeriesSummary, baseline: Profile | None) -> Iterator[Sample]:
        for k in dict.fromkeys(self.config.k):
            for metric in _METRICS:
                yield from report_interval(metric, read_mean(summary, _key(metric, k)), k=str(k))

    def profile(self, summary: SeriesSummary) -> Profile:
        profile = Profile(summary.pairs, summary.total(PREDICTIONS), scores=summary.histograms(_LENGTHS).buckets())
        for metric in _METRICS:
            profile.add(metric.name, read_mean(summary, _key(metric, self.config.k[0])))
        return profile

    def tally(self, tallies: Tallies) -> None:
        tallies.add_scores(_LENGTHS)
        tally_means(tallies, [_key(metric, self.config.k[0]) for metric in _WATCHED])

    def losses(self, pairs: Pairs) -> list[Losses]:
        figures = _Graded(pairs, self.config.k[0]).figures(self.config.k[0])
        return [Losses(LossMetric(metric.name), 1 - figures[metric]) for metric in (NDCG, HIT_RATE)]

    def mistakes(self, pairs: Pairs) -> Mistakes:
        lists = _Graded(pairs, self.config.k[0])
        sizes = {"missed": lists.relevant * np.isnan(lists.first_hits()), "nothing_relevant": lists.relevant == 0}
        return Mistakes(sizes, lambda rows: self._describe(pairs.take(rows)))

    def notices(self, summary: SeriesSummary, least: int) -> Iterator[Notice]:
        ndcg = read_mean(summary, _key(NDCG, max(self.config.k)))
        if ndcg and ndcg.trials >= least and not ndcg.value:
            yield Notice("items", "no relevant item has been in its list; check that both streams spell items alike")

    def _read(self, field: str, values: list[Any]) -> Column:
        """Raises if any of them is at fault."""
        if field == "relevant":  # one item alone is a click
            values = [one if isinstance(one, list | dict) else [one] for one in values]
        elif not set(map(type, values)) <= {list}:
            values = [one if isinstance(one, list) else self._by_score(one) for one in values]
        sizes = np.fromiter(map(len, values), np.int64, len(values))
        if sizes.max() > self.config.max_items:
            raise Rejection(f"has more than max_items ({self.config.max_items})", field, "too_large")
        items = self._hashes([*chain.from_iterable(values)], field)
        if field == "relevant":
            grades = chain.from_iterable(one.values() if isinstance(one, dict) else [1.0] * len(one) for one in values)
            items = np.rec.fromarrays((items, np.clip(numbers([*grades], field), 0, _LARGEST_GRADE)), _GRADED)
        return from_bytes(items.tobytes(), starts_of(sizes) * items.itemsize)

    def _by_score(self, scores: Any) -> list[str]:
        """Ties go as in trec_eval, so the order of the keys cannot matter. A struct has null for an item it lacks."""
        if not isinstance(scores, dict):
            raise Rejection(f"should be a list of items, but is {kind_of(scores)}", "items")
        scores = {item: score for item, score in scores.items() if score is not None}
        names = (name(item, "items", self.config.max_label_length) for item in scores)
        ranked = sorted(zip(numbers([*scores.values()], "items"), names, strict=True), reverse=True)
        return [item for _, item in ranked]

    def _describe(self, pairs: Pairs) -> dict[str, Column | Array]:
        lists, lengths = _Graded(pairs, self.config.max_items), lengths_of(pairs.prediction) // _ITEM.itemsize
        return {"items": lengths, "relevant": lists.relevant, "first_relevant_rank": lists.first_hits()}

    def _hashes(self, items: list[Any], field: str) -> Array:
        limit = self.config.max_label_length
        texts = plain_names(as_column(items), limit)
        if texts is None or texts.null_count:
            texts = pa.array([name(item, field, limit) for item in items], pa.string())
        return hash_ids(with_plain_uuids(texts)) if items else np.zeros(0, _ITEM)


class _Graded:
    """The hits among the first items of each pair's list, and the best that its relevant items would allow."""

    def __init__(self, pairs: Pairs, depth: int) -> None:
        (items, lists), (graded, owners) = unpack(pairs.prediction, _ITEM), unpack(pairs.label, _GRADED)
        # An item's latest grade wins. With its list's number added, a hash is that item of that list.
        keys, latest = np.unique((graded["item"] + owners.astype(_ITEM))[::-1], return_index=True)
        grades, owners = graded["grade"][::-1][latest], owners[::-1][latest]
        keys, grades, owners = keys[grades > 0], grades[grades > 0], owners[grades > 0]
        self.relevant = np.bincount(owners, minlength=len(pairs))
        best = np.lexsort((-grades, owners))
        self._best = owners[best], ranks_in_runs(owners[best]) + 1, grades[best]

        ranks = ranks_in_runs(lists) + 1
        shown = np.flatnonzero(ranks <= depth)
        wanted = items[shown] + lists[shown].astype(_ITEM)
        places = keys.searchsorted(wanted)
        is_hit = (places < len(keys)) & (np.append(keys, _ITEM.type(0))[places] == wanted)
        firsts = np.sort(np.unique(places[is_hit], return_index=True)[1])  # a repeated item earns nothing
        hits = shown[is_hit][firsts]
        self._hits = lists[hits], ranks[hits], grades[places[is_hit][firsts]]

    def first_hits(self) -> Array:
        """The rank of each list's first, or NaN."""
        (lists, ranks, _), firsts = self._hits, np.full(len(self.relevant), np.nan)
        np.fmin.at(firsts, lists, ranks)
        return firsts

    def figures(self, k: int) -> dict[Metric, Array]:
        """NaN for the lists that are left out of a figure."""

        def total(items: tuple[Array, Array, Array], terms: Array | int) -> Array:
            return np.bincount(items[0], (items[1] <= k) * terms, len(self.relevant))

        gain, best = (total(items, items[2] / np.log2(items[1] + 1)) for items in (self._hits, self._best))
        (lists, ranks, _), hits = self._hits, total(self._hits, 1)
        relevant = np.where(self.relevant > 0, self.relevant, np.nan)
        return {
            NDCG: gain / np.where(best > 0, best, np.nan),
            RECIPROCAL_RANK: np.where(hits > 0, 1 / self.first_hits(), 0),
            HIT_RATE: (hits > 0) * 1.0,
            PRECISION: hits / k,
            RECALL: hits / relevant,
            AVERAGE_PRECISION: total(self._hits, (ranks_in_runs(lists) + 1) / ranks) / relevant,
        }


def _key(metric: Metric, k: int) -> int:
    return k << 3 | _METRICS.index(metric)
