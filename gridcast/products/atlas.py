"""A run's sheets: its maps, with their GeoTIFF files, and its charts of area and skill."""

from dataclasses import replace

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from gridcast.conventions import month_in_words, variable_name
from gridcast.io.text import file_stem
from gridcast.products import advice, plots, scales, style, words
from gridcast.products.ground import Ground
from gridcast.products.maps import TERCILES, Layer, tercile_layer
from gridcast.products.sheet import COLUMN, Press, Sheet
from gridcast.products.view import Outlook, View, change_since
from gridcast.results import File

_HEIGHT = 1.6


def condition_names(results: View) -> list[str]:
    """The indices of conditions.nc, shortest window first, so that each lies beside its SPI."""
    names = [str(name) for name in results.conditions if str(name).rpartition("_")[2].isdigit()]
    return sorted(names, key=lambda name: (int(name.split("_")[-1]), name.startswith("spi_")))


def draw_conditions(press: Press) -> None:
    results = press.results
    month, names = month_in_words(results.issue), condition_names(results)
    first, last = results.facts["calibration"]
    notes = f"Standardised on {first}\N{EN DASH}{last}."
    labels = [name.upper().replace("_", "-") for name in names]
    if results.single and names:
        values = _as_list(labels, [results.conditions[name] for name in names])
        layer = Layer(values, scales.index_scale(results.categories), ranked=False)
        subtitle = "The number after each index is the months it covers"
        press.map("conditions", layer, f"Conditions to {month}", subtitle, notes, Ground(values))
        return
    for name, label in zip(names, labels, strict=True):
        index, _, months = name.rpartition("_")
        meaning = f", from {words.MEANINGS[index]}" if index in words.MEANINGS else ""
        layer = Layer(results.conditions[name], scales.index_scale(results.categories, label))
        subtitle = f"How dry it has been to the end of {month}{meaning}"
        title, stem = f"The last {words.months(int(months))}: {label}", f"conditions-{name}"
        _both(press, stem, layer, title, subtitle, notes, name in _drawn_conditions(results))


def _drawn_conditions(results: View) -> set[str]:
    """The index over 3 and 6 months and its longest window, and rain alone over 6."""
    own = [name for name in condition_names(results) if name.startswith(results.facts["index"])]
    return {*own[-1:], *(name for name in own if name.endswith(("_3", "_6"))), "spi_6"}


def draw_outlook(press: Press, outlook: Outlook) -> None:
    results = press.results
    if results.single:
        _draw_chances(press, outlook)
        return
    for category in results.categories.names[1:3]:
        scale = scales.probability_scale(results.normal(outlook, category))
        chance, title = results.chance(outlook, category), drawn_event(results, category)
        _draw(press, outlook, or_worse_stem(category), chance, scale, f"chance of {title}")
    if outlook.has_rain:
        _draw_terciles(press, outlook)
    scale = scales.index_scale(results.categories, f"Expected {results.index}", fine=True)
    _draw(
        press, outlook, "expected", outlook.fields["expected"], scale, f"expected {results.index}"
    )


def _draw_terciles(press: Press, outlook: Outlook) -> None:
    title, subtitle = f"{outlook.drawn_name}: rain", outlook_subtitle(press.results, outlook)
    notes = f"White: no third reaches 40%. {advice.rain_skill_line(press.results, outlook)}"
    press.map(f"{outlook.stem}-terciles", tercile_layer(outlook.fields), title, subtitle, notes)
    for name in TERCILES if press.results.ground.kind == "grid" else ():
        about = f"{title}: chance of {name.removeprefix('rain_')} normal. {subtitle}"
        press.raster(f"{outlook.stem}-{name}", outlook.fields[name], about, notes)


def draw_skill(press: Press, outlook: Outlook) -> None:
    if not press.results.single:
        scale = scales.skill_scale("Skill against normal chances (RPSS)")
        _draw(press, outlook, "skill", outlook.fields["skill"], scale, "skill of past forecasts")


def draw_change(press: Press, outlook: Outlook) -> None:
    results, change = press.results, change_since(press.results, outlook)
    if change and change.field is not None and not results.single:
        label = "Change in the chance of drought, in points"
        scale = scales.diverging_scale(label, (3, 10, 25), dry_above=True)
        scale = replace(scale, decimals=0)
        title = f"change since {month_in_words(change.since)}"
        _draw(press, outlook, "change", 100 * change.field, scale, title)


def _draw(
    press: Press, outlook: Outlook, part: str, values: xr.DataArray, scale: scales.Scale, what: str
) -> None:
    """A forecast's map, which always carries its dates and its skill."""
    results = press.results
    layer = Layer(values, scale, outlook.fields["skill_shown"], outlook.fields["judged"])
    title, subtitle = f"{outlook.drawn_name}: {what}", outlook_subtitle(results, outlook)
    _both(
        press, f"{outlook.stem}-{part}", layer, title, subtitle, words.skill_line(results, outlook)
    )


def or_worse_stem(category: str) -> str:
    return file_stem(f"{variable_name(category)}_or_worse")


def drawn_event(results: View, category: str) -> str:
    limit = results.categories.limits[results.categories.names.index(category) - 1]
    return style.plain(
        words.event(category), scales.with_minus(f"{results.index} at or below {limit:g}"), 45
    )


