import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from penex.runs import cache

FEATURES = np.arange(1, 121, dtype=np.float32).reshape(20, 2, 3)


@settings(max_examples=60, derandomize=True, database=None, deadline=None)
@given(st.sets(st.integers(0, 19), min_size=1), st.integers(1, 7), st.floats(0, 0.999))
def test_features_that_were_cut_short_are_carried_on(tmp_path_factory, rows, size, share):
    path, rows, asked = tmp_path_factory.mktemp("c") / "f.npy", np.array(sorted(rows)), []
    cache.write_array(path, rows, size, FEATURES.__getitem__)
    whole = path.read_bytes()
    path.write_bytes(cut := whole[: int(share * len(whole))])
    assert not cache.is_whole(path)

    cache.write_array(path, rows, size, lambda part: asked.extend(part) or FEATURES[part])
    assert path.read_bytes() == whole
    np.testing.assert_array_equal(cache.read_features(path)[rows], FEATURES[rows])
    lost = (rows + 1) * FEATURES[0].nbytes + 128 > len(cut)  # after the header
    assert len(asked) < lost.sum() + size
