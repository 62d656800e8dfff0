"""Population searches. Each improves a first population (member, parameter) and returns the best.

`cost` takes a whole population at once. The best member is never lost.
"""

from collections.abc import Callable

import numpy as np

from gridcast.conventions import Array

Cost = Callable[[Array], Array]

_BLEND = 0.5
_MUTATION_RATE = 0.15
# Clerc and Kennedy's (2002) constriction, under which a swarm settles without a speed limit.
_INERTIA, _PULL = 0.7298, 1.4962


def genetic_algorithm(
    cost: Cost, population: Array, iterations: int, random: np.random.RandomState
) -> Array:
    """Parents by tournament, blend crossover, shrinking mutations, and survival of the fittest."""
    size, costs = len(population), cost(population)
    for step in np.geomspace(0.5, 0.02, iterations):
        rivals = random.randint(size, size=(2, 2, size))
        mothers, fathers = population[np.where(costs[rivals[0]] < costs[rivals[1]], *rivals)]
        children = mothers + random.uniform(-_BLEND, 1 + _BLEND, mothers.shape) * (
            fathers - mothers
        )
        mutated = random.random_sample(children.shape) < _MUTATION_RATE
        children += mutated * random.normal(0, step, children.shape)
        population, costs = np.vstack([population, children]), np.r_[costs, cost(children)]
        fittest = np.argsort(costs, kind="stable")[:size]
        population, costs = population[fittest], costs[fittest]
    return population[costs.argmin()]


def particle_swarm(
    cost: Cost, population: Array, iterations: int, random: np.random.RandomState
) -> Array:
    """Particles are drawn to their own and the swarm's best place (Kennedy and Eberhart 1995)."""
    place, speed = population, np.zeros_like(population)
    best, costs = population.copy(), cost(population)
    for _ in range(iterations):
        own, shared = _PULL * random.random_sample((2, *place.shape))
        speed = _INERTIA * speed + own * (best - place) + shared * (best[costs.argmin()] - place)
        place = place + speed
        better = (found := cost(place)) < costs
        best[better], costs[better] = place[better], found[better]
    return best[costs.argmin()]


OPTIMISERS = {"ga": genetic_algorithm, "pso": particle_swarm}
