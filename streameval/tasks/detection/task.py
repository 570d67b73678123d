"""A model that finds boxes in images."""

from collections.abc import Iterator
from functools import partial
from hashlib import blake2b
from typing import Any, ClassVar
from weakref import WeakKeyDictionary

import numpy as np
from msgspec import UNSET

from streameval.core import metrics as m
from streameval.core.arrays import Array
from streameval.core.batches import Duels, Pairs, Predictions
from streameval.core.columns import Column, concatenate
from streameval.core.config import Stream
from streameval.core.errors import Rejection
from streameval.core.metrics import Figures, Sample
from streameval.core.mistakes import Mistakes
from streameval.core.snapshot import Notice
from streameval.core.values import Kind
from streameval.judge import signals as watch
from streameval.stats import tally
from streameval.stats.box_precision import (
    COCO_RECALLS,
    VOC_2007_RECALLS,
    box_average_precisions,
    exact_average_precisions,
)
from streameval.stats.confusion import ratio
from streameval.stats.duels import tables_of_terms
from streameval.stats.evidence import among, worth
from streameval.stats.histogram import Buckets, Histograms
from streameval.stats.intervals import Bounds, Share, mean_of_shares
from streameval.stats.limbs import remainder
from streameval.stats.losses import Losses, LossMetric, losses_of_decisions
from streameval.stats.paired import mistake_terms
from streameval.stats.profile import COMPARED_RECALLS, ByClass, Evidence, Profile
from streameval.stats.ranking import Bounded, Ranking
from streameval.stats.rows import Rows
from streameval.stats.summary import PAIRS, PREDICTIONS, SeriesSummary, Summary
from streameval.stats.sums import from_fixed
from streameval.stats.tables import Tables, merged_tables
from streameval.stats.tally import Tallies
from streameval.tasks import scoring
from streameval.tasks.base import Task, figures_of_each
from streameval.tasks.class_codes import CLASS_BITS, Classes
from streameval.tasks.classes import many
from streameval.tasks.detection import exact, matching
from streameval.tasks.detection.errors import ERRORS, Errors, report_errors
from streameval.tasks.detection.layouts import box_layouts
from streameval.tasks.detection.matching import AREAS, COCO_THRESHOLDS, RECALL_DEPTHS, Matching, detail, in_parts
from streameval.tasks.detection.reading import USUAL_TYPES, BoxReader
from streameval.tasks.detection.records import DetectionConfig, ExactConfig, best_detections
from streameval.tasks.detection.units import unit_notices

_RECALLS = {"coco": COCO_RECALLS, "voc": None, "voc2007": VOC_2007_RECALLS}
_MOST_REMEMBERED = 128


