"""A run's maps, as pictures and as GeoTIFF files."""

import numpy as np
import xarray as xr

from gridcast.conventions import month_in_words, variable_name
from gridcast.io.text import file_stem
from gridcast.products import scales, style, words
from gridcast.products.changes import change_since
from gridcast.products.ground import Ground
from gridcast.products.maps import Layer
from gridcast.products.results import Outlook, Results
from gridcast.products.sheet import Press

_MEANINGS = {"spi": "rain alone", "spei": "rain less evaporative demand", "spti": "rain and heat"}


def condition_names(results: Results) -> list[str]:
    """The indices of conditions.nc, shortest window first, so that each lies beside its SPI."""
    names = [str(name) for name in results.conditions if str(name).rpartition("_")[2].isdigit()]
    return sorted(names, key=lambda name: (int(name.split("_")[-1]), name.startswith("spi_")))


def draw_conditions(press: Press) -> None:
    results = press.results
    month, names = month_in_words(results.issue), condition_names(results)
    first, last = results.run["calibration"]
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
        meaning = f", from {_MEANINGS[index]}" if index in _MEANINGS else ""
        layer = Layer(results.conditions[name], scales.index_scale(results.categories, label))
        subtitle = f"The last {months} months{meaning}"
        _both(press, f"conditions-{name}", layer, f"{label} to {month}", subtitle, notes)


def draw_outlook(press: Press, outlook: Outlook) -> None:
    results = press.results
    if results.single:
        _draw_chances(press, outlook)
        return
    for category in results.categories.names[1:3]:
        scale = scales.probability_scale(results.normal(outlook, category))
        chance, title = results.chance(outlook, category), drawn_event(results, category)
        _draw(press, outlook, or_worse_stem(category), chance, scale, f"chance of {title}")
    scale = scales.index_scale(results.categories, f"Expected {results.index}", fine=True)
    _draw(
        press, outlook, "expected", outlook.fields["expected"], scale, f"expected {results.index}"
    )


def draw_skill(press: Press, outlook: Outlook) -> None:
    if not press.results.single:
        scale = scales.skill_scale("Skill against normal chances (RPSS)")
        _draw(press, outlook, "skill", outlook.fields["skill"], scale, "skill of past forecasts")


def draw_change(press: Press, outlook: Outlook) -> None:
    results, change = press.results, change_since(press.results, outlook)
    if change and change.field is not None and not results.single:
        label = f"Change in the chance of {drawn_event(results, results.drought)}, in points"
        scale = scales.diverging_scale(label, (3, 10, 25), dry_above=True)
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


def drawn_event(results: Results, category: str) -> str:
    limit = results.categories.limits[results.categories.names.index(category) - 1]
    return style.plain(
        words.event(category), scales.with_minus(f"{results.index} at or below {limit:g}"), 45
    )


def outlook_subtitle(results: Results, outlook: Outlook) -> str:
    text = f"{words.timing(outlook)}. From data to {month_in_words(results.issue)}"
    return f"A past season, not a current outlook. {text}" if outlook.over else text


def _draw_chances(press: Press, outlook: Outlook) -> None:
    """For one place: each category's chance beside its normal chance."""
    results = press.results
    names = results.categories.names[1:]
    title, subtitle = f"{outlook.drawn_name}: chance of drought", outlook_subtitle(results, outlook)
    sheet = press.sheet(title, subtitle, 0.5 * len(names) + 0.3, words.skill_line(results, outlook))
    labels = [words.capital(drawn_event(results, name)).replace(" drought", "") for name in names]
    left = max(style.text_width(label, style.TEXT_SIZE) for label in labels) + 0.15
    ax = sheet.axes(left, 0.25, 5.1 - left, 0.5 * len(names))
    forecast = np.array([results.chance(outlook, name).item() for name in names])
    normal = np.array([results.normal(outlook, name) for name in names])
    y = np.arange(len(names))
    for label, values, shift, colour in (
        ("Forecast", forecast, -0.19, style.model_colour("blend")),
        ("Normal", normal, 0.19, scales.NO_DATA),
    ):
        bars = ax.barh(y + shift, np.nan_to_num(values), 0.36, color=colour, label=label)
        ax.bar_label(bars, [scales.chance(value) for value in values], padding=3, size=8)
    ax.set(xticks=[], xlim=(0, 1.15 * np.nanmax([forecast, normal])), ylim=(len(y) - 0.5, -0.5))
    style.tidy(ax, "").spines["bottom"].set_visible(False)
    ax.set_yticks(y, labels, size=style.TEXT_SIZE)
    style.legend_above(ax)
    press.print(f"{outlook.stem}-{or_worse_stem(results.drought)}", sheet)


def _as_list(labels: list[str], values: list[xr.DataArray]) -> xr.DataArray:
    return xr.DataArray([value.item() for value in values], coords={"place": labels})


def _both(press: Press, stem: str, layer: Layer, title: str, subtitle: str, notes: str) -> None:
    """The picture and, on a grid, its GeoTIFF."""
    press.map(stem, layer, title, subtitle, notes)
    if press.results.ground.kind != "grid":
        return
    values = layer.values if layer.judged is None else layer.values.where(layer.judged == 1)
    press.raster(stem, values, f"{title}. {subtitle}", notes)
    if stem.endswith("-skill") and layer.shown is not None:
        about = f"{title}: 1 where skill is shown. {subtitle}"
        press.raster(f"{stem}_shown", layer.shown.where(values.notnull()), about, notes)
