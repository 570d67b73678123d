import pyarrow as pa

from streameval.core.counters import Counters
from streameval.core.times import MINUTE
from streameval.join.mismatch import RecentIds


def test_ids_are_compared_once_stream_time_has_caught_up_with_the_labels():
    ids, counters = RecentIds(), Counters()
    for stream, id_ in (("predictions", "a1"), ("labels", "A1")):
        ids.add(stream, pa.array([id_]))
        counters.count_read(stream, 100, 0)
    counters.waiting["labels"] = 50
    assert not [*ids.notices(counters, 100, labels_lead=MINUTE)]
    (notice,) = ids.notices(counters, 100, labels_lead=0)
    assert "differ in capitals" in notice.text
