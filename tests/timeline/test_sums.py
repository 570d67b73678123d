import numpy as np

from streameval.stats.counts import Counts
from streameval.stats.summary import PAIRS, SeriesName, Summary
from streameval.store.files import MemoryFiles
from streameval.timeline.parts import Part
from streameval.timeline.view import Layer, Sums

NAME = SeriesName("model")


def part(step, pairs):
    tables = {PAIRS: Counts(np.zeros(1, int), np.array([[pairs]]))}
    return Part.of(MemoryFiles(), Summary(tables, (NAME,), np.zeros(1, int), np.array([[step, step + 1.0]])))


def test_a_moving_total_follows_late_rows_whether_or_not_their_group_had_settled():
    rng, sums, blocks, by_step = np.random.default_rng(0), Sums(), {}, np.zeros(300, int)
    for now in range(300):
        for step in [now, *rng.integers(now + 1, size=int(rng.random() < 0.1)).tolist()]:
            blocks.setdefault((step // 5 * 5, step // 5 * 5 + 5), []).append(part(step, pairs := rng.integers(1, 99)))
            by_step[step] += pairs
        start = max(now - 150, 0)
        assert sums.total(Layer(blocks), [(start, np.inf)]).named(NAME).pairs == by_step[start:].sum()


def test_a_refresh_reads_only_the_new_part(monkeypatch):
    sums, blocks = Sums(), {(step, step + 1): [part(step, 1)] for step in range(40)}
    sums.total(Layer(blocks), [(0, np.inf)])
    read, summary = [], Part.summary
    monkeypatch.setattr(Part, "summary", lambda one: read.append(one) or summary(one))
    blocks[39, 40].append(new := part(39, 1))
    assert sums.total(Layer(blocks), [(0, np.inf)]).named(NAME).pairs == 41
    assert read == [new]
