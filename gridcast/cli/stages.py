"""The commands that run a study."""

import gc
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

Switch = Annotated[bool, Parameter(negative=())]


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Options:
    out: Path
    """The folder for the results."""
    workers: int | None = None
    """How many local processes to use. Default: one process, with a thread for each core."""
    scheduler: str | None = None
    """The address of a dask scheduler, to use its workers instead."""
    offline: Switch = False
    """Use only data that has already been fetched."""


def _run(study: str | Path, options: Options, stage: str | None = None) -> None:
    # The libraries' objects live until exit. Collecting among them only slows their import, and
    # would make each forked worker copy them.
    gc.disable()
    from gridcast.workflow.run import run

    gc.freeze()
    gc.enable()
    print(run(study, stage=stage, **asdict(options)))


def demo(*, options: Options, small: Switch = False, resolution: float | None = None) -> None:
    """Forecast drought over Pakistan from synthetic data. Needs no network or files.

    Parameters
    ----------
    small
        Use a coarse grid and a short record, to finish in seconds.
    resolution
        The grid's spacing in degrees. Default: 0.5.
    """
    from gridcast.demo.inputs import demo_study

    _run(demo_study(options.out, small, resolution), options)


def _stage_command(name: str, stage: str | None, summary: str) -> Callable[..., None]:
    def command(
        study: Annotated[str, Parameter(help="A study file, or a ready study such as pakistan.")],
        /,
        *,
        options: Options,
    ) -> None:
        _run(study, options, stage)

    command.__name__, command.__doc__ = name, summary
    return command


def review(
    study: Annotated[
        str | None, Parameter(help="A study, to bring the index up to date first.")
    ] = None,
    /,
    *,
    options: Options,
) -> None:
    """Set the archived forecasts in a folder beside what happened."""
    from gridcast.workflow.run import review

    print(review(study=study, **asdict(options)))


COMMANDS: tuple[Callable[..., None], ...] = (
    demo,
    _stage_command("run", None, "Run a whole study: index, hindcast, forecast and bulletin."),
    _stage_command("index", "index", "Compute the drought index and the history of affected area."),
    _stage_command("hindcast", "hindcast", "Forecast past years, and score the forecasts."),
    _stage_command("forecast", "forecast", "Forecast the coming seasons, reusing model.nc."),
    _stage_command("bulletin", "bulletin", "Draw the maps and the bulletin from stored results."),
    review,
)
