"""A run's charts of area and skill, as sheets."""

import numpy as np
from matplotlib.ticker import MaxNLocator

from gridcast.conventions import WHOLE_REGION
from gridcast.products import plots, scales, style
from gridcast.products.atlas import drawn_event
from gridcast.products.results import Outlook, open_stored, pick
from gridcast.products.sheet import INNER, Press

_HEIGHT = 2.0


def draw_history(press: Press, outlook: Outlook) -> None:
    """What has happened in this season through the years."""
    results, season = press.results, outlook.season
    rows = pick(results.area, season=season.name, zone=WHOLE_REGION)
    title = f"{outlook.drawn_season} droughts through the years"
    first, last = results.run["calibration"]
    notes = f"{results.index} of {season.span}, standardised on {first}\N{EN DASH}{last}."
    if results.single:
        sheet = press.sheet(title, f"The season's {results.index}", _HEIGHT + 0.45, notes)
        ax = sheet.axes(0.5, 0.2, INNER - 0.6, _HEIGHT)
        with open_stored(results.folder / "observed.nc") as stored:
            index = stored["observed"].sel(season=season.name).squeeze().to_series().dropna()
        categories = results.categories
        colours = (scales.NO_DATA, *style.drought_colours(len(categories.limits)))
        for number, (name, colour) in enumerate(zip(categories.names, colours, strict=True)):
            label = (
                plots.category_label(name, list(categories.names[1:])) if number else "No drought"
            )
            plots.columns(
                ax, index.where(categories.classify(index) == number), color=colour, label=label
            )
        ax.axhline(0, color=style.INK, lw=0.6)
        ax.set(ylabel=results.index, xmargin=0.015)
        ax.xaxis.set_major_locator(MaxNLocator(8, integer=True, steps=[1, 2, 5, 10]))
        ax.yaxis.set_major_locator(MaxNLocator(7, integer=True))
        style.legend_above(style.tidy(ax))
    else:
        subtitle = f"Share of the {results.whole} in each category"
        notes += " The forecast's line is its 80% range."
        sheet = press.sheet(title, subtitle, _HEIGHT + 0.45, notes)
        plots.plot_area(rows, ax=sheet.axes(0.58, 0.2, INNER - 0.68, _HEIGHT), titled=False)
    press.print(f"{outlook.stem}-history", sheet)


def draw_track_record(press: Press, outlook: Outlook) -> None:
    results, season, lead = press.results, outlook.season.name, outlook.lead
    if results.headline not in results.scores(outlook).index:
        return
    name, event = outlook.drawn_season, drawn_event(results, results.drought)
    first, last = results.run["years"]
    notes = f"Hindcasts for {first}\N{EN DASH}{last}, {results.run['scheme']} scheme."
    ahead = f"{lead} month{'s' * (lead > 1)} before the season's end"
    skill = plots.pooled_part(results.skill)

    rows = pick(results.area, season=season, zone=WHOLE_REGION)
    what = f"Share of the {results.whole} in {event}"
    if results.single:
        what, rows = f"Chance of {event}, and the years it came", rows.assign(low=np.nan)
    title = f"{name}: hindcasts and what happened"
    sheet = press.sheet(title, f"{what}, forecast {ahead}", _HEIGHT + 0.45, notes)
    ax = sheet.axes(0.58, 0.2, INNER - 0.68, _HEIGHT)
    plots.plot_hindcast_area(rows, lead=lead, model=results.headline, ax=ax, titled=False)
    press.print(f"{outlook.stem}-hindcast", sheet)

    intervals = f"{notes} Lines are 95% intervals; zero is no skill."
    sheet = press.sheet(f"{name}: the models side by side", f"Forecast {ahead}", 2.45, intervals)
    plots.plot_models(skill, season, lead, ax=sheet.axes(0.98, 0, INNER - 1.5, 2.05), titled=False)
    press.print(f"{outlook.stem}-models", sheet)

    models = list(dict.fromkeys((results.headline, "esp")))
    reading = "Reliable chances lie on the left diagonal; useful warnings rise above the right one."
    subtitle = f"{event[:1].upper()}{event[1:]}, forecast {ahead}"
    sheet = press.sheet(f"{name}: reliability and ROC", subtitle, 2.35, f"{notes} {reading}")
    for plot, left in ((plots.plot_reliability, 0.55), (plots.plot_roc, 3.17)):
        ax = sheet.axes(left, 0.02, 1.9, 1.9)
        plot(skill, season, lead, models=models, ax=ax, titled=False)
    press.print(f"{outlook.stem}-reliability_roc", sheet)

    if (skill["years"].sel(season=season, model=results.headline).to_numpy() > 0).sum() > 1:
        models = [results.headline, "trend", "esp", "persistence"]
        subtitle = "ESP uses only the months already observed"
        sheet = press.sheet(f"{name}: skill by lead", subtitle, 2.35, intervals)
        ax = sheet.axes(0.58, 0.2, INNER - 0.68, 1.72)
        plots.plot_skill_by_lead(skill, season, models=models, ax=ax, titled=False)
        press.print(f"{outlook.stem}-skill_by_lead", sheet)