class Detection(Task[DetectionConfig]):
    """A payload is an image's packed detections or objects."""

    config_type = DetectionConfig
    prediction_fields: ClassVar[dict[str, Kind]] = {"detections": "structure"}
    label_field = "objects"
    label_kind = "structure"
    reads_structures = True
    usual_types = USUAL_TYPES
    floors = (
        *("mean_average_precision", "mean_average_recall", "mean_iou", "precision", "recall", "f1"),
        *(*many.CLASS_FLOORS, "class_box_average_precision"),
    )
    signals = watch.of_boxes(watch.PRECISION, watch.RECALL, watch.MEAN_AVERAGE_PRECISION)
    overall_signals = watch.of_boxes(watch.F1)
    tallies_records_as_a_class = True
    kinds_of_mistake = ("false_positive", "false_negative")

    def __init__(self, config: DetectionConfig, classes: Classes) -> None:
        counting = {key: getattr(config, key) for key in ("iou_threshold", "max_detections", "box_units")}
        counting |= config.thresholds | {"protocol": config.protocol == "coco"}
        super().__init__(config, classes, {"score_type": config.score_type, "box_format": config.box_format}, counting)
        self._reader = BoxReader(config, classes, self.signs)
        self.layouts = box_layouts(classes)
        self._known_precisions: dict[bytes, Array] = {}
        self._known_exactly: WeakKeyDictionary[Summary, dict[int, list[Array]]] = WeakKeyDictionary()
        self._is_coco = config.protocol == "coco"
        self._thresholds = len(COCO_THRESHOLDS) if self._is_coco else 1
        self._main_iou = "0.50:0.95" if self._is_coco else f"{config.iou_threshold:.2f}"
        ious = (self._main_iou, "0.50") if self._is_coco else (self._main_iou,)
        swept = [m.MEAN_AVERAGE_PRECISION(None, iou=iou, area="all") for iou in ious]
        self.headline = [*swept, *(metric(None) for metric in (m.PRECISION, m.RECALL, m.F1, m.MEAN_IOU))]
        self.limitable.main_labels = {
            "iou": self._main_iou,
            "area": "all",
            "max_detections": str(config.max_detections),
        }

    def read_prediction(self, *values: Any) -> bytes:
        if values[0] is UNSET:
            raise Rejection("is missing", "detections", "missing_field")
        return self._reader.payload("detections", [] if values[0] is None else values[0])

    def read_label(self, value: Any) -> bytes:
        return self._reader.payload("objects", value)

    def read_columns(self, stream: Stream, *columns: Column) -> Column:
        return self._reader.payloads("objects" if stream == "labels" else "detections", columns[0])

    def summarise_predictions(self, rows: Rows, predictions: Predictions) -> Tables:
        detections, images = best_detections(predictions.payload, self.config.max_detections)
        items, scores, ones = rows.take(images), detections["score"], np.ones((1, len(images)), np.int8)
        capacities = (self.config.buckets, self.config.slice_buckets)
        by_score = items.histograms(0, scores, ones, capacities, self.config.probability)
        return {
            scoring.PREDICTED: items.count(
                self.classes.folded(detections["code"]), [self.config.flags(scores, predictions, images)]
            ),
            scoring.PREDICTED_SCORES: by_score,
        }

    def summarise_pairs(self, rows: Rows, pairs: Pairs) -> Tables:
        capacity = self.classes.capacity(self.config)
        capacities = (capacity, min(capacity, self.config.slice_buckets))

        def tables(rows: Rows, pairs: Pairs) -> Tables:
            matched = Matching(rows, pairs, self.config, self.classes)
            return matched.tables(capacities) | Errors(pairs, self.config, self.classes).tables(rows)

        return merged_tables(tables(rows.take(part), pairs.take(part)) for part in in_parts(pairs))

    def summarise_duels(self, rows: Rows, duels: Duels) -> Tables:
        ours, theirs = (np.array([*self.mistakes(pairs).sizes.values()]) for pairs in (duels, duels.of_rivals))
        return tables_of_terms(rows, mistake_terms(ours, theirs))

    def figures(self, summary: Summary, series: Array) -> Iterator[Figures]:
        return figures_of_each(self._report_any_series, summary, series)

    def report(self, summary: SeriesSummary, baseline: Profile | None) -> Iterator[Sample]:
        names = self.classes.names
        yield from (sample for sample in self._report_any_series(summary) if not sample.metric.for_slices)
        yield from many.report_each_class(self._class_counts(summary), names)
        yield from many.report_matrix(summary.counts(matching.MATRIX), names)
        yield from report_errors(summary, names)
        if (curve := self._pooled_curve(summary)) is not None:
            for recall, precision in zip(COMPARED_RECALLS[4::5], curve[4::5].tolist(), strict=True):
                yield m.PR_CURVE_PRECISION(precision, recall=f"{recall:g}")

    def profile(self, summary: SeriesSummary) -> Profile:
        profile = Profile(summary.pairs, summary.total(PREDICTIONS), pr_curve=self._pooled_curve(summary))
        profile.scores = summary.histograms(scoring.PREDICTED_SCORES).buckets()
        profile.classes = many.named_counts(summary.counts(scoring.PREDICTED), self.classes.names)
        profile.shares = scoring.decision_shares(summary, lambda one: self._class_counts(one).pooled())
        recalled = self._recalled(summary, 0)
        if len(recalled):
            value, slack = self._precisions(summary, 0, recalled).mean(axis=(0, 1)).tolist()
            # A mean over classes is as uncertain as its rarest classes make it.
            trials = (
                len(recalled) ** 2 / sum(1 / counts[0] for counts in recalled.values()) / (summary.largest_weight or 1)
            )
            profile.add_share("mean_average_precision", value, min(trials, profile.pairs), slack)
        profile.read_classes = partial(self._class_shares, summary)
        profile.read_evidence = partial(self._evidence, summary)
        return profile

    def tally(self, tallies: Tallies) -> None:
        tallies.add_classes(scoring.PREDICTED, self.classes.names)
        tallies.add_scores(scoring.PREDICTED_SCORES)
        if tallies.has(PREDICTIONS):  # the images count as a class, so that fewer detections are a drift too
            places, _, (images,) = tallies.cells(PREDICTIONS)
            tallies.add(places, tally.CLASSES.stop - 1, images)
        if tallies.has(matching.WORKING):
            places, codes, (hits, false_alarms, *_) = tallies.cells(matching.WORKING)
            tallies.add_decisions(places, hits, false_alarms, -hits, codes)
            places, details, (objects, *_) = tallies.cells(matching.RECALLED)
            tallies.add_decisions(places, 0 * objects, 0 * objects, objects * (details < detail(1)), details)
            tallies.add_class_scores(matching.boxes_table(self.config), detail(1), _over_thresholds)
        if tallies.has(ERRORS):
            places, _, counts = tallies.cells(ERRORS)
            for column, own in zip((*tally.BOX_ERRORS, tally.TYPED_OBJECTS), counts, strict=True):
                tallies.add(places, column, own)

    def losses(self, pairs: Pairs) -> list[Losses]:
        hits, false_alarms, misses, overlap = np.hstack([one.by_image() for _, one in self._matchings(pairs)])
        misfit = Losses(LossMetric(m.MEAN_IOU.name), 1 - overlap / np.maximum(hits, 1), hits)
        return [*losses_of_decisions(hits, false_alarms, misses), misfit]

    def mistakes(self, pairs: Pairs) -> Mistakes:
        by_kind = zip(self.kinds_of_mistake, self._wrong_boxes(pairs), strict=True)
        sizes = {kind: np.bincount(images, minlength=len(pairs)) for kind, (_, images) in by_kind}
        return Mistakes(sizes, lambda rows: self._describe(pairs.take(rows)))

    def notices(self, summary: SeriesSummary, least: int) -> Iterator[Notice]:
        predicted = {code % (1 << CLASS_BITS) for code in self._histograms(summary).keys.tolist()}
        yield from many.class_notices(
            self._class_counts(summary), predicted, self._reader.listed_codes, self.classes.names, least
        )
        hits, misses = (own.sum() for own in (self._class_counts(summary).tp, self._class_counts(summary).fn))
        yield from unit_notices(self.signs, self.config.box_units, hits, hits + misses, least)

    def details(self, summary: SeriesSummary) -> dict[str, Any]:
        names, histograms, recalled = self.classes.names, self._histograms(summary), self._recalled(summary, 0)
        by_class = {names[code]: self._curves(histograms.buckets(code), counts[0]) for code, counts in recalled.items()}
        objects = sum(counts[0] for counts in recalled.values())
        return {
            "curves": self._curves(histograms.between(0, detail(1)).pooled(), objects) if objects else {},
            "class_curves": by_class,
            "confusion": many.matrix_details(summary.counts(matching.MATRIX), names),
        }

    def _evidence(self, summary: SeriesSummary) -> Evidence:
        def mean_average_recall(value: float) -> Bounds:
            recalls = [
                Share(min(hits / objects / self._thresholds, 1), worth(summary, objects / together))
                for objects, *_, hits in self._recalled(summary, 0).values()
            ]
            return mean_of_shares(value, recalls)

        together = self._objects_an_image(summary)
        # A hit's overlap is at least the threshold.
        mean_iou = among(
            summary, self._class_counts(summary).tp.sum() / together, low=min(self.config.iou_threshold, 0.99)
        )
        return {"mean_average_recall": mean_average_recall, "mean_iou": mean_iou}

    def _describe(self, pairs: Pairs) -> dict[str, Column | Array]:
        both = zip(("wrongly_flagged", "missed"), self._wrong_boxes(pairs), strict=True)
        classes = {name: self.classes.listed(codes, images, len(pairs)) for name, (codes, images) in both}
        parts = [Errors(pairs.take(part), self.config, self.classes).listed() for part in in_parts(pairs)]
        return classes | {"box_errors": concatenate(parts)}

    def _wrong_boxes(self, pairs: Pairs) -> list[Array]:
        """`Matching.wrong_boxes`, for any number of images."""
        parts = [
            [np.stack((codes, images + first)) for codes, images in matched.wrong_boxes()]
            for first, matched in self._matchings(pairs)
        ]
        return [np.concatenate(own, axis=1) for own in zip(*parts, strict=True)]

    def _matchings(self, pairs: Pairs) -> Iterator[tuple[int, Matching]]:
        """Each with the row of its first image."""
        rows = Rows(one_series := np.zeros((1, len(pairs)), np.int64), pairs.sign, one_series)
        for part in in_parts(pairs):
            yield part.start, Matching(rows.take(part), pairs.take(part), self.config, self.classes)

    def _report_any_series(self, summary: SeriesSummary) -> Iterator[Sample]:
        pooled = self._class_counts(summary).pooled()
        yield m.PRECISION(pooled.precision)
        yield m.RECALL(pooled.recall)
        yield m.F1(pooled.fbeta())
        overlap = from_fixed(*summary.counts(matching.WORKING).counts[2:].sum(axis=1))
        yield m.MEAN_IOU(ratio(float(overlap), pooled.tp))
        for area in range(matching.sizes_reported(self.config)):
            yield from self._report_area(summary, area)

    def _report_area(self, summary: SeriesSummary, area: int) -> Iterator[Sample]:
        recalled, name = self._recalled(summary, area), list(AREAS)[area]
        if not recalled:
            return
        precisions = self._precisions(summary, area, recalled)
        sweeps = {self._main_iou: precisions.mean(axis=(0, 1))}
        if self._is_coco and name == "all":
            sweeps |= {"0.50": precisions[:, 0].mean(axis=0), "0.75": precisions[:, 5].mean(axis=0)}
        for iou, mean in sweeps.items():
            yield from scoring.report_bounded(m.MEAN_AVERAGE_PRECISION, Bounded(*mean.tolist()), iou=iou, area=name)
        objects, *found = np.array(list(recalled.values())).T
        deepest = self.config.max_detections
        for depth, hits in dict(zip((*RECALL_DEPTHS, deepest), found, strict=True)).items():
            if depth == deepest or (depth < deepest and self._is_coco and name == "all"):
                recall = float((hits / objects).mean()) / self._thresholds
                yield m.MEAN_AVERAGE_RECALL(recall, area=name, max_detections=str(depth))
        if name == "all":
            names = self.classes.names
            for code, value in zip(recalled, precisions[:, :, 0].mean(axis=1).tolist(), strict=True):
                yield m.CLASS_BOX_AVERAGE_PRECISION(value, **{"class": names[code]})

    def _class_shares(self, summary: SeriesSummary) -> ByClass:
        names, recalled, together = self.classes.names, self._recalled(summary, 0), self._objects_an_image(summary)
        by_class = many.class_shares(summary, self._class_counts, names, together)
        precisions = self._precisions(summary, 0, recalled).mean(axis=1).tolist() if recalled else []
        for (code, (objects, *_)), (value, slack) in zip(recalled.items(), precisions, strict=True):
            share = Share(value, worth(summary, objects / together), slack)
            by_class[names[code]][m.CLASS_BOX_AVERAGE_PRECISION.name] = share
        return by_class

    def _objects_an_image(self, summary: SeriesSummary) -> float:
        """At least 1. The boxes of an image tend to be found or missed together, so they count as one trial."""
        objects = sum(counts[0] for counts in self._recalled(summary, 0).values())
        return max(ratio(objects, summary.total(PAIRS)) or 1.0, 1.0)

    def _histograms(self, summary: SeriesSummary) -> Histograms:
        return summary.histograms(matching.boxes_table(self.config))

    @staticmethod
    def _recalled(summary: SeriesSummary, area: int) -> dict[int, list[int]]:
        """For each class that has objects of this size: how many, and the hits at each depth."""
        table = summary.counts(matching.RECALLED).between(detail(area), detail(area + 1), detail(area))
        by_class = zip(table.keys.tolist(), table.counts.T.tolist(), strict=True)
        return {code: counts for code, counts in by_class if counts[0]}

    def _precisions(self, summary: SeriesSummary, area: int, recalled: dict[int, list[int]]) -> Array:
        """Classes × IoU thresholds × (AP, its bound).

        They are most of a refresh's work, and `figures`, `report` and `profile` each ask for a whole model's.
        """
        if summary.is_whole and isinstance(self.config, ExactConfig):
            return self._exact_precisions(summary, self.config.ids_are_text)[area]
        table = self._histograms(summary).between(detail(area), detail(area + 1), detail(area))
        if not summary.is_whole:
            return self._work_out_precisions(table, recalled)
        digest = blake2b(repr(recalled).encode())
        for array in (table.keys, table.starts, table.low, table.high, table.counts):
            digest.update(array.tobytes())
        if (precisions := self._known_precisions.get(digest.digest())) is None:
            if len(self._known_precisions) >= _MOST_REMEMBERED:
                self._known_precisions.clear()
            precisions = self._known_precisions[digest.digest()] = self._work_out_precisions(table, recalled)
        return precisions

    def _exact_precisions(self, summary: SeriesSummary, ids_are_text: bool) -> list[Array]:
        """`_precisions` for every size, with bounds of 0."""
        known = self._known_exactly.setdefault(summary.summary, {})
        if summary.series not in known:
            recalls, sizes = _RECALLS[self.config.protocol], range(matching.sizes_reported(self.config))
            recalled = [self._recalled(summary, area) for area in sizes]
            found = [{code: np.zeros((self._thresholds, 2)) for code in own} for own in recalled]
            for code, by_area in exact.ranked_outcomes(summary, self.classes.names, len(sizes), ids_are_text):
                for area in (area for area in sizes if code in recalled[area]):
                    objects = recalled[area][code][0]
                    found[area][code][:, 0] = exact_average_precisions(
                        by_area[area], self._thresholds, objects, recalls
                    )
            known[summary.series] = [np.array([*own.values()]) for own in found]
        return known[summary.series]

    def _work_out_precisions(self, table: Histograms, recalled: dict[int, list[int]]) -> Array:
        recalls = _RECALLS[self.config.protocol]
        return np.array(
            [box_average_precisions(table.buckets(code), own[0], recalls) for code, own in recalled.items()]
        )

    def _class_counts(self, summary: SeriesSummary) -> many.ClassCounts:
        size = self.classes.size
        hits, false_alarms = summary.counts(matching.WORKING).dense(size)[:2]
        objects = summary.counts(matching.RECALLED).between(0, detail(1)).dense(size)[0]
        return many.ClassCounts(hits, false_alarms, remainder(objects, hits))

    def _curves(self, buckets: Buckets, objects: int) -> dict[str, dict[str, list[Any]]]:
        """The P-R curve at the first IoU threshold: 0.5 for COCO, and `iou_threshold` for VOC."""
        counts = buckets.counts[[len(buckets.counts) // 2, 0]]
        used = counts.any(axis=0)
        ranking = Ranking(Buckets(buckets.low[used], buckets.high[used], counts[:, used]))
        hits, seen = ranking.true_positives, ranking.true_positives + ranking.false_positives
        curve = {"threshold": ranking.thresholds, "recall": hits / objects, "precision": hits / seen}
        return {"pr": {name: values.tolist() for name, values in curve.items()}}

    def _pooled_curve(self, summary: SeriesSummary) -> Array | None:
        """The best precision at each recall or beyond, over all classes; 0 where that recall is never reached."""
        objects = sum(counts[0] for counts in self._recalled(summary, 0).values())
        if not objects:
            return None
        curve = self._curves(self._histograms(summary).between(0, detail(1)).pooled(), objects)["pr"]
        envelope = np.maximum.accumulate([0.0, *curve["precision"][::-1]])[::-1]
        precisions: Array = envelope[np.searchsorted(curve["recall"], COMPARED_RECALLS - 1e-12)]
        return precisions


def _over_thresholds(counts: Array) -> Array:
    """The mean false alarms and the mean hits of each bucket."""
    means: Array = counts.reshape(2, len(counts) // 2, -1).mean(axis=1)[::-1]
    return means
