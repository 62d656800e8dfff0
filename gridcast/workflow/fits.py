"""Fitting folds and tiles in parallel, and keeping each result on disk."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from gridcast.folds import Fold
from gridcast.forecast.cases import Cases
from gridcast.forecast.fitting import fit_shared
from gridcast.forecast.frame import Arrays
from gridcast.forecast.problem import Problem
from gridcast.forecast.settings import Settings
from gridcast.forecast.target import Run
from gridcast.grid.tasks import task
from gridcast.workflow.parallel import compute_all
from gridcast.workflow.problems import Posed, cases_digest, load_cases, load_problem
from gridcast.workflow.store import code_digest, digest, keep_only, kept, load

TileWork = Callable[[Problem, Cases, list[Fold], list[Arrays], Settings], Arrays]


@dataclass(frozen=True)
class Plan:
    """The folds of one season and lead, on its record up to the year `until`."""

    posed: Posed
    until: int
    folds: list[Fold]


@dataclass(frozen=True)
class Fitted:
    shared: list[Path]
    """A file for each fold."""
    tiles: list[Path]


# Files are named by their content, so what a worker has read once can never be stale.
_problem = lru_cache(maxsize=4)(load_problem)


@lru_cache(maxsize=4)
def _shared_fits(*paths: Path) -> list[Arrays]:
    return [load(path) for path in paths]


def _fit_fold(
    problem: tuple[Path, int], fold: Fold, settings: Settings, key: str, folder: Path
) -> Path:
    return kept(folder, digest(key, fold), lambda: fit_shared(_problem(*problem), fold, settings))


def _fit_tile(
    work: TileWork,
    problem: tuple[Path, int],
    path: Path,
    folds: list[Fold],
    shared: list[Path],
    settings: Settings,
) -> Path:
    cases = load_cases(path, problem[1])
    return kept(
        shared[0].parent,
        digest([fit.name for fit in shared], cases_digest(cases)),
        lambda: work(_problem(*problem), cases, folds, _shared_fits(*shared), settings),
    )


def fit_all(
    plans: Mapping[Run, Plan], work: TileWork, settings: Settings, folder: Path, label: str
) -> dict[Run, Fitted]:
    """Fit what each fold shares, then call `work` on each tile, unless `folder` has the result."""
    tasks = []
    for plan in plans.values():
        problem = plan.posed.problem, plan.until
        key = digest(code_digest(), load_problem(*problem).arrays, settings)
        shared = [task(_fit_fold, problem, fold, settings, key, folder) for fold in plan.folds]
        paths = [path for _, path in plan.posed.tiles]
        tasks += shared + [
            task(_fit_tile, work, problem, p, plan.folds, shared, settings) for p in paths
        ]
    files = compute_all(tasks, label)
    keep_only(folder, files)
    _problem.cache_clear()
    _shared_fits.cache_clear()
    rest = iter(files)
    return {
        run: Fitted([next(rest) for _ in plan.folds], [next(rest) for _ in plan.posed.tiles])
        for run, plan in plans.items()
    }
