"""Reading an index off a table of the scores at which it reaches each level."""

import numpy as np

from gridcast.conventions import Array
from gridcast.kernels.compile import kernel


@kernel
def _climb(cuts: Array, levels: Array, means: Array, spreads: Array, at: Array, out: Array) -> None:
    top = len(levels) - 1
    for case in range(len(cuts)):
        step = 0
        for node in range(len(at)):
            score = means[case] + spreads[case] * at[node]
            while step <= top and cuts[case, step] < score:
                step += 1
            if score != score or cuts[case, 0] != cuts[case, 0]:
                out[case, node] = np.nan
            elif step == 0 or step > top:
                out[case, node] = levels[min(step, top)]
            else:
                below, above = cuts[case, step - 1], cuts[case, step]
                share = (score - below) / (above - below)
                out[case, node] = levels[step - 1] + share * (levels[step] - levels[step - 1])


def index_at(cuts: Array, levels: Array, means: Array, spreads: Array, at: Array) -> Array:
    """The index (..., node) at the scores `means + spreads * at`, with `at` ascending.

    `cuts` (..., level) holds the finite, ascending scores at which the index equals `levels`.
    """
    out = np.empty((means.size, len(at)))
    table = np.ascontiguousarray(cuts, float).reshape(-1, len(levels))
    flat = (np.array(np.broadcast_to(a, means.shape), float).ravel() for a in (means, spreads))
    _climb(table, np.array(levels, float), *flat, np.array(at, float), out)  # type: ignore[call-arg]
    return out.reshape(*means.shape, len(at))
