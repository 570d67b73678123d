"""The book of findings, and the limits that write in it."""

import msgspec
import numpy as np

from streameval.core.alerts_config import Limit
from streameval.core.findings import Finding
from streameval.core.times import TICK
from streameval.judge.book import Book, Case, Subject
from streameval.judge.limits import Look, judge_limit
from streameval.stats.intervals import Mean, Share
from streameval.stats.summary import SeriesName
from streameval.store import formats
from tests.judge.tallies import spans_in

A, B = Subject("quality", "a"), Subject("quality", "b", "site", "x")
MODEL, SLICE = SeriesName("v1"), SeriesName("v1", "site", "x")
LOW, UNSURE, HIGH = Share(0.5, 1000), Share(0.5, 3), Share(0.9, 1000)


def case(subject, start, end=None):
    return Case(subject, Finding(kind="drop", metric="f1", start=start * TICK, end=end and end * TICK, summary=""))


def test_only_a_subjects_last_case_can_be_open():
    book = Book([case(A, 1, 2), case(B, 3, 4), case(A, 5, 6), case(A, 7)])
    assert (book.open_case(A), book.open_case(B), book.open_cases()) == (case(A, 7), None, [case(A, 7)])
    assert [book.closed_at(one) for one in (A, B, Subject("other"))] == [6, 4, None]


def test_a_finding_closes_once_and_never_before_its_start():
    book = Book([case(B, 5), case(A, 6)])
    book.close_all(lambda subject: subject.slice == "x", 3 * TICK)
    book.close(B, 9 * TICK)
    assert spans_in(book) == [(5, 5), (6, None)]


def test_only_findings_that_closed_earlier_are_forgotten():
    book = Book([case(B, 1, 3), case(A, 2, 4), case(A, 5)])
    book.forget(4 * TICK)
    assert (spans_in(book), book.closed_at(B)) == ([(2, 4), (5, None)], None)


def test_a_case_is_open_from_its_start_up_to_its_end():
    assert case(A, 1, 3).is_open_at(np.arange(4)).tolist() == [False, True, True, False]


def test_a_subject_is_stored_as_four_strings():
    assert msgspec.json.decode(msgspec.json.encode(msgspec.convert(case(B, 1), formats.Case, from_attributes=True)))[
        "topic"
    ] == ["quality", "b", "site", "x"]


def look(book, tick, short, long, series=MODEL):
    looks = [Look("5m", TICK, short), Look("1h", 12 * TICK, long)]
    judge_limit(book, Limit("recall", None, 0.7, True), series, None, looks, tick * TICK, lambda length: 0)
    return book


def test_a_floor_pages_in_the_shortest_window_that_proves_it():
    assert look(Book([]), 1, UNSURE, UNSURE).cases == []
    finding = look(Book([]), 1, UNSURE, LOW).cases[0].finding
    assert (finding.kind, finding.model, finding.metric, finding.before, finding.now) == (
        "past_limit",
        "v1",
        "recall",
        0.7,
        0.5,
    )
    assert finding.summary == "Recall of v1 is 0.5 over 1h, under its floor of 0.7"


def test_a_long_window_that_still_holds_a_mended_fault_does_not_page_again():
    book = Book([])
    for tick, short, long in ((1, LOW, LOW), (2, UNSURE, UNSURE), (3, HIGH, LOW), (14, HIGH, LOW), (15, HIGH, LOW)):
        look(book, tick, short, long)
    assert spans_in(book) == [(1, 3), (15, None)]


def test_a_slice_is_reported_only_while_its_model_meets_the_limit():
    finding = look(Book([]), 1, LOW, LOW, SLICE).cases[0].finding
    assert (finding.kind, finding.slice_by, finding.slice) == ("slice_drop", "site", "x")
    assert len(look(look(Book([]), 1, LOW, LOW), 1, LOW, LOW, SLICE).cases) == 1


def test_a_ceiling_pages_above_it():
    book, limit = Book([]), Limit("mean_absolute_error", None, 2, False)
    for tick, error in enumerate((1, 3, 1), 1):
        looks = [Look("5m", TICK, Mean(error, 1, 1000))]
        judge_limit(book, limit, MODEL, None, looks, tick * TICK, lambda length: 0)
    assert spans_in(book) == [(2, 3)]
