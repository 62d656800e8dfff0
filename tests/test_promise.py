"""Every public name keeps the promise of docs/api.md."""

import inspect
import pickle
import zipfile
from inspect import Parameter
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from matplotlib import pyplot
from matplotlib.axes import Axes
from matplotlib.figure import Figure

import gridcast
from gridcast import GridcastError
from tests.weather import weather, write_study

OBSERVED, PREDICTORS = weather(0.5, years=30, shape=(2, 3))
RAIN, HEAT = OBSERVED["precipitation"], OBSERVED["temperature"]
YEARLY = RAIN.groupby("time.year").mean()
INPUTS = YEARLY.stack(predictor=["lat", "lon"], create_index=False).reset_coords(drop=True)[:, 1:4]
TARGET = YEARLY.isel(lat=0, lon=0, drop=True)
SERIES = TARGET.to_series()
QUICK = {"models": ["regression"]}

LAZY = {
    *("spi", "spei", "edi", "spti", "departure", "pet", "effective_precipitation", "fit_index"),
    *("apply_index", "index_flags", "mask_doubtful", "regrid", "cut_box", "box_mean", "select"),
    "deterministic_scores",
}
LAZY_ONCE_SCREENED = {"hindcast", "Forecaster.predict"}
OPTIONS = (
    *("index", "calibration", "distribution", "pet", "categories", "thresholds", "boundary"),
    *("weights", "models", "method", "candidates", "keep", "c", "kernel"),
)
NOT_CALLED = {"Model", "GridcastError", "Flag"}
WRONG = {
    "an object": object(),
    "a word": "nonsense",
    "a list of words": ["a", "b"],
    "a list of arrays": [RAIN, RAIN],
    "a negative number": -1,
    "None": None,
    "an array with other dimensions": xr.DataArray(np.ones((2, 2)), dims=("a", "b")),
    "an empty Dataset": xr.Dataset(),
    "an empty table": pd.DataFrame(),
}


def own_forecast():
    return gridcast.Forecaster(**QUICK).fit(RAIN[:-12]).predict(RAIN)


