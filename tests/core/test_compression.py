"""The POD of wide fields, against the singular value decomposition."""

import numpy as np
import pytest

from surrogate.encoding.compression import compress
from surrogate.encoding.snapshots import SnapshotMatrix


@pytest.mark.parametrize("rank", [20, 200], ids=["sketched", "beyond the sketch"])
def test_many_snapshots_keep_their_rank_and_their_singular_values(rank):
    rng = np.random.default_rng(0)
    y = 3 + rng.normal(size=(300, rank)) * np.geomspace(1, 1e-4, rank) @ rng.random((rank, 500))
    pod = compress(SnapshotMatrix.of(y), np.full(300, 1 / 300), np.ones_like)
    sizes = np.linalg.svd(y - y.mean(axis=0), compute_uv=False)[:rank]
    np.testing.assert_allclose(np.linalg.norm(pod.coordinates, axis=0), sizes, rtol=1e-5)
    np.testing.assert_allclose(pod.affine[0] + pod.coordinates @ pod.affine[1:], y, atol=1e-7)
