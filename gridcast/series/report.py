"""The self-contained report of a series run."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from matplotlib.backends.backend_agg import FigureCanvasAgg
from PIL import Image

from gridcast.conventions import Categories, variable_name
from gridcast.products import style
from gridcast.products.page import picture, render_page
from gridcast.series import plots
from gridcast.series.comparison import KEYS, Tables
from gridcast.series.scoring import SIGNIFICANCE
from gridcast.series.setups import ALWAYS

MOST_DETAILED = 10
"""Comparisons beyond this many appear only in the overview, to keep the page small."""

_DOTS_PER_INCH = 150
_SHOWN_HORIZONS = (1, 3, 6, 12, 24, 36)
_HALF, _WHOLE = (5.2, 3.4), (10.6, 2.9)


def write_report(tables: Tables, categories: Categories, attrs: dict[str, Any], path: Path) -> Path:
    """Write the page, from the tables of `forecast_series`."""
    grouped = {name: dict(iter(table.groupby(KEYS, sort=False))) for name, table in tables.items()}
    parts = [
        _part({name: groups[key] for name, groups in grouped.items() if key in groups})
        for key in grouped["scores"]
    ]
    for part in parts[:MOST_DETAILED]:
        part["charts"] = [
            {
                "source": _drawn(draw, size, attrs["synthetic"]),
                "caption": caption,
                "wide": size == _WHOLE,
            }
            for draw, size, caption in _charts(part)
        ]
    names = tables["scores"]["series"].unique()
    return render_page(
        Path(__file__).with_name("report.html"),
        path,
        title=f"Forecasts for {names[0] if len(names) == 1 else f'{len(names)} series'}",
        parts=parts,
        problems=tables["problems"].to_dict("records") if "problems" in tables else [],
        chances={name: f"probability_{variable_name(name)}" for name in categories.names[1:]},
        most_detailed=MOST_DETAILED,
        significance=SIGNIFICANCE,
        **attrs,
    )


def _part(tables: Tables) -> dict[str, Any]:
    """What the page says of one comparison."""
    scores, forecasts, differences = (tables[n] for n in ("scores", "forecasts", "differences"))
    horizon = scores["horizon"].min()
    first = scores[scores["horizon"] == horizon].sort_values("rmse").set_index("model", drop=False)
    papers = [name for name in first.index if name not in ALWAYS]
    headline = "blend" if "blend" in first.index else "esp"
    own = forecasts[forecasts["model"] == headline]
    decided = differences[differences["better"] != ""]
    beats = {
        (row.horizon, row.better, row.other if row.better == row.model else row.model)
        for row in decided.itertuples()
    }
    shown = scores[scores["horizon"].isin(_SHOWN_HORIZONS) & scores["nse"].notna()]
    return {
        **scores[KEYS].iloc[0].to_dict(),
        "tables": tables,
        "horizon": horizon,
        "first": first.to_dict("index"),
        "headline": headline,
        "rival": papers[0] if papers else None,
        "beats": beats,
        "testable": differences.loc[differences["horizon"] == horizon, "p_value"].notna().any(),
        "by_horizon": shown.pivot_table("nse", "model", "horizon").to_dict(),
        "outlook": own[own["origin"] == own["origin"].max()].to_dict("records"),
    }


def _charts(part: dict[str, Any]) -> Iterator[tuple[Callable[..., Any], tuple[float, float], str]]:
    tables, headline, label = part["tables"], part["headline"], part["target"]
    forecasts, record = tables["forecasts"], tables["observed"].set_index("time")
    nearest = forecasts[forecasts["horizon"] == part["horizon"]].set_index("time")
    by_model = nearest.pivot(columns="model", values="forecast")[list(part["first"])]
    observed = record["observed"].reindex(by_model.index)
    leaders = [name for name in dict.fromkeys((headline, "esp", part["rival"])) if name]
    few = by_model[[name for name in (headline, part["rival"]) if name]]
    training = record.loc[record["training"], "observed"]

    own = nearest[nearest["model"] == headline]
    yield (
        partial(plots.plot_series, observed, own, label=label),
        _WHOLE,
        f"The {headline} forecast at horizon {part['horizon']}, and what happened.",
    )
    if "path_scores" in tables:
        own = forecasts[
            (forecasts["model"] == headline) & (forecasts["origin"] == training.index[-1])
        ]
        own = own.set_index("time")
        seen = record["observed"].loc[training.index[-24] : own.index[-1]]
        caption = f"One {headline} forecast, made at the end of the training years."
        yield partial(plots.plot_series, seen, own, label=label), _WHOLE, caption
    caption = "Taylor diagram. The nearer a model is to the star, the better."
    yield partial(plots.plot_taylor, observed, by_model), _HALF, caption
    caption = "Distributions. An honest forecast varies less than what it forecasts."
    yield partial(plots.plot_violin, observed, by_model, label=label), _HALF, caption
    yield partial(plots.plot_scatter, observed, few), _HALF, "Forecasts against observations."
    yield partial(plots.plot_qq, observed, few), _HALF, "Their quantiles against each other."
    caption = (
        "Partial autocorrelation in the training years. Noise stays in the band 95% of the time."
    )
    yield partial(plots.plot_pacf, training, min(24, len(training) // 3)), _HALF, caption
    if len(part["by_horizon"]) > 1:
        scores = tables["scores"]
        scores = scores[scores["model"].isin([*leaders, *ALWAYS]) & (scores["cases"] >= 12)]
        if scores["nse"].notna().any():
            caption = "Skill by horizon. It fades as the observed months leave the window."
            yield partial(plots.plot_horizons, scores), _HALF, caption


def _drawn(draw: Callable[..., Any], size: tuple[float, float], synthetic: bool) -> str:
    figure = style.new_figure(*size)
    figure.set_dpi(_DOTS_PER_INCH)
    draw(ax=figure.add_subplot())
    if synthetic:
        figure.suptitle(style.SYNTHETIC, color=style.ALERT, size=style.TEXT_SIZE, weight="bold")
    pixels, shape = FigureCanvasAgg(figure).print_to_buffer()
    return picture(Image.frombuffer("RGBA", shape, pixels).convert("RGB"))
