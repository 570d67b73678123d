"""Reading a timeline. A step belongs to the span in which it ends, so spans that meet share no step and miss none."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property, partial
from itertools import chain, groupby
from typing import NamedTuple
from weakref import WeakValueDictionary

import numpy as np

from streameval.core.arrays import Array
from streameval.core.times import NEVER, Micros
from streameval.stats.summary import ALL_TIME, SeriesName, Summary
from streameval.timeline.baseline import Span
from streameval.timeline.parts import Part

FEATURES, SPREADS, TALLIES, DELAYS = "features", "spreads", "tallies", "delays"
"""Four of the layers. The others are those of `counts_layer`."""

_BLOCKS_A_GROUP = 8
_BUSY_BLOCKS = 2
_TOTALS_TO_SETTLE = 20
_MERGED_AT_ONCE_BYTES = 8 << 20

Key = tuple[int, float, float]


class Piece(NamedTuple):
    """The steps of a part that end after `start` and by `stop`."""

    block: Span
    part: Part
    start: Micros
    stop: Micros

    @property
    def key(self) -> Key:
        """The same for the same rows."""
        return self.part.serial, self.start, self.stop

    @property
    def is_whole(self) -> bool:
        return (self.start, self.stop) == ALL_TIME

    def of(self, summary: Summary) -> Summary:
        stops = summary.spans[:, 1]
        return summary if self.is_whole else summary.only((stops > self.start) & (stops <= self.stop))


class Layer:
    def __init__(self, blocks: Mapping[Span, list[Part]]) -> None:
        self._total = [Piece(ALL_TIME, part, *ALL_TIME) for part in blocks.get(ALL_TIME, ())]
        self._parts = [(block, part) for block, parts in blocks.items() if block != ALL_TIME for part in parts]

    def beside(self, other: "Layer") -> "Layer":
        """Both as one, for layers whose rows add up."""
        if not (other._total or other._parts):
            return self
        both = Layer({})
        both._total, both._parts = self._total + other._total, self._parts + other._parts
        return both

    @cached_property
    def _stops(self) -> Array:
        return np.array([(part.first_stop, part.last_stop) for _, part in self._parts]).reshape(-1, 2).T

    def pieces(self, start: Micros, stop: Micros) -> list[Piece]:
        if (start, stop) == ALL_TIME:
            return self._total
        firsts, lasts = self._stops
        pieces = []
        for at in np.flatnonzero((lasts > start) & (firsts <= stop)).tolist():
            block, part = self._parts[at]
            after = NEVER if start < part.first_stop else start // part.step * part.step
            up_to = np.inf if part.last_stop <= stop else stop // part.step * part.step
            if after < up_to:
                pieces.append(Piece(block, part, after, up_to))
        return pieces

    def steps(self, start: Micros, stop: Micros) -> list[Summary]:
        return [piece.of(piece.part.summary()) for piece in self.pieces(start, stop)]

    @cached_property
    def first_start(self) -> Micros:
        return min((part.first_stop - part.step for _, part in self._parts), default=np.inf)

    def next_stop(self, after: Micros) -> Micros:
        """No step ends between that time and this."""
        firsts, lasts = self._stops
        return float(np.maximum(firsts[lasts > after], after).min(initial=np.inf))

    def last_stop(self, up_to: Micros) -> Micros:
        """No step ends between this and that time."""
        firsts, lasts = self._stops
        return float(np.minimum(lasts[firsts <= up_to], up_to).max(initial=NEVER))


_EMPTY = Layer({})


class View(NamedTuple):
    layers: dict[str, Layer]

    def layer(self, name: str) -> Layer:
        return self.layers.get(name, _EMPTY)


class Sums:
    """The totals of some series over spans that move. It remembers its last merges, so little is merged again."""

    def __init__(self, is_wanted: Callable[[SeriesName], bool] | None = None, has_histograms: bool = True) -> None:
        self._is_wanted, self._has_histograms = is_wanted, has_histograms
        self._known: WeakValueDictionary[object, Summary] = WeakValueDictionary()
        self._in_use: list[Summary] = []
        """What went into the last total, which keeps it known."""
        self._groups: dict[Span, tuple[object, int]] = {}
        """What each group of blocks held in the last total, and for how many totals it had not changed."""

    def sibling(self) -> "Sums":
        """For other spans, read by the same thread. What both need is merged and kept once."""
        sibling = Sums(self._is_wanted, self._has_histograms)
        sibling._known = self._known
        return sibling

    def total(self, layer: Layer, spans: Iterable[Span]) -> Summary:
        """The same object for as long as the spans hold the same rows."""
        return self.of_pieces([piece for span in spans for piece in layer.pieces(*span)])

    def of_pieces(self, pieces: list[Piece]) -> Summary:
        key = ("all", *(piece.key for piece in pieces))
        if self._in_use and self._known.get(key) is self._in_use[-1]:
            return self._in_use[-1]
        earlier, self._in_use = self._in_use, []
        blocks: dict[Span, list[Piece]] = {}
        for piece in sorted(pieces, key=lambda piece: piece.block):
            blocks.setdefault(piece.block, []).append(piece)
        busy = {*[*blocks][-_BUSY_BLOCKS:], *(piece.block for piece in pieces if not piece.is_whole)}
        quiet = sorted(blocks.keys() - busy, key=lambda block: (_group(block), block))
        groups = self._of_groups({name: [blocks[one] for one in group] for name, group in groupby(quiet, _group)})
        whole = [self._of_block([one for one in blocks[block] if one.is_whole]) for block in sorted(busy)]
        cut = [self._of_cut(piece) for piece in pieces if not piece.is_whole]
        settled = self._merged([*groups, *whole[:-1], *cut])  # most refreshes change only the last block
        total = self._known[key] = self._merged([settled, *whole[-1:]])
        self._in_use.append(total)
        del earlier  # only now, so that what is still needed was found
        return total

    def _of_groups(self, groups: dict[Span, list[list[Piece]]]) -> list[Summary]:
        """The totals of blocks would be most of the memory, so only a group that has changed lately keeps them."""
        earlier, self._groups, totals = self._groups, {}, []
        for name, blocks in groups.items():
            key = ("group", *(piece.key for piece in chain(*blocks)))
            last_key, unchanged = earlier.get(name, (None, 0) if earlier else (key, _TOTALS_TO_SETTLE))
            self._groups[name] = key, (unchanged := unchanged + 1 if key == last_key else 0)
            is_settled = unchanged >= _TOTALS_TO_SETTLE
            parts = (self._wanted(one.part) for one in chain(*blocks)) if is_settled else [*map(self._of_block, blocks)]
            totals.append(self._remembered(key, partial(_total, parts)))
        return totals

    def _of_block(self, pieces: list[Piece]) -> Summary:
        """Parts that are still in memory come last, and a checkpoint will replace them, so the rest have a sum too."""
        written = sum(piece.part.is_written for piece in pieces)
        serials = tuple(piece.part.serial for piece in pieces)
        total, done = Summary(), 0
        for stop in sorted({written, len(pieces)} - {0}):
            for at in range(stop, done, -1):
                if (known := self._known.get(serials[:at])) is not None:
                    total, done = known, at
                    break
            if done < stop:
                total = _total(chain([total], (self._wanted(piece.part) for piece in pieces[done:stop])))
            self._known[serials[:stop]], done = total, stop
            self._in_use.append(total)
        return total

    def _of_cut(self, piece: Piece) -> Summary:
        # The next span will cut the same part a little further on.
        rows = self._remembered(piece.part.serial, lambda: self._wanted(piece.part))
        return self._remembered(("cut", piece.key), lambda: Summary.total([piece.of(rows)]))

    def _wanted(self, part: Part) -> Summary:
        summary = part.summary() if self._has_histograms else part.summary().without_histograms()
        return summary.of_series(self._is_wanted) if self._is_wanted else summary

    def _merged(self, parts: Sequence[Summary]) -> Summary:
        parts = [part for part in parts if len(part)]
        return parts[0] if len(parts) == 1 else self._remembered(tuple(parts), lambda: _total(parts))

    def _remembered(self, key: object, work_out: Callable[[], Summary]) -> Summary:
        if (found := self._known.get(key)) is None:
            found = self._known[key] = work_out()
        self._in_use.append(found)
        return found


def _total(parts: Iterable[Summary]) -> Summary:
    """A few at a time, since a merge takes several times the memory of its parts."""
    held: list[Summary] = []
    for part in parts:
        if len(held) > 1 and sum(one.nbytes for one in held[1:]) > _MERGED_AT_ONCE_BYTES:
            held = [Summary.total(held)]
        held.append(part)
    return Summary.total(held)


def _group(block: Span) -> tuple[float, float]:
    start, stop = block
    return stop - start, start // (_BLOCKS_A_GROUP * (stop - start))


def counts_layer(edits: int) -> str:
    """An edit that changes what is counted begins a new layer, and the older ones stay for history."""
    return f"counts {edits}"
