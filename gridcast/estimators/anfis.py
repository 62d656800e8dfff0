"""The adaptive neuro-fuzzy inference system (Jang 1993), and the searches that train it.

A search improves a first population (member, parameter) and returns its best member, which is
never lost. `cost` takes a whole population at once.
"""

from collections.abc import Callable
from functools import reduce

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.utils import check_random_state

from gridcast.conventions import Array
from gridcast.errors import GridcastError, suggest
from gridcast.estimators.networks import StandardisedRegressor

Cost = Callable[[Array], Array]

_BLEND = 0.5
_MUTATION_RATE = 0.15
# Clerc and Kennedy's (2002) constriction, under which a swarm settles without a speed limit.
_INERTIA, _PULL = 0.7298, 1.4962

_SCATTERS = (0.5, 0.2, 0.1)
"""The search runs in rounds, each scattered about the best so far and with a fresh penalty."""
_WIDTHS = np.log([0.1, 10])
_REACH = 4
"""A rule's centre stays within this many standard deviations of the inputs' mean."""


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


def fuzzy_c_means(x: Array, clusters: int, random: np.random.RandomState) -> Array:
    """Each sample's membership (cluster, sample), with Bezdek's usual fuzzifier of 2."""
    membership = random.dirichlet(np.ones(clusters), len(x)).T
    for _ in range(200):
        weights = membership**2
        centres = weights @ x / weights.sum(axis=1, keepdims=True)
        closeness = 1 / np.maximum(cdist(centres, x, "sqeuclidean"), 1e-12)
        previous, membership = membership, closeness / closeness.sum(axis=0)
        if np.abs(membership - previous).max() < 1e-6:
            break
    return membership


def _strengths(premises: Array, x: Array) -> Array:
    """Each rule's share (..., rule, sample), from premises (..., centre|log width, rule, input)."""
    centres = np.clip(premises[..., 0, :, :], -_REACH, _REACH)
    sharpness = np.exp(-2 * np.clip(premises[..., 1, :, :], *_WIDTHS))
    logs = (sharpness * centres) @ x.T - (sharpness / 2) @ (x * x).T
    logs -= (sharpness * centres**2).sum(axis=-1, keepdims=True) / 2
    strengths = np.exp(np.maximum(logs - logs.max(axis=-2, keepdims=True), -60))
    return strengths / strengths.sum(axis=-2, keepdims=True)


class ANFISRegressor(StandardisedRegressor):
    """First-order Takagi-Sugeno rules with Gaussian memberships, started from fuzzy c-means.

    `optimiser` is "ga" (genetic algorithm) or "pso" (particle swarm). It searches the memberships'
    centres and widths. For each trial the rules' linear outputs follow by least squares, with a
    ridge penalty of `alpha` times the unexplained variance, which vanishes for a perfect fit.

    After fitting, `premises_` (centre|log width, rule, input) and `consequents_` (rule,
    intercept|inputs) are in standard units.
    """

    def __init__(
        self,
        rules: int = 3,
        optimiser: str = "ga",
        population: int = 24,
        iterations: int = 60,
        alpha: float = 3.0,
        random_state: int | None = 0,
    ) -> None:
        self.rules = rules
        self.optimiser = optimiser
        self.population = population
        self.iterations = iterations
        self.alpha = alpha
        self.random_state = random_state

    def _fit(self, x: Array, y: Array) -> None:
        self._check_counts(rules=1, population=2, iterations=0)
        if self.optimiser not in OPTIMISERS:
            hint = suggest(str(self.optimiser), OPTIMISERS)
            raise GridcastError(f"'{self.optimiser}' is not an optimiser. {hint}")
        random = check_random_state(self.random_state)
        start = self._clustered(x, y, random)
        terms = np.c_[np.ones(len(x)), x].T.copy()
        moments, size = terms * y, self.rules * len(terms)

        def solved(trials: Array, ridge: float) -> tuple[Array, Array]:
            """Each trial's consequents and its penalised squared error."""
            strengths = _strengths(trials.reshape(-1, *start.shape), x)
            design = (strengths[:, :, None] * terms).reshape(len(trials), size, -1)
            right = (strengths @ moments.T).reshape(len(trials), size)
            gram = design @ design.mT + ridge * np.eye(size)
            consequents = np.linalg.solve(gram, right[..., None])[..., 0]
            return consequents, y @ y - (consequents * right).sum(axis=1)

        def ridge_for(trial: Array) -> float:
            return max(self.alpha * solved(trial[None], 1e-6)[1][0] / len(y), 1e-6)

        def improved(best: Array, scatter: float) -> Array:
            trials = best + random.normal(0, scatter, (self.population, best.size))
            trials[0], ridge = best, ridge_for(best)
            search, steps = OPTIMISERS[self.optimiser], -(-self.iterations // len(_SCATTERS))
            return search(lambda trials: solved(trials, ridge)[1], trials, steps, random)

        best = reduce(improved, _SCATTERS, start.ravel())
        self.premises_ = best.reshape(start.shape)
        self.consequents_ = solved(best[None], ridge_for(best))[0].reshape(self.rules, -1)

    def _clustered(self, x: Array, y: Array, random: np.random.RandomState) -> Array:
        """One rule for each fuzzy cluster of the inputs and the target together."""
        weights = fuzzy_c_means(np.c_[x, y], self.rules, random) ** 2
        weights /= weights.sum(axis=1, keepdims=True)
        centres = weights @ x
        return np.array([centres, np.log(np.maximum(weights @ x**2 - centres**2, 0.01)) / 2])

    def _predict(self, x: Array) -> Array:
        outputs = self.consequents_ @ np.c_[np.ones(len(x)), x].T
        return (_strengths(self.premises_, x) * outputs).sum(axis=0)
