import pytest

from tests.ledger.test_edits import HOUR, KEYS, fed, figures, hour_of
from tests.support.engine import T0, Driven
from tests.support.ledgers import standing


@pytest.mark.parametrize(
    ("held_up", "keys"), [(0, {"default_label": "ok"}), (1, {"default_label": "ok"}), (1, {"window_by": "prediction"})]
)
def test_a_job_that_stalls_and_then_sends_all_it_owes_loses_no_pair(keys, held_up):
    stalled, owed = Driven(**KEYS | keys), []
    for hour in range(6):
        for place, (stream, records) in enumerate(zip(("predictions", "labels"), hour_of(hour), strict=True)):
            if place == held_up and hour >= 2:
                owed += records
            else:
                stalled.send(stream, records, [one["timestamp"] for one in records])
        stalled.advance(T0 + (hour + 1) * HOUR).engine.checkpoint()
    for part in (owed[:100], owed[100:], owed):
        stalled.send(("predictions", "labels")[held_up], part, T0 + 6 * HOUR)
    prompt = fed(Driven(**KEYS | keys), range(6))
    assert figures(stalled.advance(T0 + 8 * HOUR)) == figures(prompt.advance(T0 + 8 * HOUR))
    assert stalled.page("late_records_total", stream="labels") in (0, None)


@pytest.mark.parametrize("keys", [{}, {"default_label": 0}])
def test_held_up_labels_find_each_past_use_of_their_ids(keys):
    driven, days = Driven(label_wait="1h", **keys), [T0 + day * 24 * HOUR for day in range(4)]
    for made in days:
        driven.send("predictions", [{"id": sensor, "score": 0.9} for sensor in "ab"], made).advance(made + 600)
        driven.engine.checkpoint()
    labels = [{"id": sensor, "label": 1, "timestamp": made + 60} for made in days for sensor in "ab"]
    driven.advance(days[-1] + 2 * HOUR).send("labels", labels, days[-1] + 2 * HOUR)
    assert (driven.page("window_pairs"), driven.page("precision")) == (8, 1)
    later = driven.send("predictions", [{"id": "a", "score": 0.9}], days[-1] + 2.5 * HOUR).advance(days[-1] + 9 * HOUR)
    assert later.page("window_pairs") == 8 + bool(keys)
    assert later.page("waiting_records", stream="predictions") == 0


def test_a_record_that_is_sent_again_after_its_id_was_forgotten_is_a_duplicate():
    driven = fed(Driven(**KEYS), range(6))
    before, accepted = figures(driven), driven.page("records_total", outcome="accepted")
    for stream, records in zip(("predictions", "labels"), hour_of(0), strict=True):
        driven.send(stream, records, [one["timestamp"] for one in records]).advance(T0 + 6 * HOUR + 1)
    assert figures(driven) == before
    assert driven.page("records_total", outcome="accepted") == accepted


def test_a_label_past_the_wait_by_its_own_time_still_meets_nothing():
    driven = Driven(label_wait="1h").send("predictions", [{"id": 1, "score": 0.9}]).advance(T0 + 5 * HOUR)
    label = {"id": 1, "label": 1, "timestamp": T0 + HOUR + 1}
    assert driven.send("labels", [label], T0 + 5 * HOUR).page("window_pairs") == 0
    assert driven.send("labels", [label | {"timestamp": T0 + HOUR}], T0 + 5 * HOUR).page("window_pairs") == 1


def test_a_pair_is_taken_back_as_it_was_written_after_an_earlier_label_has_come():
    driven = Driven(window_by="prediction").send("predictions", [{"id": 1, "score": 0.9}])
    for label, delay in ((1, 20), (1, 10), (0, 30)):
        driven.send("labels", [{"id": 1, "label": label, "timestamp": T0 + delay}], T0 + 30)
    assert list(standing(driven, "pairs").values()) == [1]


def test_the_duels_do_not_depend_on_the_order_of_a_label_and_its_repeat():
    def duels(label_times):
        driven = Driven(label_wait="1h")
        for model, made in (("a", T0), ("b", T0 + 1000)):
            driven.send("predictions", [{"id": 1, "score": 0.9, "model": model, "timestamp": made}], made)
        for time in label_times:
            driven.send("labels", [{"id": 1, "label": 1, "timestamp": T0 + time}], T0 + 4000)
        return standing(driven, "duels")

    assert len(duels([2000])) == 1
    assert duels([2000, 4000]) == duels([4000, 2000])
