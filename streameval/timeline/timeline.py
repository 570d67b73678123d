"""Blocks of sums in tiers. Recent blocks are short, and merge into longer ones as they age.

A layer is one kind of sums: the counts under one set of settings, the features, the spreads of vector features,
the judge's tallies, or the delays of labels.
"""

import weakref
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
from sortedcontainers import SortedDict

from streameval.core.arrays import pieces
from streameval.core.compaction import mergeable_tail
from streameval.core.times import HOUR, NEVER, Micros
from streameval.stats.summary import ALL_TIME, Summary, distinct_spans
from streameval.store import formats
from streameval.store.files import Files
from streameval.timeline.baseline import Span
from streameval.timeline.parts import Part, coarsened
from streameval.timeline.tiers import BLOCK_OF, Grid, Tiers
from streameval.timeline.view import DELAYS, SPREADS, TALLIES, Layer, View

_MOST_PARTS = 6
_MOST_MERGED_BYTES = 16 << 20
_MOST_AGED_BYTES = 4 << 20


class Timeline:
    def __init__(self, tiers: Tiers, files: Files, stored: formats.Timeline) -> None:
        files.restore([part.file for part in stored.parts])
        self._tiers, self._files = tiers, files
        self._panes, self._next_file = stored.panes, stored.next_file
        self._layers: defaultdict[str, SortedDict[Span, list[Part]]] = defaultdict(SortedDict)
        self._views: dict[str, Layer] = {}
        self._retired: list[tuple[weakref.ref[Part], formats.File]] = []
        for one in stored.parts:
            self._layers[one.layer].setdefault(one.block, []).append(Part(files, one.step, one.stops, one.file))
        self.now, self._starts = NEVER, tiers.starts(NEVER, NEVER)
        self._spread_starts = tiers.spread_starts(NEVER, NEVER)
        self.grid = self._grid()
        for layer in list(self._layers):
            self._keep_total(layer)

    def add(self, layer: str, summary: Summary) -> None:
        if len(summary):
            if self._has_total(layer):
                self._append(layer, ALL_TIME, Summary.total([summary]))
            self._add_steps(layer, summary)

    def advance(self, now: Micros, unjudged_since: Micros) -> None:
        """Moves each block that has aged into the next tier, and drops those that are past the last."""
        self.now = max(self.now, now)
        starts = self._starts_at(now, unjudged_since)
        of_spreads = tuple(map(max, self._spread_starts, self._tiers.spread_starts(self.now, unjudged_since)))
        if (starts, of_spreads) == (self._starts, self._spread_starts):
            return
        self._starts, self._spread_starts = starts, of_spreads
        self.grid = self._grid()
        for layer in self._layers:
            for parts, steps in self._aged(layer):
                summaries = [part.summary() for part in parts]
                self._add_steps(layer, Summary.in_steps(summaries, steps))

    def grid_at(self, now: Micros, unjudged_since: Micros) -> Grid:
        """As it would be after that `advance`."""
        return replace(self.grid, starts=np.array(self._starts_at(now, unjudged_since)))

    def _starts_at(self, now: Micros, unjudged_since: Micros) -> tuple[Micros, ...]:
        return tuple(map(max, self._starts, self._tiers.starts(max(self.now, now), unjudged_since)))

    def _aged(self, layer: str) -> Iterator[tuple[list[Part], list[Span]]]:
        """Takes out the blocks that are too old for their tier. Gives a few parts at a time, with their new steps."""
        timed = {block: parts for block, parts in self._layers[layer].items() if block != ALL_TIME}
        firsts = np.array([(start, start + parts[0].step) for (start, _), parts in timed.items()]).reshape(-1, 2)
        blocks, steps = list(timed), self._grid_of(layer).widened(firsts)
        aged = np.flatnonzero((steps != firsts).any(axis=1)).tolist()
        taken = [(part, tuple(steps[at].tolist())) for at in aged for part in self._take(layer, blocks[at])]
        taken = [(part, step) for part, step in taken if step != ALL_TIME]
        for some in pieces(np.array([part.size for part, _ in taken], int), _MOST_AGED_BYTES) if taken else ():
            yield [part for part, _ in taken[some]], [step for _, step in taken[some]]

    def move(self, source: str, target: str, kept: Callable[[Summary], Summary]) -> None:
        """Empties one layer, and adds some of its rows to another, or to itself."""
        taken = {block: self._take(source, block) for block in list(self._layers[source])}
        for part in (part for block, parts in taken.items() if block != ALL_TIME for part in parts):
            self.add(target, kept(part.summary()))

    def view(self) -> View:
        """It never changes, and keeps its files on disk for as long as it is held."""
        for name in self._layers.keys() - self._views.keys():
            self._views[name] = Layer(self._layers[name])
        return View(dict(self._views))

    def stored(self) -> formats.Timeline:
        """Writes the new parts, for a commit to name."""
        parts = [one for layer in self._layers for one in self._written(layer)]
        retired, self._retired = self._retired, []
        for part, file in retired:
            if part() is None:
                self._files.discard(file)
            else:
                self._retired.append((part, file))
        return formats.Timeline(parts, self._next_file, self._panes)

    def _grid(self) -> Grid:
        steps, starts = np.array(list(self._tiers.kept)), np.array(self._starts)
        return Grid(steps, starts, self._panes, self._tiers.has_total, self._spread_starts)

    def _grid_of(self, layer: str) -> Grid:
        if layer == SPREADS:
            return self.grid.for_spreads()
        return self.grid.for_delays() if layer == DELAYS else self.grid

    def _has_total(self, layer: str) -> bool:
        return self._tiers.has_total and layer not in (TALLIES, DELAYS)

    def _keep_total(self, layer: str) -> None:
        """For a window `all` that has been added or removed."""
        blocks = self._layers[layer]
        if ALL_TIME in blocks and not self._has_total(layer):
            self._take(layer, ALL_TIME)
        elif ALL_TIME not in blocks and self._has_total(layer):
            for part in [part for parts in blocks.values() for part in parts]:
                self._append(layer, ALL_TIME, Summary.total([part.summary()]))

    def _add_steps(self, layer: str, summary: Summary) -> None:
        steps, places = distinct_spans(summary.spans)
        steps = self._grid_of(layer).widened(steps)
        is_kept = (steps[:, 0] > NEVER)[places]
        summary = summary.only(is_kept).respanned(steps[places[is_kept]])
        if not len(summary):
            return
        steps, places = distinct_spans(summary.spans)
        blocks, block_of = distinct_spans(np.array([_block_of(*step) for step in steps.tolist()]))
        for at, (start, stop) in enumerate(blocks.tolist()):
            own = summary.only(block_of[places] == at)
            first, last = own.spans[-1]
            is_coarse = last - first >= HOUR and last < self.now - self._tiers.exact_for
            self._append(layer, (start, stop), coarsened(own) if is_coarse else own)

    def _append(self, layer: str, block: Span, summary: Summary) -> None:
        parts = self._layers[layer].setdefault(block, [])
        parts.append(Part.of(self._files, summary))
        self._views.pop(layer, None)
        if len(parts) > _MOST_PARTS:
            self._merge_last(parts, mergeable_tail([part.size for part in parts], _MOST_MERGED_BYTES))

    def _merge_last(self, parts: list[Part], count: int) -> None:
        if count > 1:
            merged = Part.of(self._files, Summary.merge([part.summary() for part in parts[-count:]]))
            self._retire(parts[-count:])
            parts[-count:] = [merged]

    def _take(self, layer: str, block: Span) -> list[Part]:
        self._views.pop(layer, None)
        self._retire(parts := self._layers[layer].pop(block))
        return parts

    def _retire(self, parts: list[Part]) -> None:
        self._retired += [(weakref.ref(part), part.content) for part in parts if isinstance(part.content, formats.File)]

    def _written(self, layer: str) -> Iterator[formats.Part]:
        for block, parts in self._layers[layer].items():
            if (unwritten := sum(isinstance(part.content, Summary) for part in parts)) > 1:
                self._merge_last(parts, unwritten)
                self._views.pop(layer, None)
            for part in parts:
                self._next_file += isinstance(part.content, Summary)
                file = part.written(f"{self._next_file}.sums")
                yield formats.Part(layer, block, part.step, (part.first_stop, part.last_stop), file)


def _block_of(start: Micros, stop: Micros) -> Span:
    """A step that is none of the tiers', such as an earlier release's pane, is a block of its own."""
    length = BLOCK_OF.get(stop - start)
    if length is None or start % (stop - start):
        return start, stop
    return start // length * length, (start // length + 1) * length