class Cases:
    """A good call of each public name, as its keyword arguments."""

    def __init__(self, folder, demo):
        self.folder, self.demo = folder, demo

    def of(self, name):
        rain, scored = {"precipitation": RAIN}, {"observed": TARGET, "forecasts": {"a": TARGET + 1}}
        fitted = lambda: gridcast.fit_index(OBSERVED, "spei")  # noqa: E731
        skill = lambda: {"results": xr.load_dataset(self.demo / "skill.nc")}  # noqa: E731
        past = lambda: gridcast.Outcome(self.demo).open("hindcast").isel(  # noqa: E731
            model=[0, -1], season=[0], lead=[0]
        ).load()  # fmt: skip
        cases = {
            "run": lambda: {"study": self.study(), "out": self.folder / "out", "stage": "index"},
            "review": lambda: {"out": self.reviewable()},
            "Outcome": lambda: {"folder": self.demo},
            "write_demo": lambda: {"folder": self.folder, "small": True, "resolution": 4},
            "open_data": lambda: {"path": self.saved(RAIN)},
            "open_static": lambda: {"path": self.saved(RAIN.isel(time=0, drop=True))},
            "regrid": lambda: {"data": RAIN, "like": RAIN.assign_coords(lon=RAIN["lon"] + 0.2)},
            "cut_box box_mean": lambda: {"data": RAIN, "box": (65, 66, 25, 26)},
            "spi edi departure effective_precipitation": lambda: rain,
            "spei": lambda: rain | {"pet": gridcast.pet(HEAT)},
            "spti": lambda: rain | {"temperature": HEAT},
            "pet": lambda: {"temperature": HEAT},
            "drought_events": lambda: {"index": gridcast.spi(RAIN)},
            "fit_index": lambda: {"data": OBSERVED, "name": "spei"},
            "apply_index": lambda: {"data": OBSERVED, "parameters": fitted()},
            "save_parameters": lambda: {"parameters": fitted(), "path": self.folder / "fit.nc"},
            "load_parameters": lambda: {"path": self.saved(fitted())},
            "index_flags": lambda: {"observations": OBSERVED, "parameters": fitted()},
            "mask_doubtful": lambda: {"index": gridcast.spi(RAIN), "flags": fitted()["flag"]},
            "select": lambda: {"candidates": INPUTS, "target": YEARLY, "keep": 2},
            "gamma_test m_test subset_scores": lambda: {"x": INPUTS, "y": TARGET},
            "Forecaster": lambda: QUICK,
            "Forecaster.fit": lambda: {"observations": OBSERVED, "predictors": PREDICTORS},
            "Forecaster.predict": lambda: {"observations": OBSERVED, "predictors": PREDICTORS},
            "Forecaster.save": lambda: {"path": self.folder / "model.nc"},
            "Forecaster.load": lambda: {
                "path": self.demo / "model.nc",
                "season": "rabi",
                "lead": 6,
            },
            "hindcast": lambda: (
                QUICK
                | {
                    "observations": OBSERVED,
                    "predictors": PREDICTORS,
                    "seasons": "rabi",
                    "leads": 6,
                    "scheme": "split",
                    "train": (1971, 1995),
                }
            ),
            "Index": lambda: {
                "name": "ssi",
                "long_name": "Soil",
                "distribution": "gamma",
                "inputs": ("soil",),
                "amount": len,
            },
            "Predictor": lambda: {"values": PREDICTORS["field"]},
            "Season Season.between": lambda: {"name": "monsoon", "first": 6, "last": 9},
            "Categories": lambda: {"names": ("none", "dry"), "limits": (-1,)},
            "Categories.from_limits": lambda: {"limits": {"dry": -1}},
            "drought_chance": lambda: {"result": own_forecast()},
            "exposure": lambda: {
                "forecast": own_forecast(),
                "layers": {"people": RAIN[0].drop_attrs()},
            },
            "triggers": lambda: {
                "hindcast": gridcast.hindcast(RAIN, seasons="rabi", leads=3, **QUICK)
            },
            "write_cpt": lambda: {"forecast": own_forecast(), "path": self.folder / "rain.tsv"},
            "verify": lambda: {"hindcast": past()},
            "skill_table": lambda: {"skill": skill()["results"]},
            "deterministic_scores": lambda: {"forecast": YEARLY**1.1, "observed": YEARLY},
            "affected_area": lambda: {"index_or_probability": gridcast.spi(RAIN)[-3:]},
            "plot_side_by_side": lambda: {
                "results": gridcast.hindcast(
                    RAIN[:, :, :2], seasons="rabi", leads=6, scheme="split", **QUICK
                ),
                "models": "blend",
            },
            "selected_predictors": lambda: {"fitted": self.demo, "season": "rabi"},
            "plot_map": lambda: {"data": RAIN[0]},
            "plot_trigger": lambda: {"results": gridcast.Outcome(self.demo)},
            "plot_area plot_hindcast_area": lambda: {"results": gridcast.Outcome(self.demo).area},
            "plot_models plot_reliability plot_roc plot_skill_by_lead": skill,
            "forecast_series": lambda: (
                QUICK | {"data": RAIN[:, 0, :1].drop_vars("lat").rename(lon="place"), "horizon": 1}
            ),
            "make_estimator": lambda: {"name": "grnn"},
            "best_subsets": lambda: {"x": INPUTS.to_pandas(), "y": SERIES},
            "plot_series": lambda: {
                "observed": SERIES,
                "forecast": pd.DataFrame(dict.fromkeys(("forecast", "low", "high"), SERIES)),
            },
            "plot_taylor plot_violin plot_scatter plot_qq": lambda: scored,
            "plot_pacf": lambda: {"values": TARGET, "lags": 5},
        }
        found = [case for names, case in cases.items() if name in names.split()]
        assert found, f"gridcast.{name} is public, so it needs a case here"
        return found[0]()

    def function(self, name):
        owner, _, method = name.partition(".")
        found = getattr(gridcast, owner)
        if method == "fit":
            return gridcast.Forecaster(**QUICK).fit
        if method in ("predict", "save"):
            found = found(**QUICK).fit(OBSERVED, PREDICTORS)
        return getattr(found, method) if method else found

    def saved(self, data):
        data.to_netcdf(self.folder / "data.nc")
        return self.folder / "data.nc"

    def study(self):
        return write_study(self.folder, OBSERVED, {})

    def reviewable(self):
        with zipfile.ZipFile(Path(__file__).parent / "stored/release-0.1.0.zip") as stored:
            stored.extractall(self.folder)
        return gridcast.run(self.folder / "study.toml", self.folder / "out", stage="index").folder


