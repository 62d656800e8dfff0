"""The command that forecasts stations and basins."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from gridcast.errors import GridcastError

Several = Parameter(consume_multiple=True, negative=())
Words = Annotated[list[str] | None, Several]


def series(
    file: str,
    /,
    *,
    out: Path,
    index: str | None = None,
    scale: Annotated[list[int] | None, Several] = None,
    test_from: int | None = None,
    preset: str | None = None,
    models: Words = None,
    horizon: int | None = None,
    lags: Words = None,
    season: Words = None,
    years: Annotated[tuple[int, int] | None, Parameter(negative=())] = None,
    place: Words = None,
    variable: str | None = None,
    units: str | None = None,
    sheet: str | None = None,
    date_order: str | None = None,
    missing: float | None = None,
    confirmed: Words = None,
    columns: Words = None,
    trace: float | None = None,
    temperature: str | None = None,
    tmin: str | None = None,
    tmax: str | None = None,
    pet: str | None = None,
    lat: float | None = None,
    predictor: Words = None,
    sst: str | None = None,
    slp: str | None = None,
    delay: int = 0,
    workers: int | None = None,
    scheduler: str | None = None,
) -> None:
    """Forecast one station or many month by month, and compare the models.

    Parameters
    ----------
    file
        Monthly or daily rain: CSV, Excel, NetCDF or any other format that gridcast reads.
    out
        The folder for the tables and the report.
    index
        spi (the default), spei, edi, spti, or given if the file holds an index already.
    scale
        Months in the index's window, one or several. Default: 6, and 12 for edi.
    test_from
        The first test year. Default: the last fifth of the years is tested.
    preset
        A paper's set-up: raza, jodhpur, godavari or aharchay. Other options override it.
    models
        Default: all. persistence, climatology, esp and blend always run.
    horizon
        Forecast every month ahead up to this, at most 36. Default: 6.
    lags
        The learners' inputs: 12 (lags 1-12), pacf:5, subset:10, or subset (the default).
    season
        Forecast a season's rainfall, such as dec-may, once a year in place of an index.
    years
        The first and last year to use.
    place
        The stations to forecast. Default: all.
    variable
        The rain's variable or column, where the file leaves doubt.
    units
        The rain's units, where the file gives none or wrong ones.
    sheet
        The sheet of a workbook.
    date_order
        dmy or mdy, where dates leave doubt.
    missing
        A number that stands for a missing value.
    confirmed
        Months, such as 2022-08, that are truly as extreme as they look.
    columns
        What each column is, where headings are absent or unknown: year month day rain skip.
    trace
        A number that stands for a trace of rain.
    temperature
        Mean temperature for spei and spti: a file, or a column of FILE.
    tmin
        Minimum temperature, likewise.
    tmax
        Maximum temperature, likewise.
    pet
        Potential evapotranspiration, likewise.
    lat
        The latitude, which spei needs if the file has none.
    predictor
        Files of monthly series, such as climate indices.
    sst
        A field of sea temperature, from which the Aharchay study's seas are cut as predictors.
    slp
        A field of sea-level pressure, for that study's pressure differences.
    delay
        Months by which the predictors arrive late.
    workers
        How many processes to use on this machine. Default: one for each core or station.
    scheduler
        The address of a dask scheduler, to use its workers instead.
    """
    from dask.system import CPU_COUNT

    from gridcast.series.forecast import forecast_series
    from gridcast.series.inputs import read_predictors, read_stations
    from gridcast.series.setups import Setup
    from gridcast.workflow.parallel import parallel

    setup = Setup.of(
        preset, index=index, scales=scale, seasons=season, models=models, horizon=horizon, lags=lags
    )
    others = {"temperature": temperature, "tmin": tmin, "tmax": tmax, "pet": pet}
    layout = {"sheet": sheet, "date_order": date_order, "missing": missing, "places": place}
    layout |= {"columns": columns, "trace": trace}
    data = read_stations(file, setup.index, others, lat, variable=variable, units=units, **layout)
    predictors = read_predictors(predictor or [], sst, slp)
    out.mkdir(parents=True, exist_ok=True)
    if workers is None and data.sizes.get("place", 1) > 1:
        workers = min(CPU_COUNT, data.sizes["place"])  # processes: the models hold Python's lock
    with parallel(workers, scheduler):
        try:
            result = forecast_series(
                data, index, scale, test_from, preset=preset, models=models, horizon=horizon,
                lags=lags, seasons=season, years=years, predictors=predictors, delay=delay,
                confirmed=confirmed or (),
            )  # fmt: skip
        except GridcastError as error:
            raise GridcastError(f"{file}: {error}") from error
    print(f"NSE at the shortest horizon:\n{result.summary().round(3).to_string()}")
    print(result.write(out))


COMMANDS: tuple[Callable[..., None], ...] = (series,)
