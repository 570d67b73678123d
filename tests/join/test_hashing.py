import numpy as np
import pyarrow as pa
import pytest

from streameval.join.hashing import hash_ids


@pytest.mark.parametrize("length", [0, 1, 7, 8, 9, 16, 36])
def test_an_ids_hash_does_not_depend_on_the_lengths_of_its_neighbours(length):
    rng = np.random.default_rng(length)
    ids = pa.array([rng.bytes(size) for size in (3, length, length, length, 50)])
    assert hash_ids(ids[1:4]).tolist() == hash_ids(ids)[1:4].tolist()
