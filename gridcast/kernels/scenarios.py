"""Adding up the cells that each scenario puts in drought."""

import numpy as np

from gridcast.conventions import Array
from gridcast.kernels.compile import kernel

SURE, NEAREST, EDGE, EDGE_MEAN = range(4)


@kernel
def add_scenarios(
    chance: Array, order: Array, counts: Array, fold: Array, links: Array, weight: Array, out: Array
) -> None:
    """Add to `out` (zone, case, event, part, scenario), for each link of a zone and a cell.

    A cell whose `chance` (cell, case, event) is p is in drought in its driest p of the scenarios,
    which `order` (cell, fold, rank) lists. `SURE` takes the whole ones. The next is partly in
    drought: `EDGE` takes the cell's weight, `EDGE_MEAN` that part of it, and `NEAREST` all or none.
    """
    for link in range(len(weight)):
        zone, cell, area = links[0, link], links[1, link], weight[link]
        for case in range(chance.shape[1]):
            driest, count = order[cell, fold[case]], counts[fold[case]]
            for event in range(chance.shape[2]):
                reach = np.float64(chance[cell, case, event]) * count
                if not reach > 0:
                    continue
                own, whole = out[zone, case, event], min(int(reach), count)
                for rank in range(whole):
                    own[SURE, driest[rank]] += area
                if whole < count:
                    own[EDGE, driest[whole]] += area
                    own[EDGE_MEAN, driest[whole]] += area * (reach - whole)
                    own[NEAREST, driest[whole]] += area * (reach - whole > 0.5)