def outlook_subtitle(results: View, outlook: Outlook) -> str:
    text = f"{words.timing(outlook)}. From data to {month_in_words(results.issue)}"
    return f"A past season, not a current outlook. {text}" if outlook.over else text


def _draw_chances(press: Press, outlook: Outlook) -> None:
    """For one place: each category's chance beside its normal chance."""
    results = press.results
    names = results.categories.names[1:]
    title, subtitle = f"{outlook.drawn_name}: chance of drought", outlook_subtitle(results, outlook)
    notes = words.skill_line(results, outlook)
    sheet = press.sheet(title, subtitle, 0.5 * len(names) + 0.3, notes, COLUMN)
    labels = [words.capital(drawn_event(results, name)).replace(" drought", "") for name in names]
    left = max(style.text_width(label, style.TEXT_SIZE) for label in labels) + 0.15
    ax = sheet.axes(left, 0.25, COLUMN - left, 0.5 * len(names))
    forecast = np.array([results.chance(outlook, name).item() for name in names])
    normal = np.array([results.normal(outlook, name) for name in names])
    y = np.arange(len(names))
    for label, values, shift, colour in (
        ("Forecast", forecast, -0.19, style.model_colour("blend")),
        ("Normal", normal, 0.19, scales.NO_DATA),
    ):
        bars = ax.barh(y + shift, np.nan_to_num(values), 0.36, color=colour, label=label)
        ax.bar_label(bars, [scales.chance(value) for value in values], padding=3, size=8)
    ax.set(xticks=[], xlim=(0, 1.25 * np.nanmax([forecast, normal])), ylim=(len(y) - 0.5, -0.5))
    style.tidy(ax, "").spines["bottom"].set_visible(False)
    ax.set_yticks(y, labels, size=style.TEXT_SIZE)
    style.legend_above(ax)
    press.print(f"{outlook.stem}-{or_worse_stem(results.drought)}", sheet)


def _as_list(labels: list[str], values: list[xr.DataArray]) -> xr.DataArray:
    return xr.DataArray([value.item() for value in values], coords={"place": labels})


def _both(
    press: Press, stem: str, layer: Layer, title: str, subtitle: str, notes: str, drawn: bool = True
) -> None:
    """The picture and, on a grid, its GeoTIFF."""
    if drawn:
        press.map(stem, layer, title, subtitle, notes)
    if press.results.ground.kind != "grid":
        return
    values = layer.values if layer.judged is None else layer.values.where(layer.judged == 1)
    press.raster(stem, values, f"{title}. {subtitle}", notes)
    if stem.endswith("-skill") and layer.shown is not None:
        about = f"{title}: 1 where skill is shown. {subtitle}"
        press.raster(f"{stem}_shown", layer.shown.where(values.notnull()), about, notes)


def _chart(press: Press, title: str, subtitle: str, notes: str) -> tuple[Sheet, Axes]:
    sheet = press.sheet(title, subtitle, _HEIGHT + 0.55, notes, COLUMN)
    return sheet, sheet.axes(0.56, 0.32, COLUMN - 0.68, _HEIGHT)


def draw_history(press: Press, outlook: Outlook) -> None:
    """What has happened in this season through the years."""
    results, season = press.results, outlook.season
    title = f"{outlook.drawn_season} droughts through the years"
    first, last = results.facts["calibration"]
    notes = f"{results.index} of {season.span}, standardised on {first}\N{EN DASH}{last}."
    if results.single:
        sheet, ax = _chart(press, title, f"The season's {results.index}", notes)
        with results.open(File.OBSERVED) as stored:
            index = stored["observed"].sel(season=season.name).squeeze().to_series().dropna()
        index = index[season.end(index.index) <= results.issue]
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
        ax.xaxis.set_major_locator(MaxNLocator(5, integer=True, steps=[1, 2, 5, 10]))
        ax.yaxis.set_major_locator(MaxNLocator(7, integer=True))
        style.legend_above(style.tidy(ax))
    else:
        subtitle = f"Share of the {results.whole} in each category"
        notes += " The forecast's line is its likely (80%) range."
        sheet, ax = _chart(press, title, subtitle, notes)
        plots.plot_area(results.regional_rows(outlook), ax=ax, titled=False)
    press.print(f"{outlook.stem}-history", sheet)


def draw_track_record(press: Press, outlook: Outlook) -> None:
    results, lead = press.results, outlook.lead
    if results.headline not in results.scores(outlook).index:
        return
    name, event = outlook.drawn_season, drawn_event(results, results.drought)
    first, last = results.facts["years"]
    notes = f"Hindcasts for {first}\N{EN DASH}{last}, {results.facts['scheme']} scheme."
    ahead = f"{words.months(lead)} before the season's end"

    rows, what = results.regional_rows(outlook), f"Share of the {results.whole} in {event}"
    if results.single:
        what, rows = f"Chance of {event}, and the years it came", rows.assign(low=np.nan)
    if (rows["kind"] == "hindcast").any():
        title = f"{name}: hindcasts and what happened"
        sheet, ax = _chart(press, title, f"{what}, forecast {ahead}", notes)
        plots.plot_hindcast_area(rows, lead=lead, model=results.headline, ax=ax, titled=False)
        press.print(f"{outlook.stem}-hindcast", sheet)