def changed(value, change):
    if isinstance(value, dict):
        return {name: changed(one, change) for name, one in value.items()}
    return change(value) if isinstance(value, xr.DataArray | xr.Dataset) else value


def assert_same(one, other):
    if isinstance(one, xr.DataArray | xr.Dataset):
        xr.testing.assert_allclose(one.compute(), other, atol=1e-5, check_dim_order=False)
    elif isinstance(one, pd.DataFrame):
        pd.testing.assert_frame_equal(one, other, atol=1e-5)
    elif isinstance(one, Axes | Figure):
        one.figure.canvas.draw(), other.figure.canvas.draw()
        np.testing.assert_array_equal(*(ax.figure.canvas.buffer_rgba() for ax in (one, other)))
    elif hasattr(one, "scores"):
        assert_same(one.scores, other.scores)
    elif hasattr(one, "v_ratio"):
        assert one.v_ratio == pytest.approx(other.v_ratio)


METHODS = [f"Forecaster.{name}" for name in ("fit", "predict", "save", "load")]
METHODS += ["Season.between", "Categories.from_limits"]


@pytest.mark.parametrize("name", [*sorted(set(gridcast.__all__) - NOT_CALLED), *METHODS])
def test_the_promise(name, tmp_path, demo_results, no_compute, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cases = Cases(tmp_path, demo_results)
    good, function = cases.of(name), cases.function(name)
    assert inspect.getdoc(function)
    result = function(**good)

    if any(getattr(value, "dims", ()) for value in good.values()):
        turned = changed(good, lambda data: data.transpose(*reversed(list(data.dims))))
        assert_same(function(**turned), result)
    if name in LAZY:
        with no_compute():
            lazy = function(**changed(good, lambda data: data.chunk()))
        assert lazy.chunks
        assert_same(lazy, result)

    if name in LAZY_ONCE_SCREENED:
        lazy = function(**changed(good, lambda data: data.chunk()))
        assert lazy.chunks
        assert_same(lazy, result)

    faults, parameters = [], list(inspect.signature(function).parameters.values())
    if name == "hindcast":
        parameters += [
            Parameter(option, Parameter.KEYWORD_ONLY, default=None) for option in OPTIONS
        ]
    for parameter in parameters:
        # A wrong address would be a real one, and tests open no such connection.
        if parameter.kind is parameter.VAR_KEYWORD or parameter.name == "scheduler":
            continue
        for kind, wrong in WRONG.items():
            if parameter.annotation is bool and kind != "an empty table":
                continue
            try:
                function(**good | {parameter.name: wrong})
                if kind == "an object" and parameter.default is parameter.empty:
                    faults.append(f"{parameter.name}: {kind} is accepted")
            except GridcastError:
                pass
            except Exception as error:
                faults.append(f"{parameter.name}: {kind} gives {error!r:.110}")
            pyplot.close("all")
    assert not faults, "\n".join(faults)


def test_a_wrong_type_is_named_with_what_to_give():
    with pytest.raises(GridcastError, match=r"'predictors' cannot be this list\. Give a dict"):
        gridcast.forecast_series(RAIN[:, 0, 0], predictors=[PREDICTORS["ocean"]])


def test_a_fault_with_good_arguments_keeps_its_own_error(monkeypatch):
    monkeypatch.setattr("gridcast.verification.deterministic.moment_terms", None)
    with pytest.raises(TypeError, match="not callable"):
        gridcast.deterministic_scores([1, 2], [1, 2])


def test_public_functions_can_be_sent_to_other_processes():
    assert pickle.loads(pickle.dumps(gridcast.spi)) is gridcast.spi
