"""Connected regions by SciPy's graphs, and the lower envelope of parabolas by bisection."""

from __future__ import annotations

import numpy as np


def region_roots(
    mask: np.ndarray, distances: np.ndarray | None, roots: np.ndarray, runs: bool
) -> None:
    """For each true element the first of its region, and for the others -1.

    Elements touch if they are one of `distances` apart, or with `runs` if they are adjacent.
    """
    from scipy.sparse import coo_array, csgraph

    edges = [np.empty((2, 0), int)]
    for distance in [1] * runs + ([] if distances is None else distances.tolist()):
        earlier = np.flatnonzero(mask[distance:] & mask[:-distance])
        edges.append(np.stack([earlier, earlier + distance]))
    ends = np.hstack(edges).astype(roots.dtype)
    graph = coo_array((np.ones(ends.shape[1]), tuple(ends)), (mask.size, mask.size))
    _, regions = csgraph.connected_components(graph, directed=False)
    roots[...] = np.where(mask, np.unique(regions, return_index=True)[1][regions], -1)


def lower_envelope(heights: np.ndarray, places: np.ndarray, spacing: float) -> None:
    """In each row, for each `i`, the first `j` with the least `heights[j] + ((j-i) * spacing)²`.

    That never falls as `i` grows, so two known places bound the one midway between them.
    """
    length = heights.shape[-1]
    rows = heights.reshape(-1, length)
    known = np.zeros((len(rows), length + 2), int)  # with a bound before each row, and one after
    known[:, -1] = length - 1
    for stride in 1 << np.arange(length.bit_length())[::-1]:
        middles = np.arange(stride, length + 1, 2 * stride)
        firsts = known[:, middles - stride].ravel()
        counts = known[:, np.minimum(middles + stride, length + 1)].ravel() - firsts + 1
        starts, owners = counts.cumsum() - counts, np.arange(counts.size).repeat(counts)
        row, middle = np.divmod(owners, middles.size)
        tried = np.arange(owners.size) + (firsts - starts)[owners]
        sums = rows[row, tried] + ((tried + 1 - middles[middle]) * spacing) ** 2
        tried[sums > np.minimum.reduceat(sums, starts)[owners]] = length
        known[:, middles] = np.minimum.reduceat(tried, starts).reshape(len(rows), -1)
    places[...] = known[:, 1:-1].reshape(places.shape)
